"""Reading records: a page of them, all of them, or some by key."""

from collections.abc import Iterator, Sequence
from typing import Any

from mcp_app.conf import conf
from mcp_app.exceptions import NotFound, ToolError, quote
from mcp_app.inputs import codec
from mcp_app.orm.fields.output import encode
from mcp_app.orm.fields.values import read_integer, read_key
from mcp_app.orm.fragments import Sql, all_of, any_of, compose
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.policy.sources import ITERATED_ROWS
from mcp_app.orm.read import cursors, doubts, filters, lookups, ordering, pages, units
from mcp_app.orm.read.execution import Rows, fetch, fetch_chunks
from mcp_app.orm.read.joins import Joins
from mcp_app.orm.read.plans import Plan, get_plan
from mcp_app.orm.read.selection import PageTooLarge, Reading, Style

DEFAULT_LIMIT = 100
FIRST_WIDTH = 4000  # Few values are longer, and so a page is first read as if none were.
KEYS_AT_ONCE = 500


def read_limit(limit: Any, default: int) -> int:
    try:
        number = default if limit is None else read_integer(limit)
    except ValueError:
        number = 0
    if number < 1:
        raise ToolError(f"'limit' is a whole number from 1 to {conf.MAX_ROWS}, not {quote(limit)}.")
    return number


