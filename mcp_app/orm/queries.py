"""Reading records: a page of them, or some by key."""

from collections.abc import Sequence
from typing import Any

from django.db import connections

from mcp_app import codec
from mcp_app.conf import conf
from mcp_app.exceptions import NotFound, ToolError, quote
from mcp_app.orm import cursors, filters, lookups, ordering
from mcp_app.orm.access import Access, Path, Scope
from mcp_app.orm.execution import Rows, fetch
from mcp_app.orm.joins import Joins
from mcp_app.orm.members import key_members
from mcp_app.orm.output import Converter
from mcp_app.orm.selection import PageTooLarge, Reading, Selection
from mcp_app.orm.sql import Sql, all_of, any_of, compose, join
from mcp_app.orm.values import read_integer, read_key

DEFAULT_LIMIT = 100
MAX_FIELDS = 200
MAX_PLANS = 128  # For each model.
MAX_VARIANTS = 8  # Of one plan, for callers who reach different models.


class Plan:
    """All of a read that follows from its fields and order. It holds no value, row or request."""

    def __init__(
        self,
        access: Access,
        scope: Scope,
        fields: Sequence[Any],
        order: Sequence[Any],
        by_key: bool,
    ):
        joins = Joins.start(access, scope, by_key=by_key)
        paths = [path for name in fields or ["*"] for path in field_paths(access, scope, name)]
        paths = [shown for path in paths for shown in instead_of_hidden_key(access, path)]
        self.selection = Selection(joins, (), paths)
        self.terms = ordering.get_terms(joins, scope, (), order)
        self.order_names = (order or ordering.default_names(scope), len(self.terms))
        self.position_indexes = [
            self.selection.add(term.column, as_text=True) for term in self.terms
        ]
        self.keys = joins.keys(())
        self.get_keys = self.selection.key_output(joins, (), Converter.to_python)
        self.select = join(", ", self.selection.columns)
        self.order = ordering.order_by(self.terms, joins.connection)
        self.tables, self.clauses = joins.tables, joins.clauses
        self.signatures = {key: found and found.signature for key, found in access.scopes.items()}

    def suits(self, access: Access) -> bool:
        """Whether this caller has the same models and fields as the one it was made for."""
        for key, signature in self.signatures.items():
            scope = access.get(*key)
            if (scope and scope.signature) != signature or (scope and not scope.is_reusable):
                return False
        return True

    def start(self, access: Access, scope: Scope) -> Joins:
        joins = Joins(access, connections[scope.db])
        joins.tables, joins.clauses = self.tables.copy(), self.clauses.copy()
        return joins

    def keys_of(self, joins: Joins, rows: Rows) -> Sequence[Any]:
        return self.get_keys(Reading(joins), list(zip(*rows, strict=True))) if rows else []

    def fetch(self, joins: Joins, conditions: Sequence[Sql], limit: int) -> Rows:
        select, tables, where, order = self.select, joins.sql, all_of(conditions), self.order
        text = (
            f"SELECT {select.text} FROM {tables.text} WHERE {where.text} "
            f"ORDER BY {order.text} LIMIT {limit}"
        )
        return fetch(
            joins, Sql(text, [*select.params, *tables.params, *where.params, *order.params])
        )


def field_paths(access: Access, scope: Scope, name: Any) -> list[Path]:
    """Resolve a name in ``fields``; ``*`` and ``lines__*`` stand for all of a model's."""
    if name == "*":
        return [access.path((), member) for member in access.members(scope)]
    if name == "pk" and scope.shows_key:
        return [access.resolve(scope, key.field.attname) for key in key_members(scope.model)]
    if not name.endswith(("__*", ".*")):
        return [access.resolve(scope, name)]
    prefix = name[:-1].rstrip("_.")
    member = access.resolve(scope, prefix).member
    target = access.get(member.target) if member.target else None
    names = (
        [other.name for other in access.members(target) if not other.is_remote] if target else []
    )
    return [access.resolve(scope, f"{prefix}__{other}") for other in names or ["*"]]


def instead_of_hidden_key(access: Access, path: Path) -> list[Path]:
    """A relation alone gives keys; or, where those are not exposed, the fields that are."""
    if not path.hides_key:
        return [path]
    members = access.require(path.member.target).members.values()
    return [Path((*path.steps, path.member), member) for member in members if not member.is_remote]


def get_plan(
    access: Access, scope: Scope, fields: Sequence[Any], order: Sequence[Any], by_key: bool = False
) -> Plan:
    if len(fields) > MAX_FIELDS or not all(type(name) is str for name in (*fields, *order)):
        raise ToolError(f"'fields' and 'order_by' are lists of at most {MAX_FIELDS} names.")
    assert scope.component is not None
    plans = scope.component.plans
    key = (tuple(fields), tuple(order), by_key, conf.MAX_RELATION_DEPTH)
    variants: list[Plan] = plans.get(key, [])
    for plan in variants:
        if plan.suits(access):
            return plan
    plan = Plan(access, scope, fields, order, by_key)
    if all(found is None or found.is_reusable for found in access.scopes.values()):
        if len(plans) >= MAX_PLANS:
            plans.clear()
        plans[key] = [plan, *variants][:MAX_VARIANTS]
    return plan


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
    while True:
        size = min(size, len(rows))
        reading = Reading(joins, can_shrink=size > 1)
        try:
            page = {"rows": plan.selection.build(reading, rows[:size]), "next_cursor": None}
        except PageTooLarge:
            size = max(1, size // 4)
            continue
        if not rows and not cursor and (note := filters.note_on_nothing(nodes)):
            reading.notes.append(note)
        if size < len(rows):
            position = [rows[size - 1][index] for index in plan.position_indexes]
            page["next_cursor"] = cursors.seal(position, identity)  # type: ignore[assignment]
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
