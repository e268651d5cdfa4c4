"""Grouped metrics, as one statement. See ``measures`` for why it may have several parts."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError
from mcp_app.orm.aggregate import expressions, functions
from mcp_app.orm.aggregate.arithmetic import EVERY_ROW, Arithmetic, Value
from mcp_app.orm.aggregate.expressions import Apply, Name, Node
from mcp_app.orm.aggregate.groups import Group, read_group
from mcp_app.orm.aggregate.measures import Grain, Measure, measure
from mcp_app.orm.aggregate.metrics import parse_metrics, read_metrics
from mcp_app.orm.fields.kinds import is_unbounded
from mcp_app.orm.fields.output import Column, encode
from mcp_app.orm.fragments import Sql, all_of, compose, join, named
from mcp_app.orm.policy.access import Access, unknown_field
from mcp_app.orm.policy.members import Member
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import doubts, filters, json_keys, lookups, ordering, pages, units
from mcp_app.orm.read.execution import Rows, fetch, fetch_chunks
from mcp_app.orm.read.joins import Joins
from mcp_app.orm.read.queries import read_limit

MAX_GROUPS = 10
GO_ON = "To go on, add a 'having' condition for values beyond the last row's; or narrow the filter."


class Aggregation:
    def __init__(
        self, access: Access, scope: Scope, nodes: list[filters.Node], groups: Sequence[Group]
    ):
        self.access, self.scope, self.nodes, self.groups = access, scope, nodes, groups
        self.joins = Joins.start(access, scope)
        self.math = Arithmetic(self.joins.connection)

    def evaluate(self, node: Node, leaf: Callable[[Any], Value]) -> Value:
        if isinstance(node, Decimal):
            return self.math.literal(node)
        if isinstance(node, Name) or expressions.is_aggregate(node):
            return leaf(node)
        if node.function == "round":
            places: Any = node.arguments[1] if node.arguments[1:] else 0
            return self.math.round(self.evaluate(node.arguments[0], leaf), int(places))
        return self.math.apply(node.function, [self.evaluate(a, leaf) for a in node.arguments])

    def argument(self, joins: Joins, item: Measure) -> Value:
        """Return what the aggregate is taken of."""
        paths, steps = item.paths, item.grain.steps
        if item.counts_rows:
            return Value(joins.keys(steps)[0] if steps else EVERY_ROW, "number")
        is_counted = item.function.startswith("count") and isinstance(item.call.arguments[0], Name)
        value = self.evaluate(
            item.call.arguments[0], lambda name: self.column(joins, paths[name.text], is_counted)
        )
        if steps and expressions.has_default(item.call):
            # Where there is no related row, the join leaves one of nulls, which must stay null.
            template = "CASE WHEN {} IS NOT NULL THEN {} END"
            return value._replace(sql=compose(template, joins.keys(steps)[0], value.sql))
        return value

    def column(self, joins: Joins, path: Path, is_counted: bool) -> Value:
        column, connection = joins.column(path), joins.connection
        if not path.rest:
            return self.math.column(column, path.member)
        if is_counted:
            return Value(json_keys.text_at(column, path.rest, connection), "json")
        self.require_numbers(path)
        return Value(json_keys.number_at(column, path.rest, connection), "number", is_exact=False)

    def require_numbers(self, path: Path) -> None:
        """Anything else at a JSON key, such as "12.50", would be left out of a total unseen."""
        joins = Joins.start(self.access, self.scope, self.joins.connection)
        at = (joins.column(path), path.rest, joins.connection)
        is_other = compose(
            "{} IS NOT NULL AND {} IS NULL", json_keys.text_at(*at), json_keys.number_at(*at)
        )
        condition = all_of([filters.where(joins, self.nodes), is_other])
        if fetch(joins, compose("SELECT 1 FROM {} WHERE {} LIMIT 1", joins.sql, condition)):
            raise ToolError(
                f"{path.label!r} holds text or other values that are no numbers. "
                "Filter those rows out, or cast it in query_sql."
            )

    def require_one_unit(self, measures: Sequence[Measure]) -> None:
        grouped = [group.paths for group in self.groups]
        apart = [paths[0].name for paths in grouped if not paths[1:]]
        measured = [list(m.paths.values()) for m in measures if m.function != "count"]
        for amounts in [*grouped, *measured]:
            mend = ", or add that to 'group_by'"
            units.require_one(self.access, self.scope, self.nodes, amounts, apart, mend)

    def part(self, grain: Grain, measures: Sequence[Measure]) -> tuple[list[Value], Sql]:
        """Return the groups and aggregates of one grain, and all that follows them in a SELECT."""
        joins = Joins.start(self.access, self.scope, self.joins.connection)
        values = [group.value(joins) for group in self.groups]
        values += [self.argument(joins, item) for item in measures]
        keys = [key for steps in grain.distinct_by for key in joins.keys(steps)]
        condition = filters.where(joins, self.nodes)
        rows = compose("FROM {}", joins.sql)
        if self.nodes:  # Even "1 = 1" would keep SQLite from its quick count.
            rows = compose("{} WHERE {}", rows, condition)
        # SQLite's sorter would hold the columns that a group is computed from, however long.
        is_long = self.math.is_sqlite and any(
            pages.can_cut(v.field) for v in values[: len(self.groups)]
        )
        if keys or is_long:
            columns = join(", ", named("d", [*(value.sql for value in values), *keys]))
            inner = "SELECT DISTINCT {} {}" if keys else "SELECT {} {} LIMIT -1"
            rows = compose(f"FROM ({inner}) once", columns, rows)
            values = [value._replace(sql=Sql(f"d{i}")) for i, value in enumerate(values)]
        for index, item in enumerate(measures, start=len(self.groups)):
            values[index] = functions.apply(item.function, self.math, values[index])
        return values, self.grouped(rows)

    def grouped(self, rows: Sql) -> Sql:
        positions = ", ".join(str(index + 1) for index in range(len(self.groups)))
        return compose(f"{{}} GROUP BY {positions}", rows) if positions else rows

    def table(self, measures: Sequence[Measure]) -> tuple[list[Value], Sql]:
        """Return a table with a row for each group, and a column for each group and aggregate."""
        size = len(self.groups)
        values: dict[int, Value] = {}
        parts = []
        for grain in dict.fromkeys(item.grain for item in measures):
            own = {size + i: item for i, item in enumerate(measures) if item.grain == grain}
            found, rows = self.part(grain, list(own.values()))
            parts.append((dict(zip([*range(size), *own], found, strict=True)), rows))
            values |= parts[-1][0]
        indexes = sorted(values)
        selects = []
        for found_here, rows in parts:
            columns = [
                found_here[i].sql if i in found_here else self.null(values[i]) for i in indexes
            ]
            selects.append(compose("SELECT {} {}", join(", ", named("c", columns)), rows))
        table = join(" UNION ALL ", selects)
        if len(parts) > 1:
            merged = [f"c{i}" for i in range(size)] + [
                f"COALESCE(MAX(c{i}), 0)" if item.function.startswith("count") else f"MAX(c{i})"
                for i, item in enumerate(measures, start=size)
            ]
            select = join(", ", named("c", map(Sql, merged)))
            table = self.grouped(compose("SELECT {} FROM ({}) parts", select, table))
        return [values[i]._replace(sql=Sql(f"grouped.c{i}")) for i in indexes], table

    def null(self, value: Value) -> Sql:
        connection = self.joins.connection
        if connection.vendor != "postgresql":
            return Sql("NULL")
        return Sql(f"NULL::{value.field.cast_db_type(connection)}")  # It would guess text.

    def outputs(self, trees: Sequence[Node]) -> tuple[list[Value], Sql]:
        nodes = [node for tree in trees for node in expressions.walk(tree)]
        # By their text, since as numbers 1 and 1.0 are equal.
        calls = {repr(n): n for n in nodes if isinstance(n, Apply) and expressions.is_aggregate(n)}
        paths = [path for group in self.groups for path in group.paths]
        measures = [measure(self.access, self.scope, call, paths) for call in calls.values()]
        self.require_one_unit(measures)
        values, table = self.table(measures)
        results = dict(zip(calls, values[len(self.groups) :], strict=True))
        metrics = [self.evaluate(tree, lambda call: results[repr(call)]) for tree in trees]
        return values[: len(self.groups)] + metrics, table


def find_output(outputs: Mapping[str, Sql], text: str) -> Path:
    """Resolve a name in ``having`` or ``order_by``, which may end in a lookup."""
    spellings = {re.sub(r"\s", "", name).casefold(): name for name in outputs}
    stem, _, lookup = text.rpartition("__")
    for name, rest in ((text, ()), (stem, (lookup,))):
        name = name if name in outputs else spellings.get(re.sub(r"\s", "", name).casefold(), "")
        if name in outputs and (not rest or lookups.is_suffix(lookup)):
            return Path((), Member(name, expression=outputs[name]), rest)
    raise unknown_field("The result", stem if lookups.is_suffix(lookup) else text, outputs)


def order_term(outputs: Mapping[str, Sql], text: Any) -> ordering.Term:
    name, is_descending = ordering.read_direction(text)
    path = find_output(outputs, name)
    if path.rest:
        raise unknown_field("The result", name, outputs)
    return ordering.Term(path.require("order").member.expression, is_descending, True)


class GroupQuery:
    """The groups that a caller asked for, in order."""

    def __init__(
        self,
        access: Access,
        scope: Scope,
        *,
        filter: Any = None,
        group_by: Sequence[Any] = (),
        metrics: Any = None,
        having: Any = None,
        order_by: Sequence[Any] = (),
        is_whole: bool = False,
    ):
        metrics = read_metrics(metrics, group_by)
        if max(len(group_by), len(order_by)) > MAX_GROUPS:
            raise ToolError(f"'group_by' and 'order_by' can each hold {MAX_GROUPS} names.")
        groups = {str(text): read_group(access, scope, text) for text in group_by}
        for name, group in groups.items():
            groups[name] = group._replace(
                is_whole=is_whole or name.casefold() in str(having).casefold()
            )
        self.nodes = filters.parse_filter(access, scope, filter) if filter else []
        units.check_filter(access, scope, self.nodes)
        aggregation = Aggregation(access, scope, self.nodes, list(groups.values()))
        self.values, self.table = aggregation.outputs(parse_metrics(access, scope, metrics))
        self.joins, self.math = aggregation.joins, aggregation.math
        self.names = [*groups, *metrics]
        outputs = dict(zip(self.names, map(self.math.comparable, self.values), strict=True))
        spelled = {text: outputs[name] for name, text in metrics.items()} | outputs
        self.having = filters.FilterParser(lambda key: find_output(spelled, key)).parse(
            having or {}
        )
        self.terms = [order_term(spelled, text) for text in order_by]
        self.terms += [ordering.Term(outputs[name], False, True) for name in groups]
        self.is_grouped = bool(groups)

    def statement(self, columns: Sequence[Sql], limit: int | None) -> Sql:
        condition = filters.where(self.joins, self.having)
        template = "SELECT {} FROM ({}) grouped WHERE {}"
        statement = compose(template, join(", ", columns), self.table, condition)
        if not self.is_grouped:
            return statement
        order = ordering.order_by(self.terms, self.joins.connection)
        return compose("{} ORDER BY {}" + (f" LIMIT {limit}" if limit else ""), statement, order)

    def convert(self, rows: Rows, width: int = 0) -> list[Sequence[Any]]:
        """Return JSON values of at most ``width`` characters; without that, Python's, whole."""
        shown: list[Column] = []
        for value, column in zip(self.values, zip(*rows, strict=True), strict=False):
            convert = partial(self.math.convert, value, not width)
            is_long = width and pages.can_cut(value.field)
            shown.append(
                pages.shorten_column(column, convert, width)[0] if is_long else convert(column)
            )
        return list(zip(*shown, strict=True))

    def fetch(self, limit: int, width: int) -> Rows:
        """Return the first groups. With ``having``, each ends in the number of all that pass."""
        columns = [
            pages.beginning(v.sql, width, self.joins.connection)
            if pages.can_cut(v.field)
            else v.sql
            for v in self.values
        ]
        statement = self.statement(
            [*columns, *[Sql("COUNT(*) OVER ()")][: len(self.having)]], limit
        )
        fields = [value.field for value in self.values if is_unbounded(value.field)]
        if all(map(pages.can_cut, fields)) and len(fields) * width * limit <= pages.most_fetched():
            return fetch(self.joins, statement)
        rows: Rows = []
        long_rows = 0
        for chunk in fetch_chunks(self.joins, statement):
            rows += chunk
            long_rows += sum(len(repr(row)) > width for row in chunk)
            if long_rows > pages.SURPLUS * pages.FEW_ROWS:  # More than a result can hold.
                break
        return rows


