"""Reversing a change: by the caller who made it, or by an operator."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from uuid import UUID

from django.apps import apps

from mcp_app.conf import conf
from mcp_app.core.changes import Observer, reversal
from mcp_app.core.changes.reversal import Conflict, Irreversible
from mcp_app.core.changes.storage import StoredRow
from mcp_app.core.changes.tables import root_of, table_of
from mcp_app.core.components import Component
from mcp_app.core.context import Call
from mcp_app.exceptions import Forbidden, NotFound, ToolError, quote
from mcp_app.models import Change
from mcp_app.orm.fields.values import key_text
from mcp_app.orm.policy.access import Access
from mcp_app.orm.write import batches, effects, links, rights
from mcp_app.orm.write.consent import Consent
from mcp_app.orm.write.finding import read_pk
from mcp_app.orm.write.history import History
from mcp_app.orm.write.reports import Report
from mcp_app.runtime.request import MCPRequest

OPPOSITES = {"create": "delete", "update": "update", "delete": "create"}
MAX_NAMED = 10
UNDID = "Undid a change."
WITHHELD = "That change is to a field that can no longer be written."
ONLY_ROWS = "Only the database's rows are back: mail that was sent, for one, stays sent."


def undo_change(call: Call, change: Any) -> dict[str, Any]:
    found = find_change(call, change)
    subjects: Any = found.subjects
    home: Any = apps.get_model(subjects["operations"][0].rpartition(".")[0])
    access = Access(call.request, subjects["using"], home)
    consent = Consent(call, str(found.pk), controls(call.request, subjects["operations"]), "")
    own = batches.new_change(call)
    own.undoes = found.pk
    own.subjects = subjects | {
        "records": [[OPPOSITES[op], *rest] for op, *rest in subjects["records"]]
    }
    history = History(call.request)
    try:
        with reversal.reversing(found) as rows, Observer() as observer:
            check_fields(access, rows)
            for op, row in check_records(access, subjects["records"], but="delete"):
                if op == "create":
                    history.add("delete", row, UNDID)
            old_links = list(check_links(access, subjects["links"]))
            reversal.restore(rows)
            observation = observer.finish()
            with observer.paused():
                now = effects.afresh(access)
                for op, row in check_records(now, subjects["records"], but="create"):
                    history.add(OPPOSITES[op], row, UNDID)
                judge = effects.Judge(access, deletes=[root_of(home)])
                reached = effects.observed(judge, observation, (), ())
                new_links = list(links.read(now, subjects["links"]))
                links.add_effects(now, reached, zip(old_links, new_links, strict=True))
                own.subjects["links"] = [each.pack() for each in new_links]
                report = Report(reached)
                if consent.needs_approval(report.effects):
                    consent.get_approval(report, consent.token)
                history.save()
                return batches.conclude(observer, observation, own, report.as_data(ONLY_ROWS))
    except Irreversible as error:
        conflicts = describe(access, error.conflicts, subjects["records"])
        raise ToolError(
            " ".join(["That change cannot be undone.", str(error), *conflicts])
        ) from None


def controls(request: MCPRequest, operations: Iterable[str]) -> Iterator[Component]:
    """Undoing takes the rights that the change took: whoever may add a row may undo that.

    The opposite operation counts only in that it may need approval.
    """
    for model, _, op in (name.rpartition(".") for name in operations):
        try:
            yield from rights.controls(request, model, op)
        except Forbidden:
            raise Forbidden("You may no longer make that change, and so cannot undo it.") from None
        if opposite := request.gate.declared("operation", f"{model}.{OPPOSITES[op]}"):
            yield opposite


def find_change(call: Call, given: Any) -> Change:
    """Another user's change looks like one that does not exist."""
    own = Change.objects.filter(
        server=call.request.gate.server.name, user_id=call.request.caller.id
    )
    try:
        found = own.filter(pk=UUID(str(given).strip())).first()
    except ValueError:
        found = None
    if found is None or found.subjects is None:
        raise NotFound(
            f"You have made no change {quote(given)} with the data tools in the last "
            f"{conf.CHANGE_DAYS:g} days. Give the 'change' that the write returned."
        )
    return found


def check_fields(access: Access, rows: Iterable[StoredRow]) -> None:
    for row in rows:
        if row.op == "update" and row.table:
            for scope in effects.governing(access, row.table.model):
                if any(map(scope.withheld, row.before or ())):
                    raise Forbidden(WITHHELD)


def check_records(access: Access, records: Iterable[Any], but: str) -> list[tuple[str, Any]]:
    """Return the named records that exist on this side of the change. All must be the caller's."""
    groups: dict[tuple[str, Any], list[Any]] = defaultdict(list)
    for op, label, key in records:
        if op != but:
            model = apps.get_model(label)
            groups[op, model].append(read_pk(model, key))
    found, row_rights = [], rights.RowRights(access.request)
    for (op, model), keys in groups.items():
        scope = access.require(model)
        rows = list({row.pk: row for row in scope.source.load(keys)}.values())  # Joins repeat them.
        is_permitted = op != "update" or all(row_rights.permits(scope, op, row) for row in rows)
        if len(rows) < len(set(keys)) or not is_permitted:
            raise Forbidden(f"That change is to a {scope.name} that you may no longer change.")
        found += [(op, row) for row in rows]
    return found


def check_links(access: Access, packed: list[list[str]]) -> Iterator[links.Links]:
    for left, now in zip(packed, links.read(access, packed), strict=True):
        if now.scope.withheld(now.field.name):
            raise Forbidden(WITHHELD)
        if now.pack() != left:
            table = table_of(now.field.model, now.scope.db)
            conflict = Conflict(table, table.key_for(now.pk), "has had its links changed")
            raise Irreversible(reversal.CHANGED_SINCE, [conflict])
        yield now


def describe(access: Access, conflicts: Sequence[Conflict], records: Any) -> Iterable[str]:
    """Name the rows that the caller may see or had named themselves, and count the rest."""
    subjects: list[Any] = [(apps.get_model(label), key) for _, label, key in records if conflicts]
    own = {(root_of(model), key) for model, key in subjects}
    named = 0
    for conflict in conflicts[: conf.MAX_ROWS]:
        pk = conflict.table.pk_of(conflict.key)
        for scope in (
            effects.governing(access, conflict.table.model)[:1] if named < MAX_NAMED else ()
        ):
            model: Any = scope.model
            is_known = (root_of(model), key_text(pk)) in own or scope.existing([pk])
            if access.get(scope.model) and scope.shows_key and is_known:
                named += 1
                yield f"{scope.name} {key_text(pk)} {conflict.reason}."
    if others := len(conflicts) - named:
        yield f"{'Further rows' if named else 'Rows'} in the way: {others}."
