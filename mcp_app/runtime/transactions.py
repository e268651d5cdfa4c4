"""The transaction around a call, and the one around our own bookkeeping."""

import logging
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Self

from django.db import DEFAULT_DB_ALIAS, DatabaseError, Error, connections, transaction
from django.db.models import Model

from mcp_app.exceptions import Interruption
from mcp_app.runtime import internals, tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.guards import Writes, add_wrapper, lookout_of, remove_wrapper, unguarded
from mcp_app.runtime.sqlite import when_free
from mcp_app.runtime.statements import LOCKING_CLAUSE, Effect, effect_of, target_of

logger = logging.getLogger("mcp_app.transactions")

LOCK_NOT_AVAILABLE, DEADLOCK = ("55P03", 1205), ("40P01", 1213)  # PostgreSQL's code, and MySQL's.
OVERTAKEN = ("40001", 1020)  # Above READ COMMITTED.
SETTING = re.compile(r"\s*SET\b", re.I)


class CallTransaction:
    """``atomic()`` on each database that a call writes to.

    With ``eager``, the default database and those with ``ATOMIC_REQUESTS`` are in it from the
    start, so that ``on_commit()`` waits. Others join at their first write: opening each is slow.
    """

    thread: threading.Thread | None = None
    joining: Any = None
    has_stumbled = is_ending = commit_has_failed = was_cut_off = False

    def __init__(self, *, eager: bool, lock_timeout: float | None = None):
        self.eager = eager
        self.lock_timeout = lock_timeout
        self.blocks: dict[Any, internals.LastingAtomic] = {}
        self.outer_hooks: dict[Any, int] = {}  # By connection that was in a transaction already.
        self.writers: list[Any] = []  # The connections that have begun to write, in that order.
        self.tuned: set[Any] = set()  # Those with a SET that a rollback would undo.

    def __enter__(self) -> Self:
        self.thread = threading.current_thread()
        self.connections: Sequence[Any] = connections.all()
        for connection in self.connections:
            add_wrapper(connection, self.execute)
        try:
            self.begin()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        for connection in self.connections:
            remove_wrapper(connection, self.execute)
        self.end(error)

    def begin(self) -> None:
        for connection in self.connections:
            if connection.in_atomic_block:
                self.outer_hooks[connection] = len(internals.commit_hooks(connection))
                self.join(connection)
            elif self.eager and joins_at_once(connection):
                self.join(connection)

    def end(self, error: BaseException | None) -> None:
        blocks, writers, self.blocks, self.writers = self.blocks, self.writers, {}, []
        if not blocks:
            return
        failure, hooks = error, []
        try:
            for connection in writers if error is None else ():
                check_commit(connection, is_doubtful=self.has_stumbled or len(writers) > 1)
        except BaseException as raised:
            failure = raised
        # The first to write is the first to commit, so the audit entry never precedes its write.
        for connection in dict.fromkeys([*writers, *blocks]):
            if (
                self.lock_timeout is not None
                and connection.vendor == "mysql"
                and connection in writers
            ):
                restore_mysql_wait(connection)
            start = self.outer_hooks.get(connection, 0)
            taken = internals.take_commit_hooks(connection, start)
            driver, is_undone = connection.connection, connection.needs_rollback
            try:
                blocks[connection].__exit__(failure and type(failure), failure, None)
            except BaseException as raised:
                self.commit_has_failed |= failure is None and connection in writers
                failure = raised
            self.was_cut_off |= connection.connection is not driver  # Django has replaced it.
            for hook in taken if failure is None and not is_undone else ():
                if type(hook) is Writes:
                    connection.on_commit(hook)
                else:
                    hooks.append((connection, hook))
        for connection, hook in hooks:  # Now that every database has committed that will.
            connection.on_commit(partial(run_hook, hook))
        if failure is not None and failure is not error:
            raise failure

    @property
    def can_commit_early(self) -> bool:
        """Whether it has writes, and there is no other transaction around it or inside it."""
        is_alone = not self.outer_hooks and all(map(internals.has_one_block, self.blocks))
        return is_alone and bool(self.writers)

    def commit_early(self) -> None:
        """Commit what there is, and begin again."""
        self.is_ending = True
        try:
            self.end(None)
        finally:
            self.is_ending = False
        self.begin()

    def join(self, connection: Any) -> None:
        if connection.connection is None:
            connection.ensure_connection()
        block = internals.LastingAtomic(connection)
        self.joining = connection
        try:
            block.__enter__()
        finally:
            self.joining = None
        self.blocks[connection] = block

    def execute(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        connection = rest[-1]["connection"]
        if self.is_ending:
            return execute(sql, *rest)
        if connection is self.joining:
            # On SQLite even reading in a transaction holds up writers, so it begins at a write.
            return None if str(sql).startswith("BEGIN") else execute(sql, *rest)
        effect = effect_of(sql, connection)
        if effect is not Effect.READS and connection not in self.writers:
            self.prepare_to_write(connection)
        if connection.vendor == "postgresql" and connection in self.blocks:
            if SETTING.match(str(sql)):
                self.tuned.add(connection)
            if effect is Effect.READS:  # A loop over iterator() may go on after commit_early().
                internals.outlast_commit(rest[-1]["cursor"].cursor)
        try:
            return execute(sql, *rest)
        except DatabaseError as error:
            self.stumble(connection, error)
            raise

    def stumble(self, connection: Any, error: DatabaseError) -> None:
        """A statement has failed, and the call may catch that and go on."""
        if connection in self.writers or connection in self.outer_hooks:
            self.has_stumbled = True
            if has_rolled_back(connection, error):
                connection.set_rollback(True)
        elif connection.vendor == "postgresql" and connection in self.blocks.keys() - self.tuned:
            with suppress(Error), connection.wrap_database_errors:
                connection.connection.rollback()  # There is nothing yet for a failure to doom.

    def prepare_to_write(self, connection: Any) -> None:
        if connection not in self.blocks:
            if lookout_of(connection).is_connecting or internals.is_durable(connection):
                return
            is_in_own_block = connection.in_atomic_block
            self.join(connection)
            if is_in_own_block:
                internals.make_outermost(connection)
        with unguarded(), connection.cursor() as cursor:
            if connection.vendor == "sqlite" and not connection.connection.in_transaction:
                cursor.execute("BEGIN IMMEDIATE")
            self.writers.append(connection)
            if self.lock_timeout is not None:
                limit_waiting(connection, cursor, self.lock_timeout)


def joins_at_once(connection: Any) -> bool:
    if connection.vendor == "unknown":  # An empty DATABASES["default"].
        return False
    return bool(connection.alias == DEFAULT_DB_ALIAS or connection.settings_dict["ATOMIC_REQUESTS"])


def limit_waiting(connection: Any, cursor: Any, seconds: float) -> None:
    if connection.vendor == "postgresql":
        cursor.execute(f"SET LOCAL lock_timeout = {math.ceil(seconds * 1000)}")
    elif connection.vendor == "mysql":
        cursor.execute(
            "SET @mcp_app_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = %s",
            [math.ceil(seconds)],
        )


def wait_briefly(seconds: float, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
    """An execute wrapper that limits the wait for a row, where a call has no transaction."""
    connection = rest[-1]["connection"]
    if connection.vendor == "sqlite" or not (target_of(sql) or LOCKING_CLAUSE.search(str(sql))):
        return execute(sql, *rest)
    with ExitStack() as stack:
        if connection.vendor == "mysql":
            stack.callback(restore_mysql_wait, connection)
        elif connection.get_autocommit():
            stack.enter_context(transaction.atomic(connection.alias))
        with connection.wrap_database_errors, connection.connection.cursor() as cursor:
            limit_waiting(connection, cursor, seconds)
        return execute(sql, *rest)


def check_commit(connection: Any, *, is_doubtful: bool) -> None:
    """Raise if the commit would fail, as after a database error that the call swallowed."""
    connection.validate_no_broken_transaction()
    # PostgreSQL takes the COMMIT of a failed transaction as a ROLLBACK, without a word.
    if connection.vendor == "postgresql" and is_doubtful:
        connection.check_constraints()


def has_rolled_back(connection: Any, error: DatabaseError) -> bool:
    """Whether the database has undone the whole transaction, and would let what follows commit."""
    if connection.vendor == "sqlite":
        return connection.connection is not None and not connection.connection.in_transaction
    return connection.vendor == "mysql" and any(code in DEADLOCK for code in error.args[:1])


def restore_mysql_wait(connection: Any) -> None:
    # By the driver's cursor, since Django's refuses to work in a broken transaction.
    with suppress(Exception), connection.connection.cursor() as cursor:
        cursor.execute("SET innodb_lock_wait_timeout = @mcp_app_wait")


def run_hook(hook: Callable[[], Any], what: str = "An on_commit() callback") -> None:
    try:
        hook()
    except (Exception, Interruption) as error:  # The writes stand, so a retry would double them.
        log_failure(logger, what, error)


def met_locked_row(error: BaseException) -> bool:
    cause = error.__cause__
    code = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    codes = LOCK_NOT_AVAILABLE + DEADLOCK + OVERTAKEN
    return any(each in codes for each in (code, *error.args[:1]))


def is_in_transaction() -> bool:
    return any(c.in_atomic_block for c in connections.all(initialized_only=True))


def has_lost_a_database() -> bool:
    known: Sequence[Any] = connections.all(initialized_only=True)
    return any(c.errors_occurred and not (c.connection and c.is_usable()) for c in known)


@contextmanager
def atomic_as(connection: Any, sqlite_mode: str) -> Iterator[None]:
    """``atomic()``, taking SQLite's lock at the start: an upgrade later fails without waiting."""

    def begin(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        if not sql.startswith("BEGIN"):
            return execute(sql, *rest)
        # Django leaves this cursor open. Once refused, it would be freed by the collector on any
        # thread, even the one with the lock, which would then stand still while we wait for it.
        with rest[-1]["cursor"]:
            return execute(f"BEGIN {sqlite_mode}", *rest)

    connection.ensure_connection()
    with ExitStack() as stack:
        with connection.execute_wrapper(begin):
            stack.enter_context(transaction.atomic(connection.alias))
        yield


def writing(model: type[Model]) -> AbstractContextManager[None]:
    """A transaction that waits for SQLite's lock, where one that reads first would just fail."""
    return atomic_as(connections[tenants.alias(model)], "IMMEDIATE")


@contextmanager
def bookkeeping(model: type[Model]) -> Iterator[None]:
    """A transaction for our own rows that does not make the host's transactions fail."""
    connection = connections[tenants.alias(model)]
    with unguarded(), ExitStack() as stack:
        when_free(connection, lambda: stack.enter_context(atomic_as(connection, "EXCLUSIVE")))
        yield
