"""What the gate says of a component for one caller."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from django.http import HttpRequest

from mcp_app.admin.identities import explain_failure, run_as
from mcp_app.admin.rows import Row, provided, rows_of
from mcp_app.core.gate import Gate
from mcp_app.exceptions import Refusal
from mcp_app.orm import describe


class Exposure(NamedTuple):
    """What a caller gets of a model."""

    rows: int
    fields: list[str]
    withheld: list[str]  # Declared, but not for this caller.
    undeclared: list[str]


@dataclass
class Verdict:
    row: Row
    reason: Any = None  # Why it is hidden.
    exposure: Exposure | None = None


def expose(gate: Gate, component: Any) -> Exposure:
    fields, rows = describe.exposure(gate.request, component)
    resource = component.resource
    declared = () if isinstance(resource.fields, str) else resource.fields
    withheld = [name for name in declared if name not in {*fields, *resource.exclude}]
    columns = [field.name for field in resource.model._meta.concrete_fields]
    return Exposure(rows, fields, withheld, [n for n in columns if n not in {*fields, *withheld}])


def judge(gate: Gate, row: Row) -> Verdict:
    try:
        reason = gate.why_hidden(row.component)
        if reason is None and row.component.kind == "model":
            return Verdict(row, exposure=expose(gate, row.component))
        return Verdict(row, reason)
    except Exception as error:
        return Verdict(row, explain_failure(error))


def judge_all(gate: Gate) -> list[Verdict]:
    return [judge(gate, row) for row in rows_of(gate.server, provided(gate))]


def own_verdict(page: HttpRequest, row: Row) -> Verdict:
    try:
        return run_as(page, row.server, page.user, None, lambda gate: judge(gate, row))
    except Refusal as refusal:
        return Verdict(row, str(refusal))
