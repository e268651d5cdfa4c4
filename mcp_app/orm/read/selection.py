"""The chosen fields of rows: columns, properties, and one further query for each nested list."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from mcp_app.conf import conf
from mcp_app.orm.fields.output import Column, Converter, as_json
from mcp_app.orm.policy.members import Member, key_members, kind_of
from mcp_app.orm.policy.paths import Path, Steps
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import ordering
from mcp_app.orm.read.execution import Rows, fetch
from mcp_app.orm.read.fragments import Sql, compose, is_in, join
from mcp_app.orm.read.joins import Joins

NESTED_ROWS_PER_ROW = 10  # Times MAX_ROWS: how many rows one nested list adds to a whole page.


class PageTooLarge(Exception):
    """The nested lists need a page of fewer rows."""


@dataclass(slots=True)
class Reading:
    """What one request adds to a selection, which many requests share."""

    joins: Joins
    can_shrink: bool = False
    notes: list[str] = field(default_factory=list)


Output = Callable[[Reading, Sequence[Column]], Column]


@lru_cache(maxsize=1024)
def row_type(keys: tuple[str, ...]) -> Any:
    """Return a class that is encoded as an object, and is much cheaper to make than a dict."""
    names = {f"field_{index}": key for index, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(names), rename=names, gc=False)


class Selection:
    """Reads ``paths`` from the table that ``base`` leads to."""

    def __init__(self, joins: Joins, base: Steps, paths: Sequence[Path]):
        self.columns: list[Sql] = []
        self.is_sqlite = joins.connection.vendor == "sqlite"
        grouped: dict[str, tuple[Path, list[Path]]] = {}
        for path in paths:
            head, tail = split_at_many(path)
            grouped.setdefault(head.name, (head, []))[1].extend(tail)
        self.outputs = [self.output(joins, base, *group) for group in grouped.values()]
        self.row = row_type(tuple(grouped))

    def add(self, column: Sql, *, as_text: bool = False) -> int:
        """Select a column, once, and return its position. With ``as_text``, its text will do."""
        if self.is_sqlite and kind_of(column.output_field) in ("date", "datetime", "time"):
            column = compose("+{}", column)  # As stored: the driver's parsing is slow, and lossy.
        for index, other in enumerate(self.columns):
            if other.text == column.text or (as_text and other.text == f"{column.text}::text"):
                return index
        self.columns.append(column)
        return len(self.columns) - 1

    def output(self, joins: Joins, base: Steps, path: Path, nested: list[Path]) -> Output | int:
        """Return what makes a member's values; or the column's position, if they need nothing."""
        steps, member = base + path.steps, path.member
        if member.getter:
            model = joins.table(steps).model
            return computed(model, member, self.key_output(joins, steps, Converter.to_python))
        if member.is_many:
            keys = [self.add(column) for column in joins.keys(steps)]
            return Nested(joins, joins.access.require(joins.table(steps).model), path, nested, keys)
        if member.is_remote:
            return self.key_output(joins, (*steps, member), Converter.__call__)
        convert = Converter(member.source, joins.connection, is_quick=True)
        index = self.add(convert.select(joins.column(Path(steps, member)), joins.connection))
        if not convert.converters and not convert.finish:
            return index
        return lambda reading, columns: convert(columns[index], reading.joins.connection)

    def key_output(self, joins: Joins, steps: Steps, method: Callable[..., Column]) -> Output:
        members = key_members(joins.table(steps).model)
        parts = [
            (self.add(column), Converter(member.source, joins.connection))
            for column, member in zip(joins.keys(steps), members, strict=True)
        ]

        def output(reading: Reading, columns: Sequence[Column]) -> Column:
            values = [method(convert, columns[i], reading.joins.connection) for i, convert in parts]
            if len(values) == 1:
                return values[0]
            return [None if key[0] is None else key for key in zip(*values, strict=True)]

        return output

    def build(self, reading: Reading, rows: Rows) -> list[Any]:
        if not rows or not self.outputs:
            return [self.row() for _ in rows]
        columns = list(zip(*rows, strict=True))
        shown = [columns[o] if isinstance(o, int) else o(reading, columns) for o in self.outputs]
        return list(map(self.row, *shown))


def split_at_many(path: Path) -> tuple[Path, list[Path]]:
    """Split a path after its first to-many relation."""
    for index, step in enumerate(path.steps):
        if step.is_many:
            return Path(path.steps[:index], step), [Path(path.steps[index + 1 :], path.member)]
    return path, []


def computed(model: Any, member: Member, get_keys: Output) -> Output:
    getter: Any = member.getter

    def output(reading: Reading, columns: Sequence[Column]) -> Column:
        keys = get_keys(reading, columns)
        found = reading.joins.access.require(model).in_bulk(keys)
        return [as_json(getter(found[key])) if key in found else None for key in keys]

    return output


class Nested:
    """The related rows of a whole page, in one query: as objects, or else as their keys."""

    def __init__(self, outer: Joins, scope: Scope, path: Path, paths: list[Path], keys: list[int]):
        joins = Joins.start(outer.access, scope, outer.connection, by_key=True)
        base = (path.member,)
        target = outer.access.require(joins.table(base, "INNER").model)
        self.name, self.target_name, self.key_indexes = path.name, target.name, keys
        self.selection = selection = Selection(joins, base, paths)
        self.key_output = None if paths else selection.key_output(joins, base, Converter.__call__)
        self.parent_keys = joins.keys(())
        self.parent_indexes = [selection.add(column) for column in self.parent_keys]
        self.order = ordering.order_by(
            ordering.get_terms(joins, target, base, ()), joins.connection
        )
        self.head = compose("SELECT {} FROM {}", join(", ", selection.columns), joins.sql)

    def __call__(self, reading: Reading, columns: Sequence[Column]) -> Column:
        keys = list(zip(*[columns[index] for index in self.key_indexes], strict=True))
        lists: defaultdict[Any, list[Any]] = defaultdict(list)
        rows = self.fetch(reading, list(dict.fromkeys(keys)))
        if self.key_output is None or not rows:
            items: Column = self.selection.build(reading, rows)
        else:
            items = self.key_output(reading, list(zip(*rows, strict=True)))
        for row, item in zip(rows, items, strict=True):
            lists[tuple([row[index] for index in self.parent_indexes])].append(item)
        if any(len(items) > conf.MAX_ROWS for items in lists.values()):
            self.note_cut(reading)
        return [lists[key][: conf.MAX_ROWS] for key in keys]

    def fetch(self, reading: Reading, keys: list[Any]) -> Rows:
        budget = conf.MAX_ROWS * NESTED_ROWS_PER_ROW
        condition = is_in(self.parent_keys, keys, reading.joins.connection)
        template = f"{{}} WHERE {{}} ORDER BY {{}} LIMIT {budget + 1}"
        rows = fetch(reading.joins, compose(template, self.head, condition, self.order))
        if len(rows) > budget:
            if reading.can_shrink:
                raise PageTooLarge
            self.note_cut(reading)
        return rows[:budget]

    def note_cut(self, reading: Reading) -> None:
        note = f"Lists of {self.name!r} were cut. Query {self.target_name} for all of their rows."
        if note not in reading.notes:
            reading.notes.append(note)
