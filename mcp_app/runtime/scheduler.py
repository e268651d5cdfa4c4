"""Background work, on two threads: one for chores that only read, one for those that may wait.

Nothing runs unless it is asked for, and each run is in the tenant that asked. A chore returns the
seconds until it should run again, or None. ``mcp_app/chores.py`` lists them all.
"""

import atexit
import logging
import math
import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import Any, Generic, TypeVar

from django.db import DataError, IntegrityError, connections
from django.dispatch import Signal, receiver

from mcp_app.runtime import mode, tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.tenants import Tenant

logger = logging.getLogger("mcp_app.background")

T = TypeVar("T")
Chore = Callable[[], float | None]
Run = tuple[Chore, Tenant | None]

FIRST_RETRY, RETRY = 0.05, 1
LINGER = 1  # A thread keeps its connections only if it has more to do within this time.
HOUSEKEEPING_IN_USE, HOUSEKEEPING_IDLE = 300, 3600
CHUNK = 2000

stopping = Signal()  # Sent while all still works. A receiver may wait for its work to end.


def name_of(work: Any) -> str:
    work = getattr(getattr(work, "__self__", None), "write", work)  # A batch's flush().
    return f"{work.__module__}.{work.__qualname__}"


class ChoreThread:
    """Starts when it is first given something to do."""

    def __init__(self, name: str):
        self.name = name
        self.reset()

    def reset(self) -> None:
        self.due: dict[Run, float] = {}
        self.failures: Counter[Run] = Counter()
        self.changed = threading.Condition()
        self.thread: threading.Thread | None = None

    def add(self, run: Run, delay: float) -> None:
        moment = monotonic() + delay
        with self.changed:
            if moment >= self.due.get(run, math.inf):
                return
            self.due[run] = moment
            self.changed.notify()
            if self.thread is None:
                thread = threading.Thread(None, Context().run, self.name, [self.work], daemon=True)
                thread.start()
                self.thread = thread

    def work(self) -> None:
        while True:
            with self.changed:
                if self.thread is not threading.current_thread():
                    break
                run = min(self.due, key=self.due.__getitem__, default=None)
                pause = self.due[run] - monotonic() if run else HOUSEKEEPING_IDLE
                if run and pause <= 0:
                    del self.due[run]
                elif pause <= LINGER or not open_connections():
                    self.changed.wait(pause)
                    continue
            if run and pause <= 0:
                self.perform(run)
            for connection in open_connections():
                if pause > 0 or connection.settings_dict["OPTIONS"].get("pool"):
                    close(connection)
        connections.close_all()

    def perform(self, run: Run) -> None:
        chore, tenant = run
        try:
            with tenant.enter() if tenant else tenants.observing():
                again = chore()
        except Exception as error:
            self.failures[run] += 1
            # One failure is routine: the database closed a connection that had been idle.
            if self.failures[run] == 2:  # One entry for an outage, however long.
                log_failure(logger, name_of(chore), error)
            # Ever more rarely, since its tenant may be gone for good. A poll ends with its streams.
            again = RETRY if chore in polls else RETRY * max(self.failures[run] / 10, 1)
            again = FIRST_RETRY if self.failures[run] == 1 else again
            drop_dead_connections()
        else:
            if self.failures.pop(run, 0) > 1:
                logger.warning("%s works again.", name_of(chore))
        if again is None and chore in housekeeping:
            again = HOUSEKEEPING_IDLE
        if again is not None and self.thread is threading.current_thread():
            self.add(run, again)

    def stop(self) -> None:
        with self.changed:
            thread, self.thread = self.thread, None
            self.due.clear()
            self.failures.clear()
            self.changed.notify_all()
        if thread:
            thread.join(5)


def open_connections() -> list[Any]:
    return [each for each in connections.all(initialized_only=True) if is_open(each)]


def is_open(connection: Any) -> bool:
    # Closing does nothing to a database in memory.
    in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    return connection.connection is not None and not in_memory


def close(connection: Any) -> None:
    with suppress(Exception):
        connection.close()


def drop_dead_connections() -> None:
    connection: Any
    for connection in connections.all(initialized_only=True):
        close(connection)
        with suppress(Exception):
            # Left alone, psycopg's pool sleeps for seconds at each dead one that it comes to.
            if connection.vendor == "postgresql" and connection.pool and not connection.pool.closed:
                connection.pool.check()


