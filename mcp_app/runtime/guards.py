"""Asking before each write, on whichever thread and connection a call's code makes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from django.conf import settings
from django.db import DatabaseError, connections, transaction
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from mcp_app.exceptions import Forbidden, ToolError
from mcp_app.runtime import internals
from mcp_app.runtime.statements import Effect, effect_of, target_of

# The innermost decides; None lets all through. sync_to_async takes them to its threads.
guards: ContextVar[tuple["WriteGuard | None", ...]] = ContextVar("guards", default=())


class Writes:
    """Knows whether the writes that it was told of still stand."""

    has_committed = False

    def __init__(self) -> None:
        self.connections: set[Any] = set()  # Those on which it wrote inside a transaction.

    def __call__(self) -> None:
        self.has_committed = True

    def __bool__(self) -> bool:
        """Whether a row was written that has been committed, or may still be."""
        return self.has_committed or self.are_pending

    @property
    def are_pending(self) -> bool:
        known = [*self.connections]
        return bool(known) and any(internals.is_pending(connection, self) for connection in known)

    def add(self, connection: Any) -> None:
        if not internals.is_pending(connection, self):
            # Django drops the callback if the write is rolled back, to whichever savepoint.
            self.connections.add(connection)
            if connection.in_atomic_block:
                connection.on_commit(self)
            else:
                self()


class WriteGuard:
    """Inside ``with guard:``, each statement that writes goes through ``write()``.

    Once it has a ``refusal``, every write raises that.
    """

    refusal: ToolError | None = None
    witness: Callable[[Any, Any], None] | None = None  # Is told each write's SQL and context.
    wrappers: Sequence[Callable[..., Any]] = ()  # Around every statement, on any connection.

    def __init__(self) -> None:
        self.writes = Writes()

    def __enter__(self) -> Self:
        guards.set((*guards.get(), self))
        return self

    def __exit__(self, *exception: Any) -> None:
        guards.set(guards.get()[:-1])

    def check(self) -> None:
        """Raise unless the writes may be committed."""
        if self.refusal:
            raise self.refusal

    def write(self, run: Callable[[], Any], sql: Any, params: Any, connection: Any) -> Any:
        return run()

    def execute(self, effect: Effect, run: Callable[[], Any], sql: Any, *rest: Any) -> Any:
        params, _, context = rest
        connection = context["connection"]
        if self.refusal:
            raise self.refusal
        # Once the transaction has written, there is no telling what a function adds.
        could_tell = effect is Effect.CALLS and not has_written(connection)
        result = self.write(run, sql, params, connection)
        if effect is Effect.CALLS:
            has_changed = could_tell and has_written(connection)
        else:  # SQLite counts rows that are returned only as they are fetched.
            is_counted = target_of(sql) and " RETURNING " not in sql.upper()
            has_changed = not is_counted or context["cursor"].rowcount
        if has_changed:
            for guard in filter(None, guards.get()):
                guard.writes.add(connection)
                if guard.witness:
                    guard.witness(sql, context)
        return result


class ReadOnlyGuard(WriteGuard):
    """Refuses every write, also from an ``on_commit()`` callback that runs after the block."""

    def __init__(self, message: str):
        super().__init__()
        self.message = message
        self.entries: list[dict[Any, int]] = []

    def __enter__(self) -> Self:
        known = connections.all(initialized_only=True)
        self.entries.append({c: len(internals.commit_hooks(c)) for c in known if c.in_atomic_block})
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__()
        for connection, start in self.entries.pop().items():
            for hook in internals.take_commit_hooks(connection, start):
                connection.on_commit(hook if type(hook) is Writes else partial(self.run_hook, hook))

    def run_hook(self, hook: Callable[[], Any]) -> None:
        try:
            with self:
                hook()
        except Forbidden as error:  # The call has ended, so there is nobody left to tell.
            if error is not self.refusal:
                raise

    def execute(self, effect: Effect, run: Callable[[], Any], sql: Any, *rest: Any) -> Any:
        if effect is Effect.CALLS:
            try:
                with unguarded(), read_only(rest[-1]["connection"]):
                    return run()
            except DatabaseError as error:
                if "read only transaction" not in str(error).lower().replace("-", " "):
                    raise
        self.refusal = Forbidden(self.message)
        raise self.refusal


def is_in_call() -> bool:
    return any(guards.get())


@contextmanager
def unguarded() -> Iterator[None]:
    """Let writes through, uncounted: for bookkeeping, ours or that of the project's middleware."""
    token = guards.set((*guards.get(), None))
    try:
        yield
    finally:
        guards.reset(token)


