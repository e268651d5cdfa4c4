"""The six tools that serve every model. Their descriptions are all the manual a caller gets."""

from typing import Any

from mcp_app.core.components import Tool
from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.orm import describe
from mcp_app.orm.aggregate import aggregates
from mcp_app.orm.base import LIMIT, MODEL, NAMES, OBJECT, TEXT, tool
from mcp_app.orm.policy.access import Access
from mcp_app.orm.read import queries
from mcp_app.orm.write.tools import write_tools

MAX_DESCRIBED = 50

DESCRIBE = """\
Call with no arguments for an index of the data models, then with `models` for their fields, \
types, choices and relations. Do this before querying."""

QUERY = """\
Read records of a model. Paths cross relations with `__`.
filter: Django lookups, all of which must hold, with "or", "and" and "not": \
{"status": "paid", "or": [{"total__gt": 100}, {"not": {"customer__country__in": ["DE"]}}]}. \
Lookups: exact iexact (i)contains (i)startswith (i)endswith gt gte lt lte in range isnull; \
date parts such as __year. Another field as the value: {"field": "placed_at"}. \
A date given for a datetime means that whole day. Conditions on a \
to-many relation hold for one related row; "each": [{..}, {..}] lets them match different rows.
fields: default all. "customer__name" is flat; "lines__quantity" gives a nested list. A relation \
alone gives keys. Computed fields cannot be filtered or ordered.
order_by: ["-total"]; nulls come last. limit: default 100. If next_cursor is not null, repeat the \
call with it as cursor. Decimals are exact strings. To count or total, use aggregate_records."""

AGGREGATE = """\
Counts, totals, averages and top-N, computed exactly in the database.
metrics: {"revenue": "sum(quantity * unit_price)", "n": "count()"}. There are count(), \
count(relation), count(distinct x), sum, avg, min, max, with + - * / round(x, n) coalesce(x, 0) \
abs inside and between them; date - date is a duration. Joins never multiply a metric.
group_by: paths, day|week|month|quarter|year(path) or coalesce(path, path): \
["customer__name", "month(placed_at)"].
filter: as in query_records, before grouping; it also narrows the related rows that are measured.
having and order_by use the result's names: {"revenue__gt": 100}, ["-revenue"]. \
With having, "groups" counts all that pass, whatever the limit."""


def describe_models(call: Call, models: Any = ()) -> bytes:
    if not models:
        return codec.encode(describe.index(call.request))
    if len(models) > MAX_DESCRIBED:
        raise ToolError(f"Ask for at most {MAX_DESCRIBED} models at once.")
    access = Access(call.request)
    return codec.encode({"models": [describe.detail(access, access.named(m)) for m in models]})


def query_records(call: Call, model: Any, **arguments: Any) -> bytes:
    access = Access(call.request)
    return queries.query(access, access.named(model), **arguments)


def aggregate_records(call: Call, model: Any, **arguments: Any) -> bytes:
    access = Access(call.request)
    return aggregates.aggregate(access, access.named(model), **arguments)


def data_tools() -> list[Tool]:
    common = {"model": MODEL, "filter": OBJECT, "order_by": NAMES, "limit": LIMIT}
    query = common | {"search": TEXT, "fields": NAMES, "cursor": TEXT}
    grouping = common | {"group_by": NAMES, "metrics": OBJECT, "having": OBJECT}
    return [
        tool(describe_models, DESCRIBE, {"models": NAMES}, required=()),
        tool(query_records, QUERY, query, required=("model",)),
        tool(aggregate_records, AGGREGATE, grouping, required=("model",)),
        *write_tools(),
    ]
