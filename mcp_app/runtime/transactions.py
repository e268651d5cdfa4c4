"""The transaction around a call, and the one around our own bookkeeping."""

import inspect
import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from django.db import DatabaseError, connections, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from mcp_app.exceptions import log_failure
from mcp_app.runtime.sqlite import when_free
from mcp_app.runtime.statements import Effect, effect_of

logger = logging.getLogger("mcp_app.transactions")

CONNECT = inspect.unwrap(BaseDatabaseWrapper.connect).__code__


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


def writing(model: type[Model]) -> AbstractContextManager[None]:
    """A transaction that waits for SQLite's lock, where one that reads first would just fail."""
    return atomic_as(connections[router.db_for_write(model)], "IMMEDIATE")


class LazyTransaction:
    """``atomic()`` on every database, begun at its first write, ``atomic()`` or ``on_commit()``.

    A call that writes nothing therefore opens no connection and takes no lock.
    """

    def __init__(self, *, enabled: bool = True):
        self.enabled = enabled
        self.wrote = False
        self.has_stumbled = False
        self.connections: Sequence[Any] = ()
        self.blocks: dict[Any, ExitStack] = {}  # By connection, in the order that they began.
        self.own: list[Any] = []  # Those whose block is not a savepoint in a test's.

    def __enter__(self) -> Self:
        connection: Any
        self.connections = connections.all()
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
        if not self.blocks:
            return
        stack = ExitStack()
        # The first to begin is the first to commit, so the audit entry never precedes its write.
        for block in reversed(self.blocks.values()):
            stack.push(block)
        if error is not None:
            stack.__exit__(kind, error, traceback)
            return
        callbacks = []
        with stack:
            for connection in self.blocks:
                self.check(connection)
                if not connection.savepoint_ids:
                    callbacks += [callback for _, callback, _ in connection.run_on_commit]
                    connection.run_on_commit = []
        for callback in callbacks:
            try:
                callback()
            except Exception as failure:  # The writes stand, so a retry would double them.
                log_failure(logger, "An on_commit() callback", failure)

    def check(self, connection: Any) -> None:
        """Raise if the commit would fail, as after a database error that the call swallowed."""
        connection.validate_no_broken_transaction()
        # PostgreSQL takes the COMMIT of a failed transaction as a ROLLBACK, without a word.
        if connection.vendor == "postgresql" and (self.has_stumbled or len(self.blocks) > 1):
            connection.check_constraints()

    def unhook(self, connection: Any) -> None:
        attributes = connection.__dict__
        if "on_commit" in attributes:
            del attributes["on_commit"], attributes["set_autocommit"]

    def begin(self, connection: Any) -> None:
        self.unhook(connection)
        if not connection.in_atomic_block:
            self.own.append(connection)
        block = ExitStack()
        block.enter_context(atomic_as(connection, "IMMEDIATE"))
        self.blocks[connection] = block
        # The user's atomic(durable=True) is the outermost block that they know of.
        connection.atomic_blocks[-1]._from_testcase = True

    def execute(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        connection = rest[-1]["connection"]
        effect = effect_of(sql, connection)
        if effect is not Effect.READS and not connection.in_atomic_block:
            if is_connecting():
                return execute(sql, *rest)
            if self.enabled:
                self.begin(connection)
        if effect is Effect.WRITES:
            self.wrote = True
        try:
            result = execute(sql, *rest)
        except DatabaseError:
            self.has_stumbled = True
            raise
        if effect is Effect.CALLS and not self.wrote and connection in self.own:
            self.wrote = has_written(connection)
        return result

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


def is_connecting() -> bool:
    """Whether this is the set-up of a connection, such as a ``connection_created`` receiver."""
    return any(frame.f_code is CONNECT for frame, _ in traceback.walk_stack(None))


def has_written(connection: Any) -> bool:
    """PostgreSQL numbers a transaction at its first write. Other databases do not tell."""
    if connection.vendor != "postgresql":
        return False
    with connection.wrap_database_errors, connection.connection.cursor() as cursor:
        cursor.execute("SELECT pg_current_xact_id_if_assigned()")
        return cursor.fetchone()[0] is not None


@contextmanager
def bookkeeping(model: type[Model]) -> Iterator[None]:
    """A transaction for our own rows that does not make the host's transactions fail."""
    connection = connections[router.db_for_write(model)]
    with ExitStack() as stack:
        when_free(connection, lambda: stack.enter_context(atomic_as(connection, "EXCLUSIVE")))
        yield
