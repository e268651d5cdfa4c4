"""The parts of a row that change with a switch, as one operator sees them.

Each has an id, by which the page's script puts a new state in its place.
"""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from mcp_app.admin import changes
from mcp_app.admin.base import BaseAdmin, badge, link
from mcp_app.admin.rows import Row, rows_of
from mcp_app.admin.widest import ModelField
from mcp_app.core.gate import Gate

MAX_NAMED = 30
SWITCH = (
    '<button id="{}" class="mcp-switch {}" role="switch" aria-checked="{}" aria-label="{}" '
    'name="{}" value="{}" formaction="{}" data-live data-swap{}></button>'
)


class Cells:
    def __init__(self, model_admin: BaseAdmin, request: HttpRequest):
        self.url = model_admin.url
        self.request = request
        self.with_own_code: dict[Gate, list[Row]] = {}

    def switch(
        self, row: Row, name: str, label: Any, style: str, *, is_on: bool, is_fixed: bool = False
    ) -> str:
        is_fixed = is_fixed or not changes.can_switch(self.request, row)
        return format_html(
            SWITCH,
            *(f"{name}-{row.pk}", style, "true" if is_on else "false", label, name, int(not is_on)),
            self.url("switch_switch", row.pk),
            " disabled" if is_fixed else "",
        )

    @admin.display(description=_("on"))
    def toggle(self, row: Row) -> str:
        style, is_fixed = "mcp-idle" if row.obstacle else "", row.outer.enabled is False
        return self.switch(row, "enabled", row, style, is_on=row.is_on, is_fixed=is_fixed)

    @admin.display(description=_("name"))
    def name(self, row: Row) -> str:
        summary = "" if row.parent else row.description.strip().partition("\n")[0]
        return format_html(
            '<div class="mcp-name{}">{}<div class="quiet">{}</div>{}</div>',
            " mcp-child" if row.parent else "",
            link(self.url("switch_change", row.pk), row.name),
            Truncator(summary).chars(110),
            self.caveat(row),
        )

    def mask(self, row: Row) -> str:
        if not (isinstance(row.component, ModelField) and row.component.can_mask):
            return ""
        label = gettext("Mask %s") % row
        is_fixed = not changes.can_mask(row) or (row.is_masked and not row.switch.masked)
        return self.switch(row, "masked", label, "mcp-info", is_on=row.is_masked, is_fixed=is_fixed)

    @admin.display(description=_("notes"))
    def mask_and_notes(self, row: Row) -> str:
        mask = self.mask(row)
        label = mask and format_html('<label class="mcp-mask">{} {}</label>', mask, _("Mask"))
        return format_html("{} {}", label, self.notes(row))

    def notes(self, row: Row) -> str:
        joined = format_html_join(" ", "{}", zip(self.badges(row)))
        return format_html('<span id="notes-{}" data-live>{}</span>', row.pk, joined)

    def badges(self, row: Row) -> Iterator[str]:
        if row.obstacle:
            yield badge(row.obstacle, "bad")
        if row.outer.enabled is False:
            yield badge(_("Off for all tenants"), "bad")
        if row.may_write:
            yield badge(_("May write"), "warning")
        if row.gate.needs_approval(row.component):
            yield badge(_("Needs approval"), "info")
        if isinstance(row.component, ModelField) and row.component.is_masked:
            yield badge(_("Masked in the code"), "info")
        if row.shown.name != row.component.name:
            yield badge(_("Listed as %s") % row.shown.name)
        if getattr(row.component, "task", False):
            yield badge(_("Job"))
        for setting in row.settings.values():
            if names := ", ".join(changes.name_groups(setting.groups, row.gate.group_names)):
                yield badge(_("Only %s") % names, "info")
        if row.switch.description:
            yield badge(_("Reworded"), "info")
        yield from (badge(f"#{tag}") for tag in row.tags if not row.parent)

    def caveat(self, row: Row, *, is_open: bool = False) -> str:
        """Under the name of a model or a field in the list."""
        if row.component.kind not in ("model", "field"):
            return ""
        text = self.warn(row, is_open=is_open) if row.is_withheld else ""
        return format_html('<div id="caveat-{}" data-live>{}</div>', row.pk, text)

    def banner(self, row: Row) -> str:
        """On the page of a model, or of one of its parts."""
        model = row.root
        if model.component.kind != "model":
            return ""
        is_due = any(each.is_withheld for each in (model, *model.fields))
        text = self.warn(model, is_open=True) if is_due else ""
        return format_html('<div id="banner-{}" data-live>{}</div>', model.pk, text)

    def warn(self, row: Row, *, is_open: bool) -> str:
        if row.gate not in self.with_own_code:
            rows = (each for each in rows_of(row.gate) if each.has_own_code)
            self.with_own_code[row.gate] = [e for e in rows if e.is_on and not e.obstacle]
        on = [each for each in self.with_own_code[row.gate] if each.app == row.app]
        links = [link(self.url("switch_change", each.pk), each.name) for each in on[:MAX_NAMED]]
        if on[MAX_NAMED:]:
            url = self.url("switch_changelist", app=row.app, state="on")
            links.append(link(url, gettext("and %d more") % len(on[MAX_NAMED:])))
        return format_html(
            '<details class="mcp-caveat"{}><summary>{}</summary>{} {}</details>',
            " open" if is_open else "",
            gettext("Views and function tools may still show what is off or masked."),
            (gettext("On in %s:") if on else gettext("None of those in %s is on.")) % row.app,
            format_html_join(", ", "{}", zip(links)),
        )

    def of(self, row: Row) -> dict[str, Any]:
        cells = {"toggle": self.toggle(row), "mask": self.mask(row), "notes": self.notes(row)}
        return {"row": row, **cells}

    def after_switching(self, row: Row) -> str:
        """Return all that may have changed with this row's switch."""
        rows = [*row.family(), *row.fields]
        rows += (
            each for each in rows_of(row.gate) if each.component.builtin or not each.is_declared
        )
        cells = (part(each) for each in rows for part in (self.toggle, self.mask, self.notes))
        return "".join([*cells, self.caveat(row, is_open=True), self.banner(row)])