quick, slow = ChoreThread("mcp_app.reader"), ChoreThread("mcp_app.writer")
# Both are filled from mcp_app/chores.py.
polls: list[Chore] = []
housekeeping: list[Chore] = []
last_kept: dict[Tenant, float] = {}
batches: list["Batch[Any]"] = []


def schedule(chore: Chore, delay: float = 0, *, tenant: Tenant | None = None) -> None:
    """Run a chore within ``delay`` seconds, if this process serves."""
    if mode.is_serving():
        (quick if chore in polls else slow).add((chore, tenant or tenants.current()), delay)


def failing() -> list[str]:
    counts = quick.failures.copy() + slow.failures.copy()
    return sorted({name_of(chore) for (chore, _), count in counts.items() if count > 1})


def note_use(tenant: Tenant) -> None:
    """Nothing lists a project's tenants, so each is looked after once it has been seen."""
    if monotonic() > last_kept.get(tenant, -math.inf) + HOUSEKEEPING_IN_USE and mode.is_serving():
        last_kept[tenant] = monotonic()
        for chore in housekeeping:
            schedule(chore, tenant=tenant)


def start_housekeeping() -> None:
    if tenant := tenants.usual():
        note_use(tenant)


@receiver(mode.started)
def begin(**kwargs: Any) -> None:
    slow.add((start_housekeeping, None), 0)


class Batch(Generic[T]):
    """Items written together off the request path, and kept (up to a limit) if that fails."""

    def __init__(self, write: Callable[[list[T]], object], interval: float, limit: int = 50_000):
        self.write = write
        self.interval = interval
        self.limit = limit
        self.reset()
        batches.append(self)

    def reset(self) -> None:
        self.items: dict[Tenant, deque[T]] = {}
        self.dropped = 0
        self.lock = threading.Lock()

    def add(self, item: T, *, urgent: bool = False, tenant: Tenant | None = None) -> None:
        tenant = tenant or tenants.current()
        if not mode.is_serving():
            try:
                with tenant.enter():
                    self.write([item])
            except Exception as error:
                log_failure(logger, name_of(self.write), error)
            return
        items = self.items.setdefault(tenant, deque(maxlen=self.limit))
        self.dropped += len(items) == self.limit
        items.append(item)
        slow.add((self.flush, tenant), 0 if urgent else self.interval)

    def flush(self) -> None:
        """Write what the current tenant has waiting."""
        with self.lock:
            items = self.items.get(tenants.current(), deque())
            waiting = len(items)
            while waiting > 0:  # In parts, so that SQLite's lock is never held for long.
                self.write_next(items, min(waiting, CHUNK))
                waiting -= CHUNK
            if self.dropped:
                name, dropped, self.dropped = name_of(self.write), self.dropped, 0
                logger.error("%s dropped %d items that it could not write in time.", name, dropped)

    def write_next(self, items: deque[T], count: int) -> None:
        taken = [items.popleft() for _ in range(count)]
        try:
            self.write(taken)
        except (DataError, IntegrityError, ValueError) as error:
            # An item that can never be written must not hold up the rest.
            if count == 1:
                log_failure(logger, name_of(self.write), error)
                return
            items.extendleft(reversed(taken))
            self.write_next(items, count // 2)
            self.write_next(items, count - count // 2)
        except Exception:
            items.extendleft(reversed(taken))
            raise


@atexit.register
def stop() -> None:
    """End the threads and write what is waiting."""
    if mode.process is not mode.Mode.SERVING:
        return
    stopping.send_robust(sender=None)
    mode.end()
    quick.stop()
    slow.stop()
    last_kept.clear()
    for batch in batches:
        for tenant in [tenant for tenant, items in batch.items.copy().items() if items]:
            try:
                with tenant.enter():
                    batch.flush()
            except Exception as error:
                log_failure(logger, name_of(batch.write), error)
        batch.reset()


def forget_threads() -> None:
    mode.end()
    last_kept.clear()
    quick.reset()
    slow.reset()
    for batch in batches:
        batch.reset()


os.register_at_fork(after_in_child=forget_threads)
