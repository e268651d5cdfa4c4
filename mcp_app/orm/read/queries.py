"""Reading records: a page of them, or some by key."""

from collections.abc import Sequence
from typing import Any

from mcp_app.conf import conf
from mcp_app.exceptions import NotFound, ToolError, quote
from mcp_app.inputs import codec
from mcp_app.orm.fields.values import read_integer, read_key
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import cursors, filters, lookups, ordering, spelling
from mcp_app.orm.read.execution import fetch
from mcp_app.orm.read.fragments import Sql, all_of, any_of, compose
from mcp_app.orm.read.joins import Joins
from mcp_app.orm.read.plans import get_plan
from mcp_app.orm.read.selection import PageTooLarge, Reading

DEFAULT_LIMIT = 100


def read_limit(limit: Any, default: int) -> int:
    try:
        number = default if limit is None else read_integer(limit)
    except ValueError:
        number = 0
    if number < 1:
        raise ToolError(f"'limit' is a whole number from 1 to {conf.MAX_ROWS}, not {quote(limit)}.")
    return number


def query(
    access: Access,
    scope: Scope,
    *,
    filter: Any = None,
    search: Any = None,
    fields: Sequence[Any] = (),
    order_by: Sequence[Any] = (),
    limit: Any = None,
    cursor: Any = None,
) -> bytes:
    """Return a page as JSON. A page that would be too large has fewer rows, and a cursor."""
    plan = get_plan(access, scope, fields, order_by)
    joins = plan.start(access, scope)
    wanted = read_limit(limit, min(DEFAULT_LIMIT, conf.MAX_ROWS))
    nodes = filters.parse_filter(access, scope, filter) if filter else []
    if search is not None and str(search).strip():
        nodes += filters.parse_search(access, scope, str(search))
    conditions = [filters.where(joins, nodes)]
    identity = (scope.name, filter or None, search or None, plan.order_names)
    if cursor:
        conditions.append(ordering.after(plan.terms, cursors.unseal(cursor, identity)))
    size = min(wanted, conf.MAX_ROWS)
    rows = plan.fetch(joins, conditions, size + 1)
    doubt = "" if cursor else spelling.check(access, scope, nodes, is_empty=not rows)
    while True:
        size = min(size, len(rows))
        reading = Reading(joins, can_shrink=size > 1, notes=[doubt] if doubt else [])
        try:
            page: dict[str, Any] = {
                "rows": plan.selection.build(reading, rows[:size]),
                "next_cursor": None,
            }
        except PageTooLarge:
            size = max(1, size // 4)
            continue
        if size < len(rows):
            position = [rows[size - 1][index] for index in plan.position_indexes]
            page["next_cursor"] = cursors.seal(position, identity)
            if size < wanted:
                reading.notes.append(
                    f"Cut to {size} rows. Pass 'next_cursor' as 'cursor' to go on."
                )
        encoded = codec.encode(page | {"note": " ".join(reading.notes)} if reading.notes else page)
        if len(encoded) <= conf.MAX_RESULT_BYTES:
            return encoded
        size = fewer(size, len(encoded))


def fewer(rows: int, size: int) -> int:
    """Estimate how many of ``rows``, which took ``size`` bytes, fit in a result."""
    if rows <= 1:
        raise ToolError(
            f"One row alone is over the limit of {conf.MAX_RESULT_BYTES} bytes. "
            "Ask for fewer fields."
        )
    return max(1, int(rows * 0.9 * conf.MAX_RESULT_BYTES / size))


def key_condition(columns: Sequence[Sql], keys: Sequence[Sequence[Any]], connection: Any) -> Sql:
    if len(columns) == 1:
        return lookups.compare(columns[0], "in", [key[0] for key in keys], connection)
    alternatives = [has_key(columns, key, connection) for key in keys]
    # Two levels, since SQLite refuses a chain of a thousand.
    return any_of([any_of(alternatives[i : i + 50]) for i in range(0, len(alternatives), 50)])


def has_key(columns: Sequence[Sql], key: Sequence[Any], connection: Any) -> Sql:
    pairs = zip(columns, key, strict=True)
    return all_of([lookups.compare(column, "exact", part, connection) for column, part in pairs])


def not_found(scope: Scope, key: Any) -> NotFound:
    return NotFound(f"There is no {scope.name} with the key {quote(key)}.")


def read_record(access: Access, scope: Scope, key: Any) -> Any:
    """Return the record with a key that a caller gave."""
    plan = get_plan(access, scope, (), ("pk",), by_key=True)
    joins = plan.start(access, scope)
    condition = has_key(plan.keys, read_key(scope.model, key), joins.connection)
    reading = Reading(joins)
    for record in plan.selection.build(reading, plan.fetch(joins, [condition], 1)):
        return with_notes(record, reading)
    raise not_found(scope, key)


def read_records(
    access: Access, scope: Scope, keys: Sequence[Any], fields: Sequence[str] = ()
) -> dict[Any, Any]:
    """Return the visible records among those with these values of ``pk``, by that value."""
    plan = get_plan(access, scope, fields, ("pk",), by_key=True)
    joins = plan.start(access, scope)
    parts = keys if len(plan.keys) > 1 else [(key,) for key in keys]
    rows = plan.fetch(joins, [key_condition(plan.keys, parts, joins.connection)], len(keys))
    reading = Reading(joins)
    found = plan.keys_of(joins, rows)
    records = plan.selection.build(reading, rows)
    return {key: with_notes(record, reading) for key, record in zip(found, records, strict=True)}


def with_notes(record: Any, reading: Reading) -> Any:
    if not reading.notes:
        return record
    return as_dict(record) | {"_note": " ".join(reading.notes)}


def as_dict(record: Any) -> dict[str, Any]:
    result: dict[str, Any] = codec.decode(codec.encode(record))
    return result


def count(access: Access, scope: Scope) -> int:
    joins = Joins.start(access, scope)
    return int(fetch(joins, compose("SELECT COUNT(*) FROM {}", joins.sql))[0][0])
