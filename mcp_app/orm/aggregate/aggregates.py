"""Grouped metrics, as one statement. See ``measures`` for why it may have several parts."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError, quote
from mcp_app.inputs import codec
from mcp_app.orm.aggregate import expressions
from mcp_app.orm.aggregate.arithmetic import EVERY_ROW, Arithmetic, Value
from mcp_app.orm.aggregate.expressions import Apply, Name, Node
from mcp_app.orm.aggregate.groups import Group, read_group
from mcp_app.orm.aggregate.measures import Grain, Measure, measure
from mcp_app.orm.policy.access import Access, unknown_field
from mcp_app.orm.policy.members import Member
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters, lookups, ordering, spelling
from mcp_app.orm.read.execution import fetch
from mcp_app.orm.read.fragments import Sql, compose, join, named
from mcp_app.orm.read.joins import Joins
from mcp_app.orm.read.queries import fewer, read_limit

MAX_GROUPS = 10
MAX_METRICS = 20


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
        value = self.evaluate(
            item.call.arguments[0],
            lambda name: self.math.column(joins.column(paths[name.text]), paths[name.text].member),
        )
        if steps and expressions.has_default(item.call):
            # Where there is no related row, the join leaves one of nulls, which must stay null.
            template = "CASE WHEN {} IS NOT NULL THEN {} END"
            return replace(value, sql=compose(template, joins.keys(steps)[0], value.sql))
        return value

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
        if keys:
            columns = join(", ", named("d", [*(value.sql for value in values), *keys]))
            rows = compose("FROM (SELECT DISTINCT {} {}) once", columns, rows)
            values = [replace(value, sql=Sql(f"d{i}")) for i, value in enumerate(values)]
        for index, item in enumerate(measures, start=len(self.groups)):
            is_distinct = item.call.modifier == "distinct" and not item.counts_rows
            values[index] = self.math.aggregate(item.call.function, values[index], is_distinct)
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
                f"COALESCE(MAX(c{i}), 0)" if item.call.function == "count" else f"MAX(c{i})"
                for i, item in enumerate(measures, start=size)
            ]
            select = join(", ", named("c", map(Sql, merged)))
            table = self.grouped(compose("SELECT {} FROM ({}) parts", select, table))
        return [replace(values[i], sql=Sql(f"grouped.c{i}")) for i in indexes], table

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


def aggregate(
    access: Access,
    scope: Scope,
    *,
    filter: Any = None,
    group_by: Sequence[Any] = (),
    metrics: Any = None,
    having: Any = None,
    order_by: Sequence[Any] = (),
    limit: Any = None,
) -> bytes:
    metrics = read_metrics(metrics, group_by)
    if max(len(group_by), len(order_by)) > MAX_GROUPS:
        raise ToolError(f"'group_by' and 'order_by' can each hold {MAX_GROUPS} names.")
    groups = {str(text): read_group(access, scope, text) for text in group_by}
    nodes = filters.parse_filter(access, scope, filter) if filter else []
    aggregation = Aggregation(access, scope, nodes, list(groups.values()))
    values, table = aggregation.outputs([expressions.parse(text) for text in metrics.values()])
    joins, math = aggregation.joins, aggregation.math
    outputs = dict(zip([*groups, *metrics], map(math.comparable, values), strict=True))
    spelled = {text: outputs[name] for name, text in metrics.items()} | outputs
    conditions = filters.Parser(lambda key: find_output(spelled, key)).parse(having or {})
    terms = [order_term(spelled, text) for text in order_by]
    terms += [ordering.Term(outputs[name], False, True) for name in groups]
    wanted = read_limit(limit, conf.MAX_ROWS + 1)
    counter = [Sql("COUNT(*) OVER ()")] if groups and conditions else []
    statement = compose(
        "SELECT {} FROM ({}) grouped WHERE {}",
        join(", ", [value.sql for value in values] + counter),
        table,
        filters.where(joins, conditions),
    )
    if groups:
        order = ordering.order_by(terms, joins.connection)
        template = f"{{}} ORDER BY {{}} LIMIT {min(wanted, conf.MAX_ROWS + 1)}"
        statement = compose(template, statement, order)
    found = fetch(joins, statement)
    columns = zip(*found, strict=True)
    shown = [math.converter(v)(c, joins.connection) for v, c in zip(values, columns, strict=False)]
    rows = [dict(zip(outputs, row, strict=True)) for row in zip(*shown, strict=True)]
    is_empty = not any(value for row in rows for value in row.values())
    extras = {
        "groups": counter and found and found[0][-1],
        "note": spelling.check(access, scope, nodes, is_empty),
    }
    return encode(rows, {key: value for key, value in extras.items() if value})


def read_metrics(metrics: Any, group_by: Sequence[Any]) -> dict[str, Any]:
    if isinstance(metrics, str | list):
        metrics = {str(text): text for text in ([metrics] if isinstance(metrics, str) else metrics)}
    metrics = metrics or {"count": "count()"}
    if not isinstance(metrics, dict) or len(metrics) > MAX_METRICS:
        raise ToolError(f"'metrics' maps up to {MAX_METRICS} names to metrics like 'sum(total)'.")
    for name in metrics:
        if name in group_by or len(name) > expressions.MAX_LENGTH:
            raise ToolError(f"Give the metric {quote(name)} a short name that no group has.")
    return metrics


def order_term(outputs: Mapping[str, Sql], text: Any) -> ordering.Term:
    name, is_descending = ordering.read_direction(text)
    path = find_output(outputs, name)
    if path.rest:
        raise unknown_field("The result", name, outputs)
    return ordering.Term(path.member.expression, is_descending, True)


def encode(rows: list[dict[str, Any]], extras: dict[str, Any]) -> bytes:
    size = min(len(rows), conf.MAX_ROWS)
    while True:
        result: dict[str, Any] = {"rows": rows[:size], **extras}
        if size < len(rows):
            result["note"] = (
                f"Cut to {size} groups. To go on, add a 'having' condition for values beyond the "
                f"last row's; or narrow the filter. {extras.get('note', '')}"
            ).strip()
        if len(encoded := codec.encode(result)) <= conf.MAX_RESULT_BYTES:
            return encoded
        size = fewer(size, len(encoded))
