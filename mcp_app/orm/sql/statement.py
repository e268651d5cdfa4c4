"""What is gathered while one statement is rewritten, and the text that comes of it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from django.db.models import BigIntegerField

from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.kinds import is_unbounded
from mcp_app.orm.fragments import SLOT, Compiled
from mcp_app.orm.policy.members import Member
from mcp_app.orm.sql import growth
from mcp_app.orm.sql.decimals import Decimals
from mcp_app.orm.sql.names import SMALL, Column, Operand, Output, Relation
from mcp_app.orm.sql.parsing import refusal
from mcp_app.orm.sql.tables import Catalog, VisibleTable
from mcp_app.orm.sql.zones import Zone

MAX_TABLES = 60
MAX_TEXT = 300_000
MAX_WEIGHT = 1_000_000
USED_NAME = re.compile(r"(?<!AS )mcp_n[0-9]+")
# Each keeps the planner from mixing the conditions outside a subquery with those inside it.
FENCES = {
    "mysql": "LIMIT 18446744073709551615",
    "postgresql": "OFFSET 0",
    "sqlite": "LIMIT -1 OFFSET 0",
}


class Rewrite:
    def __init__(self, catalog: Catalog, parameters: Mapping[str, Any]):
        self.catalog = catalog
        self.parameters = parameters
        self.connection = catalog.connection
        self.vendor: str = self.connection.vendor
        self.zone = Zone(self.connection)
        self.decimals = Decimals(self.connection)
        self.numbers = count(1)
        self.names: dict[str, str] = {}  # The caller's name for each of ours.
        self.tables: list[Relation] = []
        self.notes: dict[str, None] = {}
        self.size = 0
        self.weights: dict[str, int] = {}  # Of each CTE and computed column; see ``weigh()``.
        self.needs_fences = False
        self.collects = False
        self.is_unlimited = False  # Whether its LIMIT may let more rows through than are wanted.

    def alias(self, name: str) -> str:
        """Return a name of ours, so that none of the caller's can stand in for a scope's table."""
        alias = f"mcp_n{next(self.numbers)}"
        self.names[alias] = name
        return alias

    def note(self, text: str) -> None:
        self.notes[text] = None

    def early(self, value: Operand) -> Operand:
        """Take note of a value that the planner may compute before a scope has dropped its row."""
        self.needs_fences |= not value.is_safe
        return value

    def sized(self, node: Any, value: Operand, size: int) -> Operand:
        self.size += size
        if size > growth.MAX_VALUE or self.size > growth.MAX_STATEMENT or value.sql[MAX_TEXT:]:
            raise refusal(node, growth.TOO_LARGE)
        return value if size == value.size else replace(value, size=size)

    def weigh(self, sql: str) -> int:
        """Return the length of SQL once a planner has put in what each of its names stands for."""
        weight = len(sql) + sum(self.weights.get(name, 0) for name in USED_NAME.findall(sql))
        if weight > MAX_WEIGHT:
            raise ToolError("The statement uses its own subqueries and columns too many times.")
        return weight

    def text(self, text: str) -> Operand:
        """Return a string literal that means the same whatever the server's rule for escapes."""
        if "\0" in text:
            raise ToolError("A string cannot hold a null character.")
        sql = "'{}'".format(text.replace("'", "''"))
        if "\\" in text and self.vendor == "postgresql":
            sql = "E" + sql.replace("\\", "\\\\")
        elif "\\" in text and self.vendor == "mysql":
            sql = f"_utf8mb4 X'{text.encode().hex()}'"
        return Operand(sql, "string", len(text), is_safe=True, literal=text)

    def add_column(self, relation: Relation, name: str, alias: str, like: Operand) -> Column:
        sql = f"{relation.alias}.{alias}"
        value = Operand(sql, like.kind, like.size, True, member=like.member, places=like.places)
        value.is_bigint = like.is_bigint
        # A table's datetimes are as stored, and a subquery's unless it had to shift them.
        if like.kind == "datetime" and self.zone.is_shifted and (like.stored or relation.table):
            value.sql, value.stored = self.zone.local(sql), sql
        value.stored = value.stored or self.decimals.units(value)
        column = value.column = Column(name, alias, relation, value)
        value.reads = value.amounts = frozenset([column])
        relation.columns.append(column)
        return column

    def derived(self, name: str, outputs: list[Output], keys: list[set[int]]) -> Relation:
        relation = Relation(name, self.alias(name))
        for output in outputs:
            column = self.add_column(relation, output.name, output.alias, output.value)
            column.repeated_by = output.repeated_by
        relation.keys = [{relation.columns[place] for place in key} for key in keys]
        return relation

    def stored(self, name: str, table: VisibleTable) -> tuple[str, Relation]:
        """Return what stands for a table until it is known which of its columns are read."""
        if len(self.tables) == MAX_TABLES:
            raise ToolError(f"The statement reads more than {MAX_TABLES} tables.")
        relation = Relation(name, self.alias(name), table)
        for title, member in table.members.items():
            reason = member.why_not("compare")
            like = Operand("") if reason else self.value_of(member)
            column = self.add_column(relation, title, self.alias(title), like)
            column.refusal = reason and f"{reason} query_records can show it."
            # What is computed can fail, and a collation can make a comparison fail.
            is_stored = member.field and not member.field.generated
            column.value.is_safe = bool(is_stored and not getattr(member.field, "db_collation", ""))
        by_name = {column.name: column for column in relation.columns}
        relation.keys = [
            {by_name[n] for n in key} for key in table.keys if by_name.keys() >= {*key}
        ]
        if table.scope.shows_key:  # A child model's own table knows its key by another name.
            for name in {*table.parent_links} - by_name.keys():
                (key,) = relation.keys[0]
                relation.columns.append(replace(key, name=name, in_star=False))
        self.tables.append(relation)
        return f"{SLOT}{len(self.tables) - 1}{SLOT} AS {relation.alias}", relation

    def value_of(self, member: Member) -> Operand:
        field, kind = member.output_field, member.kind
        size = getattr(field, "max_length", None) or SMALL
        return Operand(
            "",
            kind,
            growth.STORED if is_unbounded(field) or kind == "other" else size,
            member=member,
            is_bigint=isinstance(field, BigIntegerField),
            places=0 if kind == "integer" else getattr(field, "decimal_places", None),
        )

    def finish(self, sql: str) -> Compiled:
        """Put each scope in its table's place."""
        self.weigh(sql)
        tables = [self.rows_of(relation) for relation in self.tables]
        params: list[Any] = []

        def fill(slot: re.Match[str]) -> str:
            text, own = tables[int(slot[1])]
            params.extend(own)
            return text

        return re.sub(f"{SLOT}([0-9]+){SLOT}", fill, sql.replace("%", "%%")), params

    def rows_of(self, relation: Relation) -> Compiled:
        table, name = relation.table, self.connection.ops.quote_name
        assert table is not None
        used = {c.alias: c.value.member for c in relation.columns if c.is_used and c.value.member}
        text, params = table.select(self.connection, list(used.values()))
        self.zone.check_scope(table)
        columns = ", ".join(f"{name(member.column)} AS {alias}" for alias, member in used.items())
        text = f"(SELECT {columns or '1 AS mcp_one'} FROM {text} mcp_seen)"
        if self.needs_fences and not table.is_whole:
            where = " AND ".join(relation.conditions).replace("%", "%%") or "1 = 1"
            text = f"(SELECT * FROM {text} {relation.alias} WHERE {where} {FENCES[self.vendor]})"
        return text, params