class Listing:
    """The rows that a caller asked for, in order."""

    def __init__(
        self,
        access: Access,
        scope: Scope,
        style: Style,
        *,
        filter: Any = None,
        search: Any = None,
        fields: Sequence[Any] | None = (),
        order_by: Sequence[Any] = (),
    ):
        self.access, self.scope, self.fields, self.order_by = access, scope, fields, order_by
        self.nodes = filters.parse_filter(access, scope, filter) if filter else []
        if search is not None and str(search).strip():
            self.nodes += filters.parse_search(access, scope, str(search))
        self.restyle(style)
        units.check_filter(access, scope, self.nodes)
        units.check_order(access, scope, self.nodes, self.plan.order_paths)
        self.identity = (scope.name, filter or None, search or None, self.plan.order_names)

    def restyle(self, style: Style) -> None:
        self.plan = get_plan(self.access, self.scope, self.fields, self.order_by, style)
        self.joins = self.plan.start(self.access, self.scope)
        self.condition = filters.where(self.joins, self.nodes)

    def resume(self, cursor: Any) -> list[Any]:
        """Return the position that a cursor holds, and go on in the order that it was made in."""
        try:
            return cursors.unseal(cursor, self.identity)
        except ToolError:
            if self.order_by:
                raise
        names, self.order_by = ordering.first_format_order(self.joins, self.scope)
        self.restyle(self.plan.selection.style)
        self.identity = (*self.identity[:-1], (names, len(self.plan.terms)))
        return cursors.unseal(cursor, self.identity)

    def fetch(self, position: Sequence[Any] | None, size: int) -> Rows:
        """Return the rows after a position, without those that the queryset drops in Python."""
        plan, joins = self.plan, self.joins
        kept: Rows = []
        for _ in range(ITERATED_ROWS * conf.MAX_ROWS // max(size, DEFAULT_LIMIT) + 1):
            conditions = [self.condition, *([plan.after(joins, position)] if position else [])]
            if not self.scope.source.may_drop_rows:
                return plan.fetch(joins, conditions, size)
            rows = plan.fetch(joins, conditions, max(size, DEFAULT_LIMIT))
            kept += plan.existing(joins, rows)
            if len(kept) >= size or len(rows) < max(size, DEFAULT_LIMIT):
                return kept[:size]
            position = plan.position(rows[-1])
        raise ToolError(f"Too many rows of {self.scope.name} must be tried. Narrow the filter.")

    def page(
        self, rows: Rows, size: int, wanted: int, as_table: bool, notes: list[str], space: int
    ) -> tuple[bytes, bool]:
        """Return as many of the first ``size`` rows as fit, and whether a value in them is cut."""
        selection, records = self.plan.selection, None
        size, width = min(size, len(rows)), selection.style.width
        while True:
            if records is None:
                reading = Reading(self.joins, width, can_shrink=size > pages.FEW_ROWS)
                try:
                    records = selection.build(reading, rows[:size], as_table)
                except PageTooLarge:
                    size = max(size // 4, pages.FEW_ROWS)
                    continue
            page: dict[str, Any] = {"columns": selection.names} if as_table else {}
            page |= {"rows": list(filter(None, records)), "next_cursor": None}
            remarks = [*notes, *reading.notes.values()]
            if size < len(rows):
                position = self.plan.position(rows[size - 1])
                page["next_cursor"] = cursors.seal(position, self.identity)
                if size < wanted:
                    remarks.append(f"Cut to {size} rows. Pass 'next_cursor' as 'cursor' to go on.")
            encoded = encode(page | {"note": " ".join(remarks)} if remarks else page)
            if (taken := pages.length(encoded)) <= space:
                return encoded, bool(reading.notes)
            if size > 1:
                frame = taken - pages.length(encode(page["rows"]))
                size = min(max(pages.leading(records, space - frame), 1), size - 1)
                records = None if reading.notes else records[:size]
            else:
                records, width = None, pages.narrower(width, taken, space)


def query(
    access: Access,
    scope: Scope,
    *,
    limit: Any = None,
    cursor: Any = None,
    format: Any = None,
    reserved: int = 0,
    **arguments: Any,
) -> bytes:
    """Return a page as JSON, which leaves ``reserved`` characters of a result free."""
    wanted = read_limit(limit, min(DEFAULT_LIMIT, conf.MAX_ROWS))
    size, as_table = min(wanted, conf.MAX_ROWS), pages.wants_table(format)
    width = pages.width_for(1) if size == 1 else min(pages.width_for(size), FIRST_WIDTH)
    listing = Listing(access, scope, Style(width), **arguments)
    position = listing.resume(cursor) if cursor else None
    notes = None
    while True:
        size = listing.plan.selection.most_rows(size)
        rows = listing.fetch(position, size + 1)
        if notes is None:
            notes = [] if cursor else doubts.check(access, scope, listing.nodes, is_empty=not rows)
        page, is_cut = listing.page(rows, size, wanted, as_table, notes, pages.room() - reserved)
        if not is_cut or (wider := pages.width_for(min(len(rows), size))) <= width:
            return page
        listing.restyle(Style(width := wider))


def every_row(
    access: Access, scope: Scope, *, limit: Any = None, **arguments: Any
) -> tuple[Sequence[str], Iterator[Sequence[Any]]]:
    """Return the columns, and all matching rows with whole values, of which few are in memory.

    Decimals, dates, times and durations are Python's; any other value is as in JSON.
    """
    listing = Listing(access, scope, Style(is_typed=True), **arguments)
    plan, joins = listing.plan, listing.joins
    statement = plan.statement(joins, [listing.condition], limit and read_limit(limit, 0))

    def build(rows: Rows) -> Iterator[Sequence[Any]]:
        reading = Reading(joins, can_shrink=len(rows) > 1)
        try:
            records = plan.selection.build(reading, rows, as_table=True)
        except PageTooLarge:
            yield from build(rows[: len(rows) // 2])
            yield from build(rows[len(rows) // 2 :])
            return
        for name in reading.notes:
            raise ToolError(f"Lists of {name!r} are too long for a cell. Export their own model.")
        yield from filter(None, records)

    def iterate() -> Iterator[Sequence[Any]]:
        for chunk in fetch_chunks(joins, statement, conf.EXPORT_TIMEOUT):
            for start in range(0, len(chunk), KEYS_AT_ONCE):
                yield from build(plan.existing(joins, chunk[start : start + KEYS_AT_ONCE]))

    return plan.selection.names, iterate()


def key_condition(columns: Sequence[Sql], keys: Sequence[Sequence[Any]], connection: Any) -> Sql:
    if len(keys) == 1:
        return has_key(columns, keys[0], connection)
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


def fetch_by_key(plan: Plan, joins: Joins, keys: Sequence[Sequence[Any]]) -> Rows:
    rows = plan.fetch(joins, [key_condition(plan.keys, keys, joins.connection)], len(keys))
    return plan.existing(joins, rows)


def build_records(plan: Plan, joins: Joins, rows: Rows) -> list[Any]:
    """Return records, each of which would fit in a result."""
    width, space = plan.selection.style.width, pages.width_for(1)
    while True:
        reading = Reading(joins, width)
        records = plan.selection.build(reading, rows)
        if reading.notes:
            note = {"_note": " ".join(reading.notes.values())}
            records = [record and as_dict(record) | note for record in records]
        taken = max(map(pages.length, map(encode, records)), default=0) if width else 0
        if taken <= space:
            return records
        width = pages.narrower(width, taken, space)


def read_record(access: Access, scope: Scope, key: Any) -> Any:
    """Return the record with a key that a caller gave."""
    plan = get_plan(access, scope, (), ("pk",), Style(pages.width_for(1)), by_key=True)
    joins = plan.start(access, scope)
    rows = fetch_by_key(plan, joins, [read_key(scope.model, key)])
    for record in filter(None, build_records(plan, joins, rows)):
        return record
    raise not_found(scope, key)


def read_records(
    access: Access,
    scope: Scope,
    keys: Sequence[Any],
    fields: Sequence[str] = (),
    *,
    is_whole: bool = False,
) -> dict[Any, Any]:
    """Return the visible records among those with these values of ``pk``, by that value.

    Long values are cut, unless ``is_whole``.
    """
    style = Style(0 if is_whole else pages.width_for(len(keys)))
    plan = get_plan(access, scope, fields, ("pk",), style, by_key=True)
    joins = plan.start(access, scope)
    rows = fetch_by_key(plan, joins, keys if len(plan.keys) > 1 else [(key,) for key in keys])
    pairs = zip(plan.keys_of(joins, rows), build_records(plan, joins, rows), strict=True)
    return {key: record for key, record in pairs if record}


def as_dict(record: Any) -> dict[str, Any]:
    result: dict[str, Any] = codec.decode(encode(record))
    return result


def count(access: Access, scope: Scope) -> int:
    joins = Joins.start(access, scope)
    return int(fetch(joins, compose("SELECT COUNT(*) FROM {}", joins.sql))[0][0])