def aggregate(
    access: Access, scope: Scope, *, limit: Any = None, format: Any = None, **arguments: Any
) -> bytes:
    as_table, report = pages.wants_table(format), GroupQuery(access, scope, **arguments)
    wanted = min(read_limit(limit, conf.MAX_ROWS + 1), conf.MAX_ROWS + 1)
    width = pages.width_for(wanted if report.is_grouped else 1)
    found = report.fetch(wanted, width)
    rows = report.convert(found[: conf.MAX_ROWS], width)
    is_empty = not any(value for row in rows for value in row)
    notes = doubts.check(access, scope, report.nodes, is_empty)
    reserved = sum(map(len, [*notes, GO_ON])) + 100
    result, cuts = pages.fit_table(report.names, rows, as_table=as_table, reserved=reserved)
    if report.is_grouped and report.having and found:
        result["groups"] = found[0][-1]
    notes = [*(note for note in cuts if note == pages.CUT_VALUES), *notes]
    if (size := len(result["rows"])) < len(found):
        notes.insert(0, f"Cut to {size} groups. {GO_ON}")
    return encode(result | {"note": " ".join(notes)} if notes else result)


def every_group(
    access: Access, scope: Scope, *, limit: Any = None, **arguments: Any
) -> tuple[Sequence[str], Iterator[Sequence[Any]]]:
    """Return the columns and all of the groups, as ``queries.every_row()`` does for records."""
    report = GroupQuery(access, scope, is_whole=True, **arguments)
    statement = report.statement([v.sql for v in report.values], limit and read_limit(limit, 0))
    chunks = fetch_chunks(report.joins, statement, conf.EXPORT_TIMEOUT)
    return report.names, (row for chunk in chunks for row in report.convert(chunk))
