"""Two threads for chores: one reads what other processes did, one writes our bookkeeping.

Only a process that serves starts them. Elsewhere (a command, a test inside its transaction)
nothing is cached and nothing is put off.
"""

import atexit
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar

from django.db import DataError, Error, IntegrityError, connections
from django.dispatch import Signal

from mcp_app.exceptions import log_failure

logger = logging.getLogger("mcp_app.background")

T = TypeVar("T")

FIRST_RETRY, RETRY = 0.05, 1
CHUNK = 5000

started = Signal()
stopped = Signal()
running = False
lock = threading.Lock()


def name_of(work: Any) -> str:
    return f"{work.__module__}.{work.__qualname__}"


@dataclass
class Chore:
    work: Callable[[], object]
    interval: float
    name: str
    due: float = 0
    failures: int = 0

    @property
    def is_failing(self) -> bool:
        # One failure is routine: the database closed a connection that had been idle.
        return self.failures > 1

    def run(self) -> None:
        self.due = monotonic() + self.interval
        try:
            self.work()
        except Exception as error:
            self.failures += 1
            if self.failures == 2:  # One entry for an outage, however long.
                log_failure(logger, self.name, error)
            self.due = min(self.due, monotonic() + (RETRY if self.is_failing else FIRST_RETRY))
            drop_dead_connections()
        else:
            if self.is_failing:
                logger.warning("%s works again.", self.name)
            self.failures = 0


def drop_dead_connections() -> None:
    connection: Any
    for connection in connections.all(initialized_only=True):
        with suppress(Exception):
            connection.close()
            # Left alone, psycopg's pool sleeps for seconds at each dead one that it comes to.
            if connection.vendor == "postgresql" and connection.pool and not connection.pool.closed:
                connection.pool.check()


class Worker:
    def __init__(self, name: str):
        self.name = name
        self.chores: list[Chore] = []
        self.alarm = threading.Event()

    def every(self, interval: float, work: Callable[[], object], name: str = "") -> Chore:
        self.chores.append(chore := Chore(work, interval, name or name_of(work)))
        self.alarm.set()
        return chore

    def hurry(self, chore: Chore) -> None:
        chore.due = 0
        if not self.alarm.is_set():
            self.alarm.set()

    def start(self) -> None:
        self.alarm = threading.Event()
        self.thread = threading.Thread(target=self.work, name=self.name, daemon=True)
        self.thread.start()

    def work(self) -> None:
        # One that was stuck while the process stopped and started again has been replaced.
        while running and self.thread is threading.current_thread():
            self.alarm.clear()
            for chore in self.chores:
                if chore.due <= monotonic():
                    chore.run()
            for connection in connections.all(initialized_only=True):
                if connection.settings_dict["OPTIONS"].get("pool"):
                    with suppress(Error):
                        connection.close()
            if running:
                self.alarm.wait(min((c.due - monotonic() for c in self.chores), default=None))
        connections.close_all()


reader = Worker("mcp_app.reader")
writer = Worker("mcp_app.writer")
batches: list["Batch[Any]"] = []


class Batch(Generic[T]):
    """Items written together off the request path, and kept (up to a limit) if that fails."""

    def __init__(self, write: Callable[[list[T]], object], interval: float, limit: int = 50_000):
        self.write = write
        self.items: deque[T] = deque(maxlen=limit)
        self.dropped = 0
        self.lock = threading.Lock()
        self.chore = writer.every(interval, self.flush, name_of(write))
        batches.append(self)

    def add(self, item: T, *, urgent: bool = False) -> None:
        if not running:
            try:
                self.write([item])
            except Exception as error:
                log_failure(logger, self.chore.name, error)
            return
        if len(self.items) == self.items.maxlen:
            self.dropped += 1
        self.items.append(item)
        if urgent:
            writer.hurry(self.chore)

    def flush(self) -> None:
        with self.lock:
            waiting = len(self.items)
            while waiting > 0:  # In parts, so that SQLite's lock is never held for long.
                self.write_next(min(waiting, CHUNK))
                waiting -= CHUNK
            if self.dropped:
                name, dropped, self.dropped = self.chore.name, self.dropped, 0
                logger.error("%s dropped %d items that it could not write in time.", name, dropped)

    def write_next(self, count: int) -> None:
        items = [self.items.popleft() for _ in range(count)]
        try:
            self.write(items)
        except (DataError, IntegrityError, ValueError) as error:
            # An item that can never be written must not hold up the rest.
            if count == 1:
                log_failure(logger, self.chore.name, error)
                return
            self.items.extendleft(reversed(items))
            self.write_next(count // 2)
            self.write_next(count - count // 2)
        except Exception:
            self.items.extendleft(reversed(items))
            raise


class BriefCache(Generic[T]):
    """Values that may be ``lifetime`` seconds stale, counted from before they were read."""

    def __init__(self, lifetime: float, limit: int = 10_000):
        self.lifetime = lifetime
        self.limit = limit
        self.entries: dict[Hashable, tuple[float, T]] = {}

    def get(self, key: Hashable, load: Callable[..., T], *args: Any) -> T:
        now = monotonic()
        entries = self.entries
        entry = entries.get(key)
        if entry is not None and now < entry[0]:
            return entry[1]
        value = load(*args)
        if running:
            if len(entries) >= self.limit:
                entries.clear()
            entries[key] = (now + self.lifetime, value)
        return value

    def discard(self, key: Hashable) -> None:
        self.entries.pop(key, None)

    def clear(self, **kwargs: Any) -> None:
        # A new dict, so that a load under way cannot put its stale value back.
        self.entries = {}


def start() -> None:
    global running
    with lock:
        if running:
            return
        running = True
        reader.start()
        writer.start()
    started.send(sender=None)


def start_outside_tests() -> None:
    """For our views. Only a test is in a transaction there, and threads would not see its rows."""
    if not running and not any(c.in_atomic_block for c in connections.all(initialized_only=True)):
        start()


@atexit.register
def stop() -> None:
    """End the threads and write what is waiting."""
    global running
    with lock:
        if not running:
            return
        running = False
    for worker in (reader, writer):
        worker.alarm.set()
        worker.thread.join(5)
    for batch in batches:
        try:
            batch.flush()
        except Exception as error:
            log_failure(logger, batch.chore.name, error)
    stopped.send(sender=None)


def forget_threads() -> None:
    global running, lock
    running, lock = False, threading.Lock()
    for batch in batches:
        batch.items.clear()
        batch.lock = threading.Lock()


os.register_at_fork(after_in_child=forget_threads)
