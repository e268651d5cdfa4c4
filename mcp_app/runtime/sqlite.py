"""Keeping our bookkeeping from failing the host's transactions on SQLite.

Waiting for the write lock while holding part of it would fail any reader that goes on to write. So
we take all of it at once or none, and wait in between.

Our try for the lock holds part of it for some microseconds, even when it fails. A transaction that
has read, and writes just then, is refused without SQLite's usual wait. So it is given a short one.
"""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import OperationalError
from django.db.backends.signals import connection_created
from django.dispatch import receiver

T = TypeVar("T")

OUR_PATIENCE, HOSTS_PATIENCE = 30, 0.05
FIRST_PAUSE, LONGEST_PAUSE = 0.0002, 0.02

turns: dict[str, threading.RLock] = {}  # By a database's alias.
os.register_at_fork(after_in_child=turns.clear)


def is_locked(error: BaseException) -> bool:
    return isinstance(error, OperationalError) and "database is locked" in str(error)


@contextmanager
def in_turn(connection: Any) -> Iterator[float]:
    """Queue this process's threads, which would each keep trying for the lock. Yield a deadline."""
    deadline = time.monotonic() + OUR_PATIENCE
    turn = turns.setdefault(connection.alias, threading.RLock())
    has_turn = turn.acquire(timeout=OUR_PATIENCE)
    try:
        yield deadline
    finally:
        if has_turn:
            turn.release()


def when_free(connection: Any, take_lock: Callable[[], T]) -> T:
    """Return ``take_lock()``, which on SQLite is tried again until nobody else holds the lock."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return take_lock()
    with in_turn(connection) as deadline:
        return keep_trying(connection, take_lock, deadline)


def keep_trying(connection: Any, take_lock: Callable[[], T], deadline: float) -> T:
    connection.ensure_connection()
    sqlite, pause = connection.connection, FIRST_PAUSE
    (usual,) = sqlite.execute("PRAGMA busy_timeout").fetchone()
    sqlite.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                return take_lock()
            except OperationalError as error:
                if not is_locked(error) or time.monotonic() > deadline:
                    raise
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE)
    finally:
        sqlite.execute(f"PRAGMA busy_timeout = {usual:d}")


def outwait(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    deadline = time.monotonic() + HOSTS_PATIENCE
    while True:
        is_last_try = many or time.monotonic() > deadline  # Many parameters may be an iterator.
        try:
            return execute(sql, params, many, context)
        except OperationalError as error:
            is_busy = getattr(error.__cause__, "sqlite_errorname", "") == "SQLITE_BUSY"
            if is_last_try or not is_busy or not is_upgrade(context["connection"], deadline):
                raise
        time.sleep(0.001)


def is_upgrade(connection: Any, deadline: float) -> bool:
    """Whether the statement was refused at once, and not after waiting out its timeout."""
    return bool(connection.in_atomic_block) and time.monotonic() < deadline + 10 * HOSTS_PATIENCE


@receiver(connection_created)
def guard(*, connection: Any, **kwargs: Any) -> None:
    if connection.vendor != "sqlite" or connection.is_in_memory_db():
        return
    is_deferred = connection.transaction_mode in (None, "DEFERRED")
    if is_deferred and outwait not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, outwait)  # execute_wrapper() pops from the end.
