"""An operator's changes to components, each stored together with its entry in the history."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from django import forms
from django.contrib.admin.models import CHANGE, LogEntry
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import can
from mcp_app.admin.merging import MergingForm
from mcp_app.admin.rows import WRITES, LoggedRow, Row
from mcp_app.admin.widest import ModelField
from mcp_app.core.components import Tool
from mcp_app.core.switches import set_switches
from mcp_app.jobs.withdrawals import switching_off
from mcp_app.models import Switch
from mcp_app.runtime.transactions import writing

MAX_DESCRIPTION = 10_000


def store(rows: Sequence[Row], **values: Any) -> None:
    for server, its_rows in groupby(rows, lambda row: row.server):
        set_switches(server.name, [row.component.key for row in its_rows], **values)


def log(request: HttpRequest, rows: Sequence[Row], message: str) -> None:
    logged: Any = [LoggedRow(row.gate, row.shown) for row in rows]
    LogEntry.objects.log_actions(request.user.pk, logged, CHANGE, message)  # type: ignore[arg-type]


def can_switch(request: HttpRequest, row: Row) -> bool:
    return can(request, "switch_read_only" if row.component is WRITES else "switch_component")


def switch(request: HttpRequest, rows: Sequence[Row], enabled: bool) -> int:
    """Return how many rows changed. The others are stored too, in case their default changes."""
    rows = [row for row in rows if row.outer.enabled is not False]
    changed = [row for row in rows if row.is_on != enabled]
    with switching_off([(row.server.name, row.component.key) for row in rows if not enabled]):
        store([row for row in rows if row.switch.enabled is not enabled], enabled=enabled)
        if changed:
            log(request, changed, say_switched(changed[0], enabled))
    return len(changed)


def mask(request: HttpRequest, rows: Sequence[Row], masked: bool) -> int:
    """Return how many rows changed. Only fields can, and a mask in the code stays."""
    changed = [row for row in rows if can_mask(row) and row.switch.masked != masked]
    with writing(Switch):
        store(changed, masked=masked)
        if changed:
            log(request, changed, gettext("Masked.") if masked else gettext("Unmasked."))
    return len(changed)


def can_mask(row: Row) -> bool:
    field = row.component
    if not isinstance(field, ModelField):
        return False
    return field.can_mask and not (field.is_masked or row.outer.masked)


def say_switched(row: Row, enabled: bool) -> str:
    if row.component is WRITES:  # The page shows this switch the other way round.
        return gettext("Switched read-only off.") if enabled else gettext("Switched read-only on.")
    return gettext("Switched on.") if enabled else gettext("Switched off.")


def name_groups(keys: Sequence[Any], names: dict[str, str]) -> list[str]:
    return [names.get(str(key), gettext("a deleted group")) for key in keys]


class SettingsForm(MergingForm, forms.Form):
    groups = forms.MultipleChoiceField(
        label=_("Only for groups"),
        help_text=_("With none ticked, it is for everyone who has its permission."),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    approval = forms.BooleanField(
        label=_("Needs approval"),
        help_text=_("Each call waits until a person has approved it."),
        required=False,
    )
    description = forms.CharField(
        label=_("Description"),
        help_text=_("What the LLM reads. Leave it empty to use the one in the code."),
        required=False,
        max_length=MAX_DESCRIPTION,
        widget=forms.Textarea({"rows": 4}),
    )

    def __init__(self, request: HttpRequest, row: Row, data: Any = None):
        chosen = [str(key) for key in row.switch.groups]
        component, switch = row.component, row.switch
        approval = switch.approval or component.approval
        initial = {"groups": chosen, "approval": approval, "description": switch.description}
        # get_job and its like only lead to other tools, and a client waits for approval by them.
        is_plumbing = isinstance(component, Tool) and component.builtin and component.pinned
        if component.kind not in ("tool", "operation") or is_plumbing:
            del initial["approval"]
        if component.kind == "field":
            del initial["description"]
        super().__init__(data, initial=initial)
        for name in self.base_fields.keys() - initial:
            del self.fields[name]
        self.request, self.row, self.names = request, row, row.gate.group_names
        groups: Any = self.fields["groups"]
        # A deleted group stays a choice, or saving the form would lift the restriction.
        keys = list(self.names | dict.fromkeys(chosen))
        groups.choices = list(zip(keys, name_groups(keys, self.names), strict=True))
        groups.disabled = not can(request, "restrict_component")
        if not keys:
            groups.help_text = _("There are no groups yet.")
        if tick := self.fields.get("approval"):
            tick.disabled = groups.disabled or component.approval or row.outer.approval
            if component.approval:
                tick.help_text = _("The code requires it.")
            elif row.outer.approval:
                tick.help_text = _("It is required for all tenants.")
        if row.outer.groups:
            groups.help_text = _("It is restricted for all tenants. You can only narrow that.")
        if description := self.fields.get("description"):
            description.disabled = not can(request, "reword_component")
            description.widget.attrs["placeholder"] = row.shown.get_description()
        self.is_editable = not all(self.fields[name].disabled for name in initial)

    def clean_description(self) -> str:
        return str(self.cleaned_data["description"]).replace("\r\n", "\n")

    def save(self) -> None:
        values = self.edits
        notes = []
        if groups := values.get("groups"):
            names = ", ".join(name_groups(groups, self.names))
            notes.append(gettext("Restricted to %s.") % names)
        elif "groups" in values:
            notes.append(gettext("Lifted the restriction to groups."))
        if "approval" in values:
            is_needed = values["approval"]
            notes.append(
                gettext("Required approval.") if is_needed else gettext("Waived approval.")
            )
        if description := values.get("description"):
            notes.append(gettext("Reworded to “%s”.") % description)
        elif "description" in values:
            notes.append(gettext("Restored the description in the code."))
        if values:
            with writing(Switch):
                store([self.row], **values)
                log(self.request, [self.row], " ".join(notes))
