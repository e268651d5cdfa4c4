"""A statement's rows, a few at a time."""

from collections.abc import Iterator

from mcp_app.orm.read.execution import Rows, fetch
from mcp_app.orm.read.fragments import Sql
from mcp_app.orm.read.joins import Joins


def fetch_chunks(joins: Joins, statement: Sql) -> Iterator[Rows]:
    yield fetch(joins, statement)
