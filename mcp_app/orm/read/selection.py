"""The chosen fields of rows: from columns, from instances, and a query for each nested list."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from mcp_app.conf import conf
from mcp_app.orm.fields.kinds import is_unbounded, kind_of
from mcp_app.orm.fields.output import Column, Converter, encode
from mcp_app.orm.fragments import Sql, compose, is_in, join, named
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path, Steps
from mcp_app.orm.policy.sources import is_wide
from mcp_app.orm.read import json_keys, ordering, pages
from mcp_app.orm.read.execution import Rows, fetch, fetch_chunks
from mcp_app.orm.read.joins import Joins

NESTED_ROWS_PER_ROW = 10  # Times MAX_ROWS: how many rows one nested list adds to a whole page.


class PageTooLarge(Exception):
    """The nested lists, or the instances, need a page of fewer rows."""


class Style(NamedTuple):
    """How values are given."""

    width: int = 0  # The characters that one may have, or 0 for all.
    is_typed: bool = False  # As decimals and dates, and not as their JSON.


WHOLE = Style()


@dataclass(slots=True)
class Reading:
    """What one request adds to a selection, which many requests share."""

    joins: Joins
    width: int = 0  # At most the selection's own.
    can_shrink: bool = False
    notes: dict[str, str] = field(default_factory=dict)  # On what was cut, by name.
    loaded: dict[Any, Sequence[Column]] = field(default_factory=dict)

    def note_text(self, name: str) -> None:
        self.notes[name] = (
            f'Where {name!r} ends in "…[cut at N]", ask for that record alone with the field '
            f"'{name}[N:]' for the rest."
        )

    def note_list(self, name: str, size: int, target: str) -> None:
        self.notes.setdefault(
            name,
            f"Lists of {name!r} were cut, the first at {size}. Query {target} for all of their "
            f"rows, or ask for one record alone with '{name}[{size}:]' in the place of {name!r}.",
        )


Output = Callable[[Reading, Sequence[Column]], Column]


@lru_cache(maxsize=1024)
def row_type(keys: tuple[str, ...]) -> Any:
    """Return a class that is encoded as an object, and is much cheaper to make than a dict."""
    names = {f"field_{index}": key for index, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(names), rename=names, gc=False)


class Selection:
    """Reads ``paths`` from the table that ``base`` leads to.

    ``starts`` says, by name, where a text or a list begins; ``prefix`` is part of those names.
    """

    def __init__(
        self,
        joins: Joins,
        base: Steps,
        paths: Sequence[Path],
        style: Style,
        starts: Mapping[str, int],
        prefix: str = "",
    ):
        self.base, self.style, self.starts, self.prefix = base, style, starts, prefix
        self.columns: list[Sql] = []
        self.long_columns: list[int] = []
        self.long_tables = 0  # Whose instances are read.
        self.is_sqlite = joins.connection.vendor == "sqlite"
        self.instances: dict[Steps, Instances] = {}
        grouped: dict[str, tuple[Path, list[Path]]] = {}
        for path in paths:
            head, tail = split_at_many(path)
            grouped.setdefault(head.label, (head, []))[1].extend(tail)
        self.names = tuple(grouped)
        self.outputs = [self.output(joins, base, *group) for group in grouped.values()]
        self.row = row_type(self.names)

    def most_rows(self, wanted: int) -> int:
        """Return how many rows can be fetched at once, even if every value is long."""
        size = (len(self.long_columns) + self.long_tables) * self.style.width
        return min(wanted, max(pages.most_fetched() // size, pages.FEW_ROWS)) if size else wanted

    def weight(self, row: Sequence[Any]) -> int:
        """Return the characters that a fetched row's long values take, or may come to."""
        texts = sum(len(row[index] or "") for index in self.long_columns)
        return texts + self.long_tables * min(self.style.width, pages.most_fetched() // 100)

    def add(self, column: Sql, *, as_text: bool = False) -> int:
        """Select a column, once, and return its position. With ``as_text``, its text will do."""
        if self.is_sqlite and kind_of(column.output_field) in ("date", "datetime", "time"):
            column = compose("+{}", column)  # As stored: the driver's parsing is slow, and lossy.
        texts = [column.text, f"{column.text}::text"] if as_text else [column.text]
        for index, other in enumerate(self.columns):
            if other.text in texts and list(other.params) == list(column.params):
                return index
        self.columns.append(column)
        return len(self.columns) - 1

    def output(self, joins: Joins, base: Steps, path: Path, nested: list[Path]) -> Output | int:
        """Return what makes a member's values; or the column's position, if they need nothing."""
        steps, member, name = base + path.steps, path.member, self.prefix + path.label
        if member.is_many:
            return Nested(self, joins, path._replace(steps=steps), nested, name)
        if member.is_remote:
            return self.key_output(joins, (*steps, member), is_shown=True)
        if not path.rest and self.needs_instance(joins, path._replace(steps=steps), name):
            if steps not in self.instances:
                keys = self.key_output(joins, steps)
                self.long_tables += is_wide(joins.table(steps).model._meta)
                self.instances[steps] = Instances(joins.table(steps).model, keys, self.style)
            return self.instances[steps].add(member, name, self.starts.get(name, 0))
        column, source = joins.column(Path(steps, member)), member.source
        if path.rest:
            path.require("compare")
            column = source = json_keys.text_at(column, path.rest, joins.connection)
        convert = Converter(source, joins.connection, is_quick=True, is_typed=self.style.is_typed)
        if self.style.width and pages.can_cut(column.output_field):
            return self.long_output(column, convert, name, joins.connection)
        index = self.add(convert.select(column, joins.connection))
        if not convert.converters and not convert.finish:
            return index
        return lambda reading, columns: convert(columns[index], reading.joins.connection)

    def needs_instance(self, joins: Joins, path: Path, name: str) -> bool:
        """The column will do only where Django's own code is all that would make the value."""
        member, scope = path.member, joins.scope(path.steps)
        if member.getter or (member.mask and not scope.source.has_stock_rows):
            return bool(member.getter)
        if not (member.mask or (scope.source.has_stock_rows and member.is_stock(scope.model))):
            return True
        is_long = is_unbounded(member.output_field) or name in self.starts
        return bool(self.style.width and is_long and not pages.can_cut(member.output_field))

    def long_output(self, column: Sql, convert: Converter, name: str, connection: Any) -> Output:
        start = self.starts.get(name, 0)
        index = self.add(pages.beginning(column, self.style.width, connection, start))
        self.long_columns.append(index)

        def output(reading: Reading, columns: Sequence[Column]) -> Column:
            whole = partial(convert, connection=reading.joins.connection)
            values, is_cut = pages.shorten_column(columns[index], whole, reading.width, start)
            if is_cut:
                reading.note_text(name)
            return values

        return output

    def key_output(self, joins: Joins, steps: Steps, is_shown: bool = False) -> Output:
        """Return what makes the values of ``pk``, or with ``is_shown`` their JSON."""
        members = key_members(joins.table(steps).model)
        parts = [
            (self.add(column), Converter(member.source, joins.connection))
            for column, member in zip(joins.keys(steps), members, strict=True)
        ]
        method = Converter.__call__ if is_shown else Converter.to_python

        def output(reading: Reading, columns: Sequence[Column]) -> Column:
            values = [method(convert, columns[i], reading.joins.connection) for i, convert in parts]
            if len(values) == 1:
                return values[0]
            return [None if key[0] is None else key for key in zip(*values, strict=True)]

        return output

    def build(self, reading: Reading, rows: Rows, as_table: bool = False) -> list[Any]:
        """Return a record for each row; None if it had gone when its instance was asked for."""
        if not rows or not self.outputs:
            return [() if as_table else self.row() for _ in rows]
        columns = list(zip(*rows, strict=True))
        shown = [columns[o] if isinstance(o, int) else o(reading, columns) for o in self.outputs]
        records = zip(*shown, strict=True) if as_table else map(self.row, *shown)
        if own := self.instances.get(self.base):
            pairs = zip(records, reading.loaded[own][-1], strict=True)
            return [record if is_there else None for record, is_there in pairs]
        return list(records)


def split_at_many(path: Path) -> tuple[Path, list[Path]]:
    """Split a path after its first to-many relation."""
    for index, step in enumerate(path.steps):
        if step.is_many:
            return Path(path.steps[:index], step), [path._replace(steps=path.steps[index + 1 :])]
    return path, []


class Instances:
    """The values that are read from one table's instances, as the project's queryset makes them."""

    def __init__(self, model: Any, get_keys: Output, style: Style):
        self.model, self.get_keys, self.style = model, get_keys, style
        self.members: list[tuple[Any, str, int]] = []

    def add(self, member: Any, name: str, start: int) -> Output:
        index = len(self.members)
        self.members.append((member, name, start))

        def output(reading: Reading, columns: Sequence[Column]) -> Column:
            if self not in reading.loaded:
                reading.loaded[self] = self.read(reading, self.get_keys(reading, columns))
            return reading.loaded[self][index]

        return output

    def read(self, reading: Reading, keys: Column) -> Sequence[Column]:
        """Return a column for each member, and one that tells which rows were found."""
        scope = reading.joins.access.require(self.model)
        # A key's own class or descriptor may make the instance's differ from the column's.
        stored = self.model._meta.pk.get_prep_value
        found: dict[Any, list[Any]] = {}
        size = 0
        for instance in scope.source.load(keys):
            values = found[stored(instance.pk)] = []
            for member, name, start in self.members:
                value = scope.show(instance, member, self.style.is_typed)
                if reading.width:
                    value, is_cut = pages.cut(value, reading.width, start)
                    size += len(value) if type(value) is str else 0
                    if is_cut:
                        reading.note_text(name)
                values.append(value)
            if reading.can_shrink and size > pages.SURPLUS * pages.room():
                raise PageTooLarge
        absent, keys = [None] * len(self.members), [k if k is None else stored(k) for k in keys]
        columns = zip(*[found.get(key, absent) for key in keys], strict=True)
        return [*columns, [key in found for key in keys]]


class Nested:
    """The related rows of a whole page, in one query: as objects, or else as their keys."""

    def __init__(self, parent: Selection, outer: Joins, path: Path, paths: list[Path], name: str):
        self.key_indexes = [parent.add(column) for column in outer.keys(path.steps)]
        joins = Joins.start(
            outer.access, outer.scope(path.steps), outer.connection, by_key=True, is_checked=True
        )
        base = (path.member,)
        target = outer.access.require(joins.table(base, "INNER").model)
        self.name, self.target_name, self.start = name, target.name, parent.starts.get(name, 0)
        selection = Selection(joins, base, paths, parent.style, parent.starts, f"{name}__")
        self.selection = selection
        self.key_output = None if paths else selection.key_output(joins, base, is_shown=True)
        self.parent_keys = joins.keys(())
        self.parent_indexes = [selection.add(column) for column in self.parent_keys]
        terms = ordering.get_terms(joins, target, base, ())
        self.order = ordering.order_by(terms, joins.connection)
        self.select, self.tables = join(", ", named("c", selection.columns)), joins.sql

    def __call__(self, reading: Reading, columns: Sequence[Column]) -> Column:
        keys = list(zip(*[columns[index] for index in self.key_indexes], strict=True))
        rows, most = self.fetch(reading, list(dict.fromkeys(keys)))
        if self.key_output is None or not rows:
            items: Column = self.selection.build(reading, rows)
        else:
            items = self.key_output(reading, list(zip(*rows, strict=True)))
        lists: defaultdict[Any, list[Any]] = defaultdict(list)
        for row, item in zip(rows, items, strict=True):
            if item is not None:
                lists[tuple([row[index] for index in self.parent_indexes])].append(item)
        return [self.fit(reading, lists[key], most) for key in keys]

    def fit(self, reading: Reading, items: list[Any], most: int) -> list[Any]:
        if reading.width and items[1:] and len(encode(items)) > reading.width:
            most = min(most, max(pages.leading(items[:most], reading.width), 1))
        if len(items) <= most:
            return items
        reading.note_list(self.name, self.start + most, self.target_name)
        return items[:most]

    def fetch(self, reading: Reading, keys: list[Any]) -> tuple[Rows, int]:
        """Return the related rows, and how many of each list may be shown."""
        budget = self.selection.most_rows(conf.MAX_ROWS * NESTED_ROWS_PER_ROW)
        condition = is_in(self.parent_keys, keys, reading.joins.connection)
        source = compose("FROM {} WHERE {}", self.tables, condition)
        if not self.start:
            template = f"SELECT {{}} {{}} ORDER BY {{}} LIMIT {budget + 1}"
            rows = fetch(reading.joins, compose(template, self.select, source, self.order))
            if len(rows) <= budget:
                return rows, conf.MAX_ROWS
            if reading.can_shrink:
                raise PageTooLarge
        # Slower, but it leaves each list its share.
        most = min(max(conf.MAX_ROWS * NESTED_ROWS_PER_ROW // len(keys), 1), conf.MAX_ROWS)
        template = (
            "SELECT * FROM (SELECT {}, ROW_NUMBER() OVER (PARTITION BY {} ORDER BY {}) AS place {})"
            f" lists WHERE place > {self.start} AND place <= {self.start + most + 1}"
            " ORDER BY place"
        )
        statement = compose(template, self.select, join(", ", self.parent_keys), self.order, source)
        rows, size = [], 0
        for row in chain.from_iterable(fetch_chunks(reading.joins, statement)):
            size += self.selection.weight(row)
            # A list is known to be cut only if one more of its rows has been read than is shown.
            if size > pages.most_fetched() and (shown := row[-1] - self.start - 2) > 0:
                return rows, shown
            rows.append(row)
        return rows, most
