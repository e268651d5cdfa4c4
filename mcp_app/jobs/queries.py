"""What a job's own queries do that others' do not: notice a stop, and queue for SQLite's lock."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import monotonic
from typing import Any

from django.db import OperationalError, connections

from mcp_app.exceptions import Cancelled
from mcp_app.jobs.reporting import Reporter
from mcp_app.runtime.sqlite import is_locked

UNWINDING = ("SAVEPOINT", "RELEASE", "ROLLBACK")
# SQLite refuses at once, without waiting, where waiting could never end.
WAITED = 0.1


@contextmanager
def supervised(reporter: Reporter) -> Iterator[None]:
    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(partial(run_query, reporter)))
        yield


def run_query(reporter: Reporter, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
    _, many, context = rest
    connection = context["connection"]
    can_repeat = connection.vendor == "sqlite" and not (many or connection.in_atomic_block)
    if begins := can_repeat and str(sql).startswith("BEGIN"):
        # Spilling changes into the file would lock out readers too, until the commit.
        connection.connection.execute("PRAGMA cache_spill = OFF")
    while True:
        # Only once, so that the job can still clean up after itself.
        if reporter.stopped and not reporter.noticed and not str(sql).startswith(UNWINDING):
            reporter.noticed = True
            raise Cancelled("The job was stopped.")
        started = monotonic()
        try:
            outcome = execute(sql, *rest)
        except OperationalError as error:
            is_queued = is_locked(error) and monotonic() > started + WAITED
            if not (can_repeat and is_queued) or reporter.noticed or started > reporter.deadline:
                raise
        else:
            if begins:
                reporter.lock = connection, monotonic()
            return outcome
