"""What rows are grouped by: a field, a period of one, or the first of several that is not null."""

import re
from typing import Any, NamedTuple

from django.db.models import DateField
from django.db.models.functions import Trunc

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.aggregate.arithmetic import Value
from mcp_app.orm.aggregate.expressions import USE_SQL
from mcp_app.orm.fields.adapters import is_custom
from mcp_app.orm.fields.kinds import kind_of
from mcp_app.orm.fragments import compile_expression, compose, join
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import json_keys, lookups, pages
from mcp_app.orm.read.joins import Joins

PERIODS = ("day", "week", "month", "quarter", "year")


class Group(NamedTuple):
    paths: list[Path]
    period: str
    is_whole: bool = True  # Whether more of a long text is needed than a result can show.

    def value(self, joins: Joins) -> Value:
        value = self.whole_value(joins)
        if self.is_whole or joins.connection.vendor != "sqlite" or not pages.can_cut(value.field):
            return value
        # SQLite would sort the texts themselves, in this process's memory.
        most = pages.width_for(1) + 1
        template = f"CASE WHEN LENGTH({{}}) > {most} THEN SUBSTR({{}}, 1, {most}) || SHA256({{}})"
        return value.through(template + " ELSE {} END", *[value.sql] * 3)

    def whole_value(self, joins: Joins) -> Value:
        first, *others = values = [value_of(joins, path, self.period) for path in self.paths]
        if not others:
            return first
        if len({stored_as(value) for value in values}) > 1:
            names = ", ".join(path.name for path in self.paths)
            raise ToolError(f"coalesce() takes fields of one type, and these differ: {names}.")
        return first.through("COALESCE({}, {})", join(", ", [value.sql for value in others]))


def value_of(joins: Joins, path: Path, period: str) -> Value:
    column, connection = joins.column(path), joins.connection
    if path.rest and path.member.has_keys and not period:
        text = json_keys.text_at(column, path.require("compare").rest, connection)
        return Value(text, "json", source=text)
    expression = lookups.transform(column, path, connection)
    kind = kind_of(expression.output_field)
    if period:
        path.require("group").require("order")
        if kind not in ("date", "datetime"):
            raise ToolError(f"{period}() takes a date, and {path.name!r} is none.")
        lookups.require_time_zones(kind, connection)
        expression = Trunc(expression, period, output_field=DateField())
        start = compile_expression(expression, connection)
        # MySQL's week keeps the time of day.
        start = compose("DATE({})", start) if connection.vendor == "mysql" else start
        return Value(start, "date", source=expression)
    if expression is not column:
        return Value(compile_expression(expression, connection), kind, source=expression)
    joins.scope(path.steps).refuse_fallback(path.require("group").member)
    return Value(column, kind, source=path.member.source)


def stored_as(value: Value) -> tuple[Any, ...]:
    """Return what two values must share for one converter to read both."""
    field = value.field
    is_own = is_custom(field) or value.kind in ("array", "other")
    return value.kind, is_own and type(field), getattr(field, "decimal_places", None)


def read_group(access: Access, scope: Scope, text: Any) -> Group:
    call = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text[:400]) if isinstance(text, str) else None
    function, inside = (call[1].lower(), call[2]) if call else ("", text)
    if function == "coalesce":
        return Group([read_path(access, scope, name) for name in inside.split(",")], "")
    if re.match(r"\s*case\s", str(text)[:400], re.IGNORECASE):
        function = "case"
    period = "day" if function == "date" else function
    if period and period not in PERIODS:
        raise ToolError(
            f"Group by a field, by {', '.join(PERIODS)} of one, or by coalesce() of several; "
            f"not {quote(text)}. {USE_SQL}"
        )
    return Group([read_path(access, scope, inside)], period)


def read_path(access: Access, scope: Scope, name: Any) -> Path:
    path = access.resolve(scope, name, lookups.is_suffix)
    if path.member.is_remote and len(key_members(path.member.target)) > 1:
        raise ToolError(f"{path.name!r} has a composite key. Group by its fields.")
    return path.to_column()
