"""The transaction around a call, and the one around our own bookkeeping."""

import logging
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from django.db import OperationalError, connections, router, transaction
from django.db.models import Model

from mcp_app.exceptions import log_failure

logger = logging.getLogger("mcp_app.transactions")

READS = re.compile(r"[\s(]*(SELECT|SAVEPOINT|RELEASE|ROLLBACK|BEGIN|SET|SHOW|EXPLAIN)\b", re.I)
SQLITE_PATIENCE = 30


@contextmanager
def atomic_as(connection: Any, sqlite_mode: str) -> Iterator[None]:
    """``atomic()``, taking SQLite's lock at the start: an upgrade later fails without waiting."""
    with ExitStack() as stack:
        if connection.vendor == "sqlite":
            connection.ensure_connection()
            usual, connection.transaction_mode = connection.transaction_mode, sqlite_mode
            stack.callback(setattr, connection, "transaction_mode", usual)
        stack.enter_context(transaction.atomic(connection.alias))
        yield


class LazyTransaction:
    """``atomic()`` on every database, begun only at its first write, ``atomic()`` or ``on_commit()``.

    A call that writes nothing therefore opens no connection and takes no lock.
    """

    def __init__(self, *, enabled: bool = True):
        self.enabled = enabled
        self.wrote = False
        self.begun: list[Any] = []
        self.blocks: ExitStack | None = None

    def __enter__(self) -> Self:
        self.connections: Sequence[Any] = connections.all()
        for connection in self.connections:
            connection.execute_wrappers.append(self.execute)
            if not self.enabled:
                continue
            if connection.in_atomic_block:
                self.begin(connection)
            else:
                connection.set_autocommit = partial(self.set_autocommit, connection)
                connection.on_commit = partial(self.on_commit, connection)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        for connection in self.connections:
            connection.execute_wrappers.remove(self.execute)
            self.unhook(connection)
        if self.blocks is None:
            return
        if error is not None:
            self.blocks.__exit__(kind, error, traceback)
            return
        callbacks = []
        with self.blocks:
            for connection in self.begun:
                # A database error that the call swallowed; its success must not be reported.
                connection.validate_no_broken_transaction()
                if not connection.savepoint_ids:
                    callbacks += [callback for _, callback, _ in connection.run_on_commit]
                    connection.run_on_commit = []
        for callback in callbacks:
            try:
                callback()
            except Exception as failure:  # The writes stand, so a retry would double them.
                log_failure(logger, "An on_commit() callback", failure)

    def unhook(self, connection: Any) -> None:
        attributes = connection.__dict__
        if "on_commit" in attributes:
            del attributes["on_commit"], attributes["set_autocommit"]

    def begin(self, connection: Any) -> None:
        self.unhook(connection)
        self.blocks = self.blocks or ExitStack()
        self.begun.append(connection)
        self.blocks.enter_context(atomic_as(connection, "IMMEDIATE"))
        # The user's atomic(durable=True) is the outermost block that they know of.
        connection.atomic_blocks[-1]._from_testcase = True

    def execute(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        if not (isinstance(sql, str) and READS.match(sql)):
            self.wrote = True
            connection = rest[-1]["connection"]
            if self.enabled and not connection.in_atomic_block:
                self.begin(connection)
        return execute(sql, *rest)

    def set_autocommit(self, connection: Any, autocommit: bool, **options: bool) -> None:
        if autocommit or not options:
            type(connection).set_autocommit(connection, autocommit, **options)
        else:
            # The user's atomic() is starting. Make it a savepoint inside ours.
            self.begin(connection)
            connection.savepoint_ids.append(connection.savepoint())

    def on_commit(self, connection: Any, *args: Any, **kwargs: Any) -> None:
        self.begin(connection)
        connection.on_commit(*args, **kwargs)


@contextmanager
def bookkeeping(model: type[Model]) -> Iterator[None]:
    """A transaction for our own rows that does not make the host's transactions fail.

    On SQLite, waiting for the lock while holding part of it fails any reader that goes on to
    write. So take all of it at once or none, and wait in between.
    """
    connection: Any = connections[router.db_for_write(model)]
    with ExitStack() as stack:
        if connection.vendor != "sqlite" or connection.in_atomic_block:
            stack.enter_context(transaction.atomic(connection.alias))
        else:
            connection.ensure_connection()
            sqlite = connection.connection
            (usual,) = sqlite.execute("PRAGMA busy_timeout").fetchone()
            sqlite.execute("PRAGMA busy_timeout = 0")
            try:
                enter_when_free(stack, connection)
            finally:
                sqlite.execute(f"PRAGMA busy_timeout = {usual:d}")
        yield


def enter_when_free(stack: ExitStack, connection: Any) -> None:
    deadline = time.monotonic() + SQLITE_PATIENCE
    while True:
        try:
            return stack.enter_context(atomic_as(connection, "EXCLUSIVE"))
        except OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(random.uniform(0.001, 0.02))
