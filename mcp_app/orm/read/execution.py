"""Running a statement: over the caller's rows only, and for a limited time."""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any

from django.db import DatabaseError, DataError

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError
from mcp_app.orm.read.fragments import SLOT, Sql
from mcp_app.orm.read.joins import Joins, Restriction, Table

Rows = list[tuple[Any, ...]]

TOO_LARGE = (
    "A number is too large for the database to work with exactly. "
    "Narrow the filter or, in a metric, wrap the field in float() for an approximate answer."
)
SQLITE_STEPS_BETWEEN_CHECKS = 100_000
MYSQL_OUT_OF_RANGE = 1690


def fetch(joins: Joins, statement: Sql) -> Rows:
    text, params = bind(joins, statement)
    connection = joins.connection
    deadline = monotonic() + conf.QUERY_TIMEOUT
    try:
        # The driver's own cursor fetches, since Django's wraps each method anew at each use.
        with connection.cursor() as cursor, connection.wrap_database_errors:
            if connection.vendor == "sqlite":
                return fetch_from_sqlite(cursor, text, params, deadline)
            with connection.execute_wrapper(TIME_LIMITS[connection.vendor]):
                cursor.execute(text, params)
            return list(cursor.cursor.fetchall())
    except DatabaseError as error:
        if monotonic() >= deadline:
            raise ToolError(
                f"The query ran past the time limit of {conf.QUERY_TIMEOUT:g} s and was stopped. "
                "Narrow the filter, or cross fewer relations."
            ) from None
        if isinstance(error, DataError) or error.args[0] in (
            "integer overflow",
            MYSQL_OUT_OF_RANGE,
        ):
            raise ToolError(TOO_LARGE) from None
        raise


def bind(joins: Joins, statement: Sql) -> tuple[str, list[Any]]:
    """Fill the statement's slots for this request."""
    pieces = iter(statement.text.split(SLOT))
    text, params = [next(pieces)], []
    for param in statement.params:
        if type(param) in (Table, Restriction):
            filling, its_params = param.fill(joins.access, joins.connection)
            text += (filling, next(pieces))
            params += its_params
        else:
            params.append(param)
    return "".join(text), params


def fetch_from_sqlite(cursor: Any, text: str, params: list[Any], deadline: float) -> Rows:
    database = cursor.db.connection
    database.set_progress_handler(lambda: monotonic() > deadline, SQLITE_STEPS_BETWEEN_CHECKS)
    try:
        cursor.execute(text, params)
        rows: Rows = cursor.cursor.fetchall()
        return rows
    finally:
        database.set_progress_handler(None, 0)


def milliseconds() -> int:
    return math.ceil(conf.QUERY_TIMEOUT * 1000)


def limit_postgresql(execute: Any, text: str, params: Any, many: bool, context: Any) -> None:
    """Set the timeout for this statement alone, since the host shares the connection."""
    connection = context["connection"]
    setting = f"SET LOCAL statement_timeout = {milliseconds()}"
    is_bare = connection.autocommit
    if is_bare and not connection.features.uses_server_side_binding:
        # Statements sent together are one transaction, and one round trip.
        execute(f"{setting}; {text}", params, many, context)
        if connection.Database.__name__ == "psycopg":  # psycopg2 keeps only the last result.
            context["cursor"].cursor.nextset()
        return
    with connection.wrap_database_errors, connection.connection.cursor() as control:
        control.execute(f"{'BEGIN' if is_bare else 'SAVEPOINT mcp_read'}; {setting}")
        try:
            execute(text, params, many, context)
        finally:
            control.execute("ROLLBACK" if is_bare else "ROLLBACK TO mcp_read; RELEASE mcp_read")


def limit_mysql(execute: Any, text: str, params: Any, many: bool, context: Any) -> None:
    if context["connection"].mysql_is_mariadb:
        text = f"SET STATEMENT max_statement_time = {milliseconds() / 1000} FOR {text}"
    else:
        text = text.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({milliseconds()}) */", 1)
    execute(text, params, many, context)


TIME_LIMITS: dict[str, Callable[..., None]] = {
    "postgresql": limit_postgresql,
    "mysql": limit_mysql,
}
