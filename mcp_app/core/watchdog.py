"""Stopping the statement that a cancelled or overdue call is waiting for."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from time import monotonic
from typing import Any, Self

from django.db import DatabaseError

from mcp_app.core.context import Call
from mcp_app.runtime.failures import log_failure

logger = logging.getLogger("mcp_app.calls")

SECONDS_BETWEEN_CHECKS = 0.05
IDLE_CHECKS = 40
# A statement of the project's own gets this long anyway, so that it can tidy up or finish a step.
GRACE = 0.5


class StatementWatch:
    """In its block, ``connection`` works on a statement only for as long as ``call`` lasts."""

    def __init__(self, connection: Any, call: Call | None, grace: float = 0):
        self.connection = connection
        self.call = call
        self.spared_until = monotonic() + grace
        # MySQL's driver answers no other thread while a statement runs.
        self.session = connection.connection.thread_id() if connection.vendor == "mysql" else None
        # Held while a statement is being cancelled, so that this never hits one after the block.
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        watchdog.add(self)
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        with self.lock:
            watchdog.limits.discard(self)
        if self.call and isinstance(error, DatabaseError) and monotonic() > self.spared_until:
            self.call.check_cancelled()

    def is_over(self) -> bool:
        now, call = monotonic(), self.call
        if call is None or now < self.spared_until:
            return False
        return now > call.deadline or call.peer.cancelled

    def cancel(self) -> None:
        """Stop the running statement, from another thread."""
        connection, driver = self.connection, self.connection.connection
        if connection.vendor == "sqlite":
            driver.interrupt()
        elif connection.vendor == "postgresql":
            driver.cancel()
        else:
            with closing(connection.get_new_connection(connection.get_connection_params())) as new:
                new.cursor().execute("KILL QUERY %s", [self.session])


def watch_statement(call: Call, execute: Callable[..., Any], *statement: Any) -> Any:
    """An execute wrapper. Once the call has its result, what is left runs to its end."""
    if call.result is not None:
        return execute(*statement)
    with StatementWatch(statement[-1]["connection"], call, GRACE):
        return execute(*statement)


class Watchdog:
    """A thread that lives while there are limits to watch, and a little longer."""

    def __init__(self) -> None:
        self.limits: set[StatementWatch] = set()
        self.lock = threading.Lock()
        self.thread: threading.Thread | None = None

    def add(self, limit: StatementWatch) -> None:
        with self.lock:
            if not (self.thread and self.thread.is_alive()):  # A fork keeps no threads.
                self.thread = threading.Thread(target=self.run, name="mcp_app.limits", daemon=True)
                self.thread.start()
            self.limits.add(limit)

    def run(self) -> None:
        idle = 0
        while True:
            time.sleep(SECONDS_BETWEEN_CHECKS)
            with self.lock:
                limits = list(self.limits)
                idle = 0 if limits else idle + 1
                if idle > IDLE_CHECKS:
                    self.thread = None
                    return
            for limit in limits:
                self.check(limit)

    def check(self, limit: StatementWatch) -> None:
        try:
            if limit.is_over():
                with limit.lock:
                    if limit in self.limits:
                        limit.cancel()
        except Exception as error:
            self.limits.discard(limit)
            log_failure(logger, "Cancelling a statement", error)


watchdog = Watchdog()
