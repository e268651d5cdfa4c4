from django import forms
from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.http import HttpResponse

from tests.views.depot.models import Carrier, Item, Parcel

site = admin.AdminSite(name="depot_admin")


class NoteActionForm(ActionForm):
    note = forms.CharField(required=False, max_length=10)


class ItemInline(admin.TabularInline):
    model = Item


@admin.register(Parcel, site=site)
class ParcelAdmin(admin.ModelAdmin):
    actions = ["enlarge", "scrap"]
    action_form = NoteActionForm
    fields = ["code", "note", "insured", "booked_at"]
    inlines = [ItemInline]

    def get_queryset(self, request):
        return super().get_queryset(request).exclude(code="secret")

    @admin.action(description="Enlarge selected %(verbose_name_plural)s", permissions=["change"])
    def enlarge(self, request, queryset):
        count = queryset.update(size=Parcel.Size.LARGE, note=request.POST.get("note", ""))
        self.message_user(request, f"Enlarged {count}.")

    def scrap(self, request, queryset):
        """Scrap parcels for good."""
        if "sure" not in request.POST:
            return HttpResponse('<p>Sure?</p><input type="hidden" name="_selected_action">')
        queryset.delete()


site.register(Carrier)
