"""Running a statement: over the caller's rows only, and for a limited time."""

from collections.abc import Iterator
from typing import Any

from django.db import DatabaseError, DataError

from mcp_app.exceptions import ToolError
from mcp_app.orm.execution import stream, time_limit
from mcp_app.orm.fragments import SLOT, Sql
from mcp_app.orm.read.joins import JoinedTable, Joins, Restriction

Rows = list[Any]

TOO_LARGE = (
    "A number is too large for the database to work with exactly. "
    "Narrow the filter or, in a metric, wrap the field in float() for an approximate answer."
)
MYSQL_OUT_OF_RANGE = 1690


def fetch(joins: Joins, statement: Sql) -> Rows:
    text, params = bind(joins, statement)
    connection = joins.connection
    try:
        # The driver's own cursor fetches, since Django's wraps each method anew at each use.
        with time_limit(connection), connection.cursor() as cursor, connection.wrap_database_errors:
            cursor.execute(text, params)
            return list(cursor.cursor.fetchall())
    except DatabaseError as error:
        refuse_overflow(error)
        raise


def fetch_chunks(joins: Joins, statement: Sql, seconds: float | None = None) -> Iterator[Rows]:
    """Yield the rows a few at a time."""
    try:
        yield from map(list, stream(joins.connection, *bind(joins, statement), seconds))
    except DatabaseError as error:
        refuse_overflow(error)
        raise


def refuse_overflow(error: DatabaseError) -> None:
    if isinstance(error, DataError) or error.args[0] in ("integer overflow", MYSQL_OUT_OF_RANGE):
        raise ToolError(TOO_LARGE) from None


def bind(joins: Joins, statement: Sql) -> tuple[str, list[Any]]:
    """Fill the statement's slots for this request."""
    pieces = iter(statement.text.split(SLOT))
    text, params = [next(pieces)], []
    for param in statement.params:
        if type(param) in (JoinedTable, Restriction):
            filling, its_params = param.fill(joins.access, joins.connection)
            text += (filling, next(pieces))
            params += its_params
        else:
            params.append(param)
    return "".join(text), params