@contextmanager
def refusing_writes(message: str) -> Iterator[None]:
    """Raise ``Forbidden`` at a write, and again at the end if the block swallowed that."""
    with ReadOnlyGuard(message) as guard:
        yield
    guard.check()


@contextmanager
def read_only(connection: Any) -> Iterator[None]:
    """Only the database can tell whether a function writes."""
    is_nested = connection.in_atomic_block
    with transaction.atomic(connection.alias), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET TRANSACTION READ ONLY")
        elif connection.vendor == "mysql" and not is_nested:
            cursor.execute("START TRANSACTION READ ONLY")
        yield
        transaction.set_rollback(connection.vendor != "postgresql", connection.alias)


def has_written(connection: Any) -> bool:
    """PostgreSQL numbers a transaction at its first write. Other databases do not tell."""
    if connection.vendor != "postgresql" or not connection.in_atomic_block:
        return False
    with connection.wrap_database_errors, connection.connection.cursor() as cursor:
        cursor.execute("SELECT pg_current_xact_id_if_assigned()")
        return cursor.fetchone()[0] is not None


def is_cache(table: str) -> bool:
    """A ``DatabaseCache`` is as open to a reader as any other cache."""
    return bool(table) and any(cache.get("LOCATION") == table for cache in settings.CACHES.values())


class Lookout:
    """The execute wrapper that each connection keeps. Outside a guard it only hands on."""

    set_up: internals.SetUp | None = None
    followers = 0  # Those from add_wrapper().

    def __call__(self, execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        if not (stack := guards.get()):
            return execute(sql, params, many, context)
        for outer in filter(None, stack):
            for wrapper in outer.wrappers:
                execute = partial(wrapper, execute)
        if guard := stack[-1]:
            effect = effect_of(sql, context["connection"])
            may_write = effect in (Effect.WRITES, Effect.CALLS)
            if may_write and not (self.is_connecting or is_cache(target_of(sql))):
                run = partial(execute, sql, params, many, context)
                return guard.execute(effect, run, sql, params, many, context)
        return execute(sql, params, many, context)

    @property
    def is_connecting(self) -> bool:
        return self.set_up is not None and self.set_up.is_under_way


@contextmanager
def wrapping(connection: Any, wrapper: Callable[..., Any]) -> Iterator[None]:
    add_wrapper(connection, wrapper)
    try:
        yield
    finally:
        remove_wrapper(connection, wrapper)


def add_wrapper(connection: Any, wrapper: Callable[..., Any]) -> None:
    """Put it inside our others, but outside the project's, which may add to a statement's text."""
    lookout, wrappers = lookout_of(connection), connection.execute_wrappers
    wrappers.insert(wrappers.index(lookout) + 1 + lookout.followers, wrapper)
    lookout.followers += 1


def remove_wrapper(connection: Any, wrapper: Callable[..., Any]) -> None:
    connection.execute_wrappers.remove(wrapper)
    lookout_of(connection).followers -= 1


def lookout_of(connection: Any) -> Lookout:
    for wrapper in connection.execute_wrappers:
        if isinstance(wrapper, Lookout):
            return wrapper
    connection.execute_wrappers.insert(0, lookout := Lookout())  # Django pops from the end.
    return lookout


@receiver(connection_created)
def post_lookout(*, connection: Any, **kwargs: Any) -> None:
    lookout_of(connection).set_up = internals.SetUp(connection)


def install() -> None:
    """For connections that were opened before this module was imported."""
    for opened_earlier in connections.all(initialized_only=True):
        lookout_of(opened_earlier)
