"""Finding and locking the rows that a list of changes names."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from django.db import connections

from mcp_app.conf import conf
from mcp_app.core.changes.isolation import reads_snapshot
from mcp_app.core.changes.observer import MAX_BYTES
from mcp_app.core.changes.tables import lineage, table_of
from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.values import read_key
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters
from mcp_app.orm.read.plans import get_plan
from mcp_app.orm.write import effects
from mcp_app.orm.write.edits import Edit, at


def find_rows(access: Access, edits: Sequence[Edit]) -> None:
    """Give each edit its keys, and lock their rows, so that saving undoes nobody's change."""
    keys: dict[Scope, set[Any]] = defaultdict(set)
    searches = [edit for top in edits for edit in top.walk() if edit.op != "create"]
    for edit in searches:
        with at(edit.place):
            edit.keys = matching(access, edit)
        keys[edit.scope].update(edit.keys)
        if sum(map(len, keys.values())) > conf.MAX_CHANGED_ROWS:
            raise effects.too_large()
    found = {scope: scope.existing(keys[scope]) for scope in sorted(keys, key=lambda s: s.name)}
    if sum(lock(scope.model, scope.db, found[scope]) for scope in found) > MAX_BYTES:
        raise effects.too_large()
    for scope in found:
        refuse_stale(scope, found[scope])
    for edit in searches:
        if edit.filter:  # A row may have changed while its lock was awaited.
            locked = set(edit.keys)
            edit.keys = [pk for pk in matching(access, edit) if pk in locked]


def lock(model: Any, using: str, keys: Collection[Any]) -> int:
    """Lock records without loading them, and return their size."""
    tables = [table_of(level, using) for level in lineage(model)]
    return sum(table.lock(table.keys_for(keys)) for table in tables)


def refuse_stale(scope: Scope, keys: Collection[Any]) -> None:
    """Under REPEATABLE READ, MySQL locks the newest row and goes on to show an older one."""
    connection = connections[scope.db]
    if connection.vendor == "mysql" and reads_snapshot(connection):
        for table in (table_of(level, scope.db) for level in lineage(scope.model)):
            own = table.keys_for(keys)
            if table.read(own) != table.read(own, lock=True):
                raise ToolError(f"Other work has just changed a {scope.name}. Try again.")


def matching(access: Access, edit: Edit) -> list[Any]:
    scope = edit.scope
    if not edit.filter:
        return [read_pk(scope.model, edit.pk)]
    plan = get_plan(access, scope, None, ("pk",), by_key=True)
    joins = plan.start(access, scope)
    condition = filters.where(joins, filters.parse_filter(access, scope, edit.filter))
    rows = plan.fetch(joins, [condition], conf.MAX_CHANGED_ROWS + 1)
    if len(rows) > conf.MAX_CHANGED_ROWS:
        raise effects.too_large()
    return list(plan.keys_of(joins, plan.existing(joins, rows)))


def read_pk(model: Any, given: Any) -> Any:
    parts = read_key(model, given)
    return tuple(parts) if parts[1:] else parts[0]
