"""The rows that a call changed, as its entry in the audit log shows them."""

from collections.abc import Container
from contextlib import suppress
from typing import Any

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import flatten_fieldsets, quote
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import can, is_superuser
from mcp_app.admin.identities import explain_failure
from mcp_app.admin.rows import all_rows
from mcp_app.core.changes import storage
from mcp_app.models import Change
from mcp_app.orm.policy.scopes import ModelComponent

VERBS = {"create": _("Created"), "update": _("Updated"), "delete": _("Deleted")}
MASKED = _("(masked)")
WITHHELD = _("Values that this record's own pages do not show you are withheld.")
ROWS_PER_PAGE = 50
MAX_VALUE = 2000


def changed_rows(request: HttpRequest, site: AdminSite, change: Change) -> dict[str, Any]:
    page = Paginator(change.rows.order_by("pk"), ROWS_PER_PAGE).get_page(request.GET.get("p"))
    stored = storage.load(change, page.end_index())[page.start_index() - 1 :]
    masked = masked_fields(request, stored) if can(request, "view_change") else None
    rows = [
        {
            "verb": VERBS[row.op],
            "name": f"{row.label} {row.name}",
            "url": row_url(site, row),
            **({"values": []} if masked is None else values_of(request, site, row, masked)),
        }
        for row in stored
    ]
    totals = [
        (verb, label, count)
        for op, verb in VERBS.items()
        for label, count in change.counts.get(op, {}).items()
    ]
    return {"page": page, "rows": rows, "totals": totals, "incomplete": change.incomplete}


def masked_fields(request: HttpRequest, rows: list[storage.StoredRow]) -> set[Any]:
    """Return the fields of these rows that any server masks, in code or by a switch."""
    models = tuple({row.table.model for row in rows if row.table})
    masked: set[Any] = set()
    for row in all_rows(request):
        component = row.component
        if isinstance(component, ModelComponent) and issubclass(component.resource.model, models):
            names = {field.name.rpartition(".")[2] for field in row.fields if field.is_masked}
            masked.update(f for f in component.resource.model._meta.fields if f.name in names)
    return masked


def values_of(
    request: HttpRequest, site: AdminSite, row: storage.StoredRow, masked: Container[Any]
) -> dict[str, Any]:
    fields, values = row.table.fields if row.table else {}, row.values()
    shown = values
    if not is_superuser(request):
        try:
            names = admins_fields(request, site, row)
        except Exception as error:
            return {"note": explain_failure(error)}
        shown = [each for each in values if each[0] in fields and fields[each[0]].name in names]
    return {
        "values": [
            [name, *(MASKED if fields.get(name) in masked else spell(value) for value in both)]
            for name, *both in shown
        ],
        "note": WITHHELD if len(shown) < len(values) else "",
    }


def admins_fields(request: HttpRequest, site: AdminSite, row: storage.StoredRow) -> list[Any]:
    """Return the names that the row's own pages show to this operator."""
    if not (row.table and site.is_registered(row.table.model)):
        return []
    admin = site.get_model_admin(row.table.model)
    obj = admin.get_object(request, row.name)
    # A row that is gone, or whose key another has taken, is judged only by rules for all rows.
    if obj is None or row.op == "delete":
        is_usual = type(admin).has_view_permission is ModelAdmin.has_view_permission
        if admin.get_queryset(request).query.has_filters() or not is_usual:
            return []
        obj = None
    if not admin.has_view_or_change_permission(request, obj):
        return []
    return [*flatten_fieldsets(admin.get_fieldsets(request, obj)), *admin.get_list_display(request)]


def row_url(site: AdminSite, row: storage.StoredRow) -> str:
    if row.op != "delete":
        with suppress(NoReverseMatch):  # The model has no page on this site.
            name = f"admin:{row.label.replace('.', '_')}_change"
            return reverse(name, args=[quote(row.name)], current_app=site.name)
    return ""


def spell(value: Any) -> str:
    return "-" if value is None else Truncator(str(value)).chars(MAX_VALUE)
