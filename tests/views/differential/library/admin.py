from django.contrib import admin
from django.contrib.contenttypes.admin import GenericTabularInline

from tests.views.differential.library import models


class Notes(GenericTabularInline):
    model, extra = models.Note, 1


class Chapters(admin.TabularInline):
    model, extra = models.Chapter, 0


class Covers(admin.StackedInline):
    model = models.Cover


class Memberships(admin.StackedInline):
    model, extra, raw_id_fields = models.Membership, 2, ["author"]


admin.site.register(models.Author, inlines=[Notes], search_fields=["name"])
admin.site.register(models.Shelf)
admin.site.register(
    models.Book,
    inlines=[Chapters, Covers],
    filter_horizontal=["editors"],
    radio_fields={"binding": admin.HORIZONTAL},
    save_as=True,
)
admin.site.register(models.Chapter, readonly_fields=["pages"], autocomplete_fields=["readers"])
admin.site.register(models.Cover)
admin.site.register(models.Audiobook, raw_id_fields=["narrator", "editors"], inlines=[Chapters])
admin.site.register(models.Club, inlines=[Memberships])
admin.site.register(models.Membership)
admin.site.register(models.Note)
