"""Keeping our bookkeeping from failing the host's transactions on SQLite.

Our try for the lock holds part of it for some microseconds, even when it fails. A transaction that
has read, and writes just then, is refused without SQLite's usual wait. So it is given a short one.
"""

import time
from collections.abc import Callable
from typing import Any

from django.db import OperationalError
from django.db.backends.signals import connection_created
from django.dispatch import receiver

PATIENCE = 0.05


def is_locked(error: BaseException) -> bool:
    return isinstance(error, OperationalError) and "database is locked" in str(error)


def outwait(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    deadline = time.monotonic() + PATIENCE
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
    return bool(connection.in_atomic_block) and time.monotonic() < deadline + 10 * PATIENCE


@receiver(connection_created)
def guard(*, connection: Any, **kwargs: Any) -> None:
    if connection.vendor != "sqlite" or connection.is_in_memory_db():
        return
    is_deferred = connection.transaction_mode in (None, "DEFERRED")
    if is_deferred and outwait not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, outwait)  # execute_wrapper() pops from the end.
