"""The rows that a call changed, as its entry in the audit log shows them."""

from contextlib import suppress
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.admin.utils import quote
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import can
from mcp_app.core.changes import storage
from mcp_app.models import Change

VERBS = {"create": _("Created"), "update": _("Updated"), "delete": _("Deleted")}
ROWS_PER_PAGE = 50
MAX_VALUE = 2000


def changed_rows(request: HttpRequest, site: AdminSite, change: Change) -> dict[str, Any]:
    page = Paginator(change.rows.order_by("pk"), ROWS_PER_PAGE).get_page(request.GET.get("p"))
    # They may be of rows and fields that the operator sees nowhere else.
    shows_values = can(request, "view_change")
    rows = [
        {
            "verb": VERBS[row.op],
            "name": f"{row.label} {row.name}",
            "url": row_url(site, row),
            "values": [list(map(spell, each)) for each in row.values()] if shows_values else [],
        }
        for row in storage.load(change, page.end_index())[page.start_index() - 1 :]
    ]
    totals = [
        (verb, label, count)
        for op, verb in VERBS.items()
        for label, count in change.counts.get(op, {}).items()
    ]
    return {"page": page, "rows": rows, "totals": totals, "incomplete": change.incomplete}


def row_url(site: AdminSite, row: storage.StoredRow) -> str:
    if row.op != "delete":
        with suppress(NoReverseMatch):  # The model has no page on this site.
            name = f"admin:{row.label.replace('.', '_')}_change"
            return reverse(name, args=[quote(row.name)], current_app=site.name)
    return ""


def spell(value: Any) -> str:
    return "-" if value is None else Truncator(str(value)).chars(MAX_VALUE)
