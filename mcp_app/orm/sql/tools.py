"""The ``query_sql`` tool. sqlglot is slow to import, so that waits for the first statement."""

from collections.abc import Mapping
from typing import Any

from mcp_app.core.components import Tool
from mcp_app.core.context import Call
from mcp_app.orm.base import TEXT
from mcp_app.orm.export.tools import Table, query_tool
from mcp_app.runtime.request import MCPRequest

DESCRIPTION = """\
Run one read-only SELECT: joins, subqueries, CTEs, set operations, windows, CASE. Use it for \
shares, medians, running totals, top N per group and comparing periods. describe_models gives the \
dialect and the table and column names. Tables hold only what you may see. Dates and times are in \
the time zone that it gives; decimals are exact strings. Heed the result's note."""


def run(call: Call, sql: Any, parameters: Mapping[str, Any]) -> bytes:
    from mcp_app.orm.sql import results

    return results.page(call.request, sql, parameters)


def try_out(request: MCPRequest, sql: str, parameters: Mapping[str, Any]) -> list[str]:
    """Run a statement for no rows, and return the labels of the models that it reads."""
    from mcp_app.orm.sql import results

    reading = results.PreparedSelect(request, sql, parameters, 0)
    list(reading.batches())
    tables = [relation.table for relation in reading.statement.tables if relation.table]
    return sorted({s.name for t in tables for s in [end[1] for end in t.ends] or [t.scope]})


def query_sql(call: Call, sql: Any) -> bytes:
    return run(call, sql, {})


def every_row(call: Call, sql: Any, parameters: Mapping[str, Any] = {}) -> Table:
    from mcp_app.orm.sql import results

    return results.every_row(call.request, sql, parameters)


def sql_tool() -> Tool:
    return query_tool(query_sql, every_row, DESCRIPTION, {"sql": TEXT})
