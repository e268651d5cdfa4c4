"""Running the data tools' statements: for a limited time, and no longer than their call lasts."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from tempfile import SpooledTemporaryFile
from time import monotonic
from typing import Any, Self

from django.db import DatabaseError, connections
from django.utils.connection import ConnectionProxy

from mcp_app.conf import MEGABYTE, conf
from mcp_app.core.context import current_call
from mcp_app.core.watchdog import StatementWatch
from mcp_app.exceptions import ToolError

MAX_BATCH_ROWS = 2000

Rows = Sequence[Sequence[Any]]


def stream(
    connection: Any, sql: str, params: Sequence[Any], seconds: float | None = None
) -> Iterator[Rows]:
    """Yield all of a statement's rows in batches, in flat memory.

    The statement has ended before the first batch comes, so others can run in between.
    """

    def read() -> Iterator[Rows]:
        cursor = streaming_cursor(connection)
        with reading(connection, seconds), cursor:
            cursor.execute(sql, params)
            yield from batches(cursor)

    return spooled(read())


def streaming_cursor(connection: Any) -> Any:
    """Return a cursor that holds only the rows which it has been asked for."""
    if connection.vendor != "mysql":
        return connection.chunked_cursor()
    cursor = connection.cursor()
    cursor.cursor.cursor.close()
    cursor.cursor.cursor = connection.connection.cursor(connection.Database.cursors.SSCursor)
    return cursor


def batches(cursor: Any) -> Iterator[Rows]:
    """Fetch about a megabyte at a time, going by the last row of the batch before."""
    size = 4
    while rows := cursor.fetchmany(size):
        yield rows
        size = min(4 * size, MAX_BATCH_ROWS, MEGABYTE // len(repr(rows[-1])) + 1)


def spooled(source: Iterable[Rows]) -> Iterator[Rows]:
    """Take all of the batches before yielding any. A temporary file holds them meanwhile."""
    with SpooledTemporaryFile(MEGABYTE) as file:
        count = sum(1 for rows in source if file.write(pickle.dumps(rows)))
        file.seek(0)
        for _ in range(count):
            yield pickle.load(file)


def time_limit(connection: Any, seconds: float | None = None) -> "Limit":
    """Give the reads that a block makes on ``connection`` ``QUERY_TIMEOUT`` between them.

    Raises ``ToolError`` when that has passed, and ``Cancelled`` when the current call has been
    cancelled or is overdue. Either way the database has stopped working on the statement.
    """
    connection.ensure_connection()
    # To the watchdog's thread, django.db.connection would be another connection.
    own = connections[connection.alias] if type(connection) is ConnectionProxy else connection
    return Limit(own, seconds or conf.QUERY_TIMEOUT)


class Limit(StatementWatch):
    def __init__(self, connection: Any, seconds: float):
        super().__init__(connection, current_call.get())
        self.seconds = seconds
        self.deadline = monotonic() + seconds
        self.settings: Sequence[str] | None = ()  # PostgreSQL's; None once they are in force.

    def __enter__(self) -> Self:
        self.connection.execute_wrappers.append(self.execute)
        return super().__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self.connection.execute_wrappers.pop()
        super().__exit__(kind, error, traceback)
        if isinstance(error, DatabaseError) and monotonic() >= self.deadline:
            raise ToolError(
                f"The query ran past the time limit of {self.seconds:g} s and was stopped. "
                "Narrow the filter, or cross fewer relations."
            ) from None

    def is_over(self) -> bool:
        return monotonic() > self.deadline or super().is_over()

    @property
    def milliseconds(self) -> int:
        return max(math.ceil((self.deadline - monotonic()) * 1000), 1)

    @property
    def preamble(self) -> str:
        timeout = f"SET LOCAL statement_timeout = {self.milliseconds}"
        return "; ".join([*(self.settings or ()), timeout])

    def execute(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        """Also tell the server the limit, which then holds even if this process dies."""
        connection, cursor = self.connection, rest[-1]["cursor"].cursor
        if connection.vendor == "sqlite" or self.settings is None:
            return execute(sql, *rest)
        if not (isinstance(sql, str) and sql.lstrip("(").startswith(("SELECT ", "WITH "))):
            return execute(sql, *rest)
        if connection.vendor == "mysql":
            return execute(limited_for_mysql(connection, sql, self.milliseconds), *rest)
        if getattr(cursor, "name", None):  # Its work is done as it is fetched.
            return execute(sql, *rest)
        if is_outside_transaction(connection) and not connection.features.uses_server_side_binding:
            # Statements sent together are one transaction, and one round trip.
            result = execute(f"{self.preamble}; {sql}", *rest)
            # psycopg2 keeps only the last result.
            while connection.Database.__name__ == "psycopg" and cursor.nextset():
                pass
            return result
        with undone(connection, self.preamble):
            return execute(sql, *rest)


def is_outside_transaction(connection: Any) -> bool:
    return bool(connection.autocommit and connection.connection.info.transaction_status == 0)


def control(connection: Any, sql: str) -> Any:
    """Run a statement that is no concern of the project's execute wrappers. Return its rows."""
    with connection.wrap_database_errors, closing(connection.connection.cursor()) as cursor:
        cursor.execute(sql)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def undone(connection: Any, settings: str) -> Iterator[None]:
    """Give PostgreSQL settings that end with the block, since the host shares the connection."""
    is_bare = is_outside_transaction(connection)
    try:
        control(connection, f"{'BEGIN' if is_bare else 'SAVEPOINT mcp_read'}; {settings}")
        yield
    finally:
        control(connection, "ROLLBACK" if is_bare else "ROLLBACK TO mcp_read; RELEASE mcp_read")


@contextmanager
def reading(
    connection: Any,
    seconds: float | None = None,
    settings: Sequence[str] = (),
    *,
    is_brief: bool = False,
) -> Iterator[None]:
    """As ``time_limit()``, and the database itself refuses any write.

    ``settings`` are for PostgreSQL. With ``is_brief`` they end with each SELECT, before its rows
    are fetched, which saves two round trips.
    """
    with time_limit(connection, seconds) as limit, ExitStack() as stack:
        if connection.vendor != "postgresql":
            stack.enter_context(read_only(connection))
        else:
            limit.settings = ["SET TRANSACTION READ ONLY", *settings]
            if not is_brief:
                stack.enter_context(undone(connection, limit.preamble))
                limit.settings = None
        yield


@contextmanager
def read_only(connection: Any) -> Iterator[None]:
    if connection.vendor == "sqlite":
        [(usual,)] = control(connection, "PRAGMA query_only")
        start, end = "PRAGMA query_only = 1", f"PRAGMA query_only = {usual:d}"
    elif connection.autocommit:
        start, end = "START TRANSACTION READ ONLY", "ROLLBACK"
    else:  # MySQL cannot change a transaction that has begun, but it can undo what follows.
        start, end = "SAVEPOINT mcp_read", "ROLLBACK TO mcp_read"
    control(connection, start)
    try:
        yield
    finally:
        control(connection, end)


def limited_for_mysql(connection: Any, sql: str, milliseconds: int) -> str:
    if connection.mysql_is_mariadb:
        return f"SET STATEMENT max_statement_time = {milliseconds / 1000} FOR {sql}"
    if sql.startswith("WITH "):  # The hint would have to follow the clause; the watchdog will do.
        return sql
    return sql.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({milliseconds}) */", 1)
