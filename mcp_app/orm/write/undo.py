"""Reversing a change: by the caller who made it, or by an operator."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.apps import apps

from mcp_app.conf import conf
from mcp_app.core.changes import Observer, reversal
from mcp_app.core.changes.reversal import Conflict, Irreversible
from mcp_app.core.changes.storage import StoredRow
from mcp_app.core.context import Call
from mcp_app.exceptions import Forbidden, NotFound, ToolError, quote
from mcp_app.models import Change
from mcp_app.orm import subscriptions
from mcp_app.orm.fields.values import key_text, read_key
from mcp_app.orm.policy.access import Access
from mcp_app.orm.write import batches, effects, rights
from mcp_app.orm.write.consent import Consent
from mcp_app.orm.write.history import History
from mcp_app.orm.write.reports import Report
from mcp_app.runtime import tenants

OPPOSITES = {"create": "delete", "update": "update", "delete": "create"}
MAX_NAMED = 10


def undo_change(call: Call, change: Any) -> dict[str, Any]:
    """The caller needs the rights that the change took: who may add a row may undo that."""
    request, gate = call.request, call.request.gate
    found = find_change(call, change)
    names: list[str] = found.subjects["operations"]
    operations = [gate.get("operation", name) for name in names]
    if None in operations:
        raise Forbidden("You may no longer make that change, and so cannot undo it.")
    for label, _, op in (name.rpartition(".") for name in names):
        operations.append(gate.declared("operation", f"{label}.{OPPOSITES[op]}"))
    home = apps.get_model(names[0].rpartition(".")[0])
    access = Access(request, found.subjects["using"], home)
    consent = Consent(call, str(found.pk), filter(None, operations), "")
    records = [(op, apps.get_model(label), key) for op, label, key in found.subjects["records"]]
    stored = batches.new_change(call)
    stored.undoes = found.pk
    stored.subjects = found.subjects | {
        "records": [[OPPOSITES[op], label, key] for op, label, key in found.subjects["records"]]
    }
    with reversal.atomic([access.using, tenants.alias(Change)]), Observer() as observer:
        history = History(request)
        try:
            rows = reversal.check(found)
            check_fields(access, rows)
            for row in check_records(access, records, "delete"):
                if row[0] == "create":
                    history.add("delete", row[1], "Undid its creation.")
            reversal.restore(rows)
        except Irreversible as error:
            conflicts = list(describe(access, error.conflicts))
            raise ToolError(
                " ".join([f"That change cannot be undone. {error}", *conflicts])
            ) from None
        with observer.paused():
            observation = observer.finish()
            after = Access(request, access.using, home)
            for op, row in check_records(after, records, "create"):
                history.add(OPPOSITES[op], row, "Undid a change.")
            judge = effects.Judge(access, deletes=True)
            report = Report(effects.observed(judge, observation, (), ()))
            if consent.needs_approval():
                call.check_approval(consent.operations, report.as_data(), consent.token)
            history.save()
            announce(rows)
            note = "Only the database's rows are back: mail that was sent, for one, stays sent."
            return batches.conclude(observer, observation, stored, report.as_data(note))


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
                    raise Forbidden("That change is to a field that can no longer be written.")


def check_records(access: Access, records: Iterable[Any], but: str) -> list[tuple[str, Any]]:
    """Return the named records that exist on this side of the change. All must be the caller's."""
    groups: dict[tuple[str, Any], list[Any]] = defaultdict(list)
    for op, model, key in records:
        if op != but:
            parts = read_key(model, key)
            groups[op, model].append(tuple(parts) if parts[1:] else parts[0])
    found, row_rights = [], rights.RowRights(access.request)
    for (op, model), keys in groups.items():
        scope = access.require(model)
        rows = list(scope.source.load(keys))
        is_permitted = op != "update" or all(row_rights.permits(scope, op, row) for row in rows)
        if len(rows) < len(set(keys)) or not is_permitted:
            raise Forbidden(f"That change is to a {scope.name} that you may no longer change.")
        found += [(op, row) for row in rows]
    return found


def describe(access: Access, conflicts: Sequence[Conflict]) -> Iterable[str]:
    """Name the rows that the caller may see, and count the rest."""
    named = 0
    for conflict in conflicts[: conf.MAX_ROWS]:
        pk = conflict.table.pk_of(conflict.key)
        for scope in (
            effects.governing(access, conflict.table.model)[:1] if named < MAX_NAMED else ()
        ):
            is_known = conflict.is_gone or scope.existing([pk])
            if access.get(scope.model) and scope.shows_key and is_known:
                named += 1
                yield f"{scope.name} {key_text(pk)} {conflict.reason}."
    if others := len(conflicts) - named:
        yield f"{'Further rows' if named else 'Rows'} in the way: {others}."


def announce(rows: Iterable[StoredRow]) -> None:
    """No signal tells subscribers of rows that are put back."""
    for row in rows:
        if row.table and subscriptions.is_watched(row.table.model):
            subscriptions.publish(row.table.model, [row.table.pk_of(row.key)], row.table.using)
