"""The tools that serve every model. A client loads their descriptions into each conversation."""

from pathlib import Path
from typing import Any

from mcp_app.core.components import Component
from mcp_app.core.context import Call
from mcp_app.core.skills import skills_in
from mcp_app.orm import describe
from mcp_app.orm.aggregate import aggregates
from mcp_app.orm.aggregate.functions import AGGREGATES
from mcp_app.orm.base import FORMAT, LIMIT, MODEL, NAMES, OBJECT, TEXT, tool
from mcp_app.orm.charts.tool import chart_components
from mcp_app.orm.export.tools import Table, query_tool
from mcp_app.orm.fields.output import encode
from mcp_app.orm.policy.access import Access
from mcp_app.orm.read import queries
from mcp_app.orm.sql.tools import sql_tool
from mcp_app.orm.write.tools import write_tools

DESCRIBE = """\
Call this first. Without arguments: an index of the data models, and today's date. With `models`: \
their fields, choices, relations, metrics, and table and column names."""

QUERY = """\
Read records. Paths cross relations with `__`, and go into JSON keys.
filter: Django lookups, with "or", "and", "not": \
{"status": "paid", "or": [{"total__gt": 100}, {"not": {"customer__country__in": ["DE"]}}]}. \
Another field as the value: {"field": "placed_at"}. A date means that whole day. Conditions on a \
to-many relation hold for one related row; "each": [{..}, {..}] lets them match different rows.
fields: default all. "customer__name" is flat, "lines__quantity" a nested list.
order_by: ["-total"]. limit: default 100; pass next_cursor as cursor for more.
Prefer format "table": about twice the rows fit. To count or total, use aggregate_records."""

AGGREGATE = f"""\
Counts, totals and top-N, exact, and never multiplied by joins.
metrics: {{"revenue": "sum(quantity * unit_price)", "n": "count()"}}, from \
{" ".join(AGGREGATES)} + - * / round coalesce abs, or the model's own metrics by name.
group_by: paths, or day|week|month|quarter|year(path): ["customer__name", "month(placed_at)"].
filter: as in query_records; it also narrows the related rows that are measured.
having and order_by use the result's names: {{"revenue__gt": 100}}, ["-revenue"]."""

# Claude Code otherwise shows a model only a tool's name, until it searches for it.
ALWAYS_LOAD = {"anthropic/alwaysLoad": True}


def describe_models(call: Call, models: Any = ()) -> bytes:
    return encode(describe.describe(call.request, models))


def query_records(call: Call, model: Any, **arguments: Any) -> bytes:
    access = Access(call.request)
    return queries.query(access, access.named(model), **arguments)


def aggregate_records(call: Call, model: Any, **arguments: Any) -> bytes:
    access = Access(call.request)
    return aggregates.aggregate(access, access.named(model), **arguments)


def every_row(call: Call, model: Any, **arguments: Any) -> Table:
    access = Access(call.request)
    return queries.every_row(access, access.named(model), **arguments)


def every_group(call: Call, model: Any, **arguments: Any) -> Table:
    access = Access(call.request)
    return aggregates.every_group(access, access.named(model), **arguments)


def data_tools() -> list[Component]:
    common = {"model": MODEL, "filter": OBJECT, "order_by": NAMES, "limit": LIMIT, "format": FORMAT}
    query = common | {"search": TEXT, "fields": NAMES, "cursor": TEXT}
    grouping = common | {"group_by": NAMES, "metrics": OBJECT, "having": OBJECT}
    first = tool(describe_models, DESCRIBE, {"models": NAMES}, required=(), meta=ALWAYS_LOAD)
    return [
        first,
        query_tool(query_records, every_row, QUERY, query),
        query_tool(aggregate_records, every_group, AGGREGATE, grouping),
        sql_tool(),
        *chart_components(),
        *write_tools(),
        *skills_in(Path(__file__).with_name("skills"), parent=first, builtin=True),
    ]
