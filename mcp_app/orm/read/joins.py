"""The FROM clause of a statement, which grows as paths are followed."""

from typing import Any, NamedTuple, Self

from django.db import connections
from django.db.models import Model, TextField
from django.db.models.functions import Cast

from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.kinds import kind_of, value_field
from mcp_app.orm.fragments import (
    SLOT,
    Compiled,
    Sql,
    all_of,
    compile_expression,
    compose,
    join,
)
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path, Steps
from mcp_app.orm.policy.scopes import Scope

MAX_TABLES = 24


class JoinedTable(NamedTuple):
    """One use of a model's visible rows. They are filled in when the statement is run."""

    alias: str
    model: type[Model]
    is_plain: bool
    by_key: bool = False  # Its rows are reached by key, one by one, rather than scanned.
    is_gated: bool = True
    is_checked: bool = False  # Its rows are tried as instances afterwards.

    @property
    def sql(self) -> Sql:
        return Sql(f"{SLOT} {self.alias}", [self])

    def fill(self, access: Access, connection: Any) -> Compiled:
        scope = access.require(self.model) if self.is_gated else access.behind(self.model)
        return scope.source.as_table(connection, scope.annotations, self.by_key, self.is_checked)


class Restriction(NamedTuple):
    """What a relation adds to its join, such as a content type. It may depend on the request."""

    join_field: Any
    alias: str
    parent_alias: str

    def fill(self, access: Access, connection: Any) -> Compiled:
        if condition := self.join_field.get_extra_restriction(self.alias, self.parent_alias):
            sql = compile_expression(condition, connection)
            return f" AND ({sql.text})", sql.params
        return "", ()


class Joins:
    """The tables of a statement, by the relations that lead to them.

    A subquery's joins start at ``base``, and leave every other path to ``outer``.
    """

    def __init__(self, access: Access, connection: Any):
        self.access = access
        self.connection = connection
        self.outer: Joins | None = None
        self.base: Steps = ()
        self.prefix = "t"
        self.tables: dict[Steps, JoinedTable] = {}
        self.clauses: list[Sql] = []

    @classmethod
    def start(
        cls,
        access: Access,
        scope: Scope,
        connection: Any = None,
        *,
        by_key: bool = False,
        is_checked: bool = False,
    ) -> Self:
        joins = cls(access, connection or connections[scope.db])
        root = joins.tables[()] = JoinedTable(
            "t0", scope.model, scope.source.is_plain, by_key, True, is_checked
        )
        joins.clauses.append(root.sql)
        return joins

    @property
    def sql(self) -> Sql:
        return join(" ", self.clauses)

    @property
    def root(self) -> "Joins":
        return self.outer.root if self.outer else self

    def has(self, steps: Steps) -> bool:
        return steps in self.tables or bool(self.outer and self.outer.has(steps))

    def subquery(self, steps: Steps, keeps_childless: bool) -> tuple["Joins", Sql]:
        """Return joins over a to-many relation, and the condition that ties them to these."""
        inner = Joins(self.access, self.connection)
        inner.outer, inner.base, inner.prefix = self, steps, f"{self.prefix}s"
        source, link = inner.link(steps)
        if not keeps_childless:
            inner.clauses.append(source)
            return inner, link
        inner.clauses.append(compose("(SELECT 1) one LEFT JOIN {} ON {}", source, link))
        return inner, all_of([])

    def table(self, steps: Steps, kind: str = "LEFT") -> JoinedTable:
        if steps not in self.tables:
            if self.outer and steps[: len(self.base)] != self.base:
                return self.outer.table(steps)
            source, link = self.link(steps)
            self.clauses.append(compose(f"{kind} JOIN {{}} ON {{}}", source, link))
        return self.tables[steps]

    def link(self, steps: Steps) -> tuple[Sql, Sql]:
        """Add the table that ``steps`` end at. Return it, and how it meets its parent."""
        parent, member = self.table(steps[:-1]), steps[-1]
        if len(self.tables) >= MAX_TABLES:
            raise ToolError(f"This joins more than {MAX_TABLES} tables. Ask in several calls.")
        alias = f"{self.prefix}{len(self.tables)}"
        is_plain = self.access.require(member.target).source.is_plain
        table = self.tables[steps] = JoinedTable(alias, member.target, is_plain, by_key=True)
        first, last = member.field.path_infos[0], member.field.path_infos[-1]
        if not member.field.many_to_many:
            return table.sql, self.condition(parent, table, first.join_field)
        scope = self.access.behind(first.to_opts.model)
        through = JoinedTable(
            f"{alias}x", scope.model, scope.source.is_plain, by_key=True, is_gated=False
        )
        # In brackets, so that a link to a hidden row leaves no row of nulls to be counted.
        inner = self.condition(through, table, last.join_field)
        source = compose("({} INNER JOIN {} ON {})", through.sql, table.sql, inner)
        return source, self.condition(parent, through, first.join_field)

    def condition(self, left: JoinedTable, right: JoinedTable, join_field: Any) -> Sql:
        pairs = join_field.get_joining_fields()
        equal = [self.equal(self.of(left, a), self.of(right, b)) for a, b in pairs]
        if join_field.one_to_many and self.connection.vendor == "sqlite":
            # With no statistics, it may as well take the index of another condition, such as a
            # status, and read all of those rows again for each row on the left.
            equal = [compose("likelihood({}, 0.000001)", part) for part in equal]
        restriction = Sql(SLOT, [Restriction(join_field, right.alias, left.alias)])
        return compose("{}{}", all_of(equal), restriction)

    def equal(self, *columns: Sql) -> Sql:
        """A generic relation may keep any type of key as text."""
        key, text = sorted(columns, key=lambda column: kind_of(column.output_field) == "string")
        kind = kind_of(key.output_field)
        if kind != "string" and kind_of(text.output_field) == "string":
            if self.connection.vendor == "postgresql":
                key = compile_expression(Cast(key, TextField()), self.connection)
            elif kind == "uuid" and not self.connection.features.has_native_uuid_field:
                text = compose("REPLACE({}, '-', '')", text)
        return compose("{} = {}", key, text)

    def of(self, table: JoinedTable, field: Any) -> Sql:
        name = self.connection.ops.quote_name(field.column if table.is_plain else field.attname)
        return Sql(f"{table.alias}.{name}", (), value_field(field))

    def keys(self, steps: Steps) -> list[Sql]:
        table = self.table(steps)
        return [self.of(table, member.field) for member in key_members(table.model)]

    def column(self, path: Path) -> Sql:
        member = path.member
        if isinstance(member.expression, Sql):
            return member.expression
        table = self.table(path.steps)
        return self.access.require(table.model).column(table.alias, member, self.connection)

    def scope(self, steps: Steps) -> Scope:
        return self.access.require(self.table(steps).model)
