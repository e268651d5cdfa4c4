"""What the gate says of a component for one caller."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from mcp_app.admin.facts import dotted_name
from mcp_app.admin.identities import explain_failure, run_as
from mcp_app.admin.rows import Row, rows_of
from mcp_app.admin.widest import MISDECLARED, WidestGate, provided
from mcp_app.admin.witness import Witness
from mcp_app.core.components import Component
from mcp_app.core.gate import NO_PERMISSION, SWITCHED_OFF, UNAVAILABLE, Gate, lineage
from mcp_app.exceptions import Refusal
from mcp_app.orm import describe
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.switches import switchable_fields


class Exposure(NamedTuple):
    """What a caller gets of a model."""

    rows: int
    fields: list[str]
    masked: list[str]
    off: list[str]
    withheld: list[str]  # Declared and on, but not for this caller.
    undeclared: list[str]


@dataclass
class Verdict:
    row: Row
    reason: Any = None  # Why it is hidden.
    exposure: Exposure | None = None


def expose(gate: Gate, row: Row) -> Exposure:
    fields, rows = describe.exposure(gate.request, row.component)
    scope = Access(gate.request).named(row.component.name)
    masked = [name for name in fields if scope.members[name].is_masked]
    off = [name for name in switchable_fields(row.component) if scope.withheld(name)]
    declared = () if isinstance(scope.resource.fields, str) else scope.resource.fields
    withheld = [name for name in declared if name not in {*fields, *off, *scope.resource.exclude}]
    columns = [field.name for field in scope.model._meta.concrete_fields]
    undeclared = [name for name in columns if name not in {*fields, *off, *withheld}]
    return Exposure(rows, [n for n in fields if n not in masked], masked, off, withheld, undeclared)


def explain(gate: Gate, component: Component) -> str:
    """The gate knows only that some code said no. Ask again, and watch what it finds wanting."""
    if component.is_misdeclared:
        return str(MISDECLARED)
    lacks_data = _("The caller does not get the models, fields or operations that it needs.")
    if component.builtin:
        return lacks_data
    request, witness = copy(gate.request), Witness(gate.request.user)
    request.caller = replace(request.caller, user=witness)
    request.user, request.gate = witness, Gate(gate.server, request)
    request.gate.provided = gate.provided
    request.gate.why_hidden(component)
    if witness.findings:
        return _("The user %s.") % get_text_list(list(witness.findings), _("and"))
    if refusal := component.refusal(request):
        return _("The user %s.") % refusal
    rules = [each.permission for each in lineage(component) if callable(each.permission)]
    rule = rules[0] if rules else component.source
    return _("A rule in %s says no.") % dotted_name(rule) if rule else lacks_data


def judge(gate: Gate, row: Row) -> Verdict:
    try:
        reason = gate.why_hidden(row.component)
        if reason is SWITCHED_OFF and row.obstacle:  # The switch is not its own.
            reason = f"{row.obstacle}."
        elif reason is NO_PERMISSION or reason is UNAVAILABLE:
            reason = explain(gate, row.component)
        if reason is None and row.component.kind == "model":
            return Verdict(row, exposure=expose(gate, row))
        return Verdict(row, reason)
    except Exception as error:
        return Verdict(row, explain_failure(error))


def judge_all(widest: WidestGate, gate: Gate) -> list[Verdict]:
    return [judge(gate, row) for row in rows_of(widest, provided(gate))]


def own_verdict(page: HttpRequest, row: Row) -> Verdict:
    try:
        return run_as(page, row.server, page.user, None, lambda gate: judge(gate, row))
    except Refusal as refusal:
        return Verdict(row, str(refusal))
