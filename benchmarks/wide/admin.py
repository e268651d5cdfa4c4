from django.contrib import admin

from benchmarks.wide.models import Invoice


@admin.register(Invoice)
class InvoiceAdmin(admin.ModelAdmin):
    actions = ["check_off"]

    def check_off(self, request, queryset):
        self.message_user(request, f"Checked {queryset.update(note='checked')}.")
