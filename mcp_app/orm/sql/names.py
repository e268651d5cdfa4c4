"""What is known of an expression, and what the names in one SELECT stand for."""

from dataclasses import dataclass, field
from typing import Any

from mcp_app.exceptions import did_you_mean, quote
from mcp_app.orm.fields.adapters import is_recoded
from mcp_app.orm.policy.members import Member
from mcp_app.orm.sql.parsing import refusal
from mcp_app.orm.sql.tables import VisibleTable

SMALL = 40


@dataclass(slots=True)
class Operand:
    sql: str
    kind: str = ""  # As a field's, or "null"; empty if it is not known.
    size: int = SMALL  # The most characters that it can have; see ``growth``.
    is_safe: bool = False  # Whether it is sure not to fail, whatever the row.
    reads: frozenset["Column"] = frozenset()  # Outside of aggregates.
    amounts: frozenset["Column"] = frozenset()  # Those of them that are not only tested.
    is_bigint: bool = False  # PostgreSQL's sum of these is no integer.
    is_aggregate: bool = False
    column: "Column | None" = None  # If it is nothing but that.
    literal: str | None = None
    member: Member | None = None  # Whose values it holds, unchanged.
    places: int | None = None  # Of an exact number.
    # The same in the form that loses nothing: a datetime in the connection's time zone, or on
    # SQLite an exact number as a count of its last place.
    stored: str = ""

    @property
    def recoded_by(self) -> type | None:
        """The field class that has stored it in another form than it is shown."""
        field = self.member and self.member.output_field
        return type(field) if field and is_recoded(field) else None

    @property
    def key(self) -> str:
        """What to sort and group by, and to hand to an outer query."""
        return self.stored if self.stored and self.kind == "datetime" else self.sql


@dataclass(eq=False)
class Column:
    name: str
    alias: str
    relation: "Relation"
    value: Operand
    refusal: str = ""
    in_star: bool = True
    is_used: bool = False
    repeated_by: str = ""  # The table whose join, in a subquery, has repeated its rows.


@dataclass(eq=False)
class Relation:
    """One entry of a FROM clause."""

    name: str
    alias: str
    table: VisibleTable | None = None
    columns: list[Column] = field(default_factory=list)
    keys: list[set[Column]] = field(default_factory=list)
    # Conditions of the caller's that cannot fail, and so may be tried before the scope's.
    conditions: list[str] = field(default_factory=list)


@dataclass
class Output:
    name: str
    alias: str
    value: Operand
    repeated_by: str = ""
    # Its alias and its expression, as each branch of a set operation has written them.
    written: list[tuple[str, Any]] = field(default_factory=list)


@dataclass
class Query:
    sql: str
    outputs: list[Output]
    keys: list[set[int]] = field(default_factory=list)  # By place among the outputs.
    is_used: bool = False


@dataclass(eq=False)
class Frame:
    outer: "Frame | None" = None
    ctes: dict[str, Query] = field(default_factory=dict)
    relations: list[Relation] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)  # Those that need no table's name.
    aliases: dict[str, Operand] = field(default_factory=dict)
    windows: dict[str, str] = field(default_factory=dict)
    window_keys: list[Operand] = field(default_factory=list)
    outer_reads: set[Column] = field(default_factory=set)
    # Each column that the conditions equate to something, and what that reads.
    equalities: list[tuple[Column, frozenset[Column]]] = field(default_factory=list)
    links: list[tuple[Column, Column]] = field(default_factory=list)  # Joined keys.
    totals: list[tuple[str, Operand]] = field(default_factory=list)  # Each sum() and avg().

    def inner(self) -> "Frame":
        return Frame(self, self.ctes)

    def relation(self, name: str) -> Relation | None:
        return next((r for r in self.relations if r.name.lower() == name.lower()), None)

    def find(self, node: Any) -> Operand | None:
        """Return what a column's name stands for, here or in a query around this one."""
        columns = self.columns
        if node.table:
            named = [r for r in self.relations if r.name.lower() == node.table.lower()]
            columns = [column for relation in named for column in relation.columns]
        elif node.meta.get("is_alias"):
            columns = []
        if found := matching(columns, node.name):
            if len(found) > 1:
                options = " or ".join(f"{c.relation.name}.{c.name}" for c in found[:4])
                raise refusal(node, f"{quote(node.name)} is ambiguous. Write {options}.")
            return use(found[0], node)
        if not node.table and node.name.lower() in self.aliases:
            return self.aliases[node.name.lower()]
        value = self.outer.find(node) if self.outer else None
        self.outer_reads.update(value.reads if value else ())
        return value

    def unknown(self, node: Any) -> Exception:
        relations, frame = list(self.relations), self.outer
        while frame:
            relations, frame = relations + frame.relations, frame.outer
        if node.table:
            names = [relation.name for relation in relations]
            relations = [r for r in relations if r.name.lower() == node.table.lower()][:1]
            if not relations:
                mend = f"It has: {', '.join(filter(None, names)) or 'nothing'}."
                return refusal(node, f"FROM has no table {quote(node.table)} here. {mend}")
        names = [column.name for r in relations for column in r.columns if not column.refusal]
        names += [] if node.table else self.aliases
        listed = f" There are: {', '.join(dict.fromkeys(names[:60]))}." if names else ""
        owner = f" in {node.table}" if node.table else ""
        mend = did_you_mean(node.name, names) or listed
        return refusal(node, f"There is no column {quote(node.name)}{owner}.{mend}")


def matching(columns: list[Column], name: str) -> list[Column]:
    """Letter case matters only between two columns of one table."""
    found = [column for column in columns if column.name.lower() == name.lower()]
    is_one_table = len({column.relation for column in found}) == 1
    return (is_one_table and [column for column in found if column.name == name]) or found


def use(column: Column, node: Any) -> Operand:
    if column.refusal:
        raise refusal(node, column.refusal)
    (column.value.column or column).is_used = True
    return column.value


def made_of(sql: str, parts: list[Operand], kind: str = "", *, is_safe: bool = False) -> Operand:
    """Return a new value. With ``is_safe``, it can fail only if one of its parts can."""
    return Operand(
        sql,
        kind,
        is_safe=is_safe and all(part.is_safe for part in parts),
        reads=frozenset().union(*(part.reads for part in parts)),
        amounts=frozenset().union(*(part.amounts for part in parts if kind != "boolean")),
        is_bigint=any(part.is_bigint for part in parts),
        is_aggregate=any(part.is_aggregate for part in parts),
    )
