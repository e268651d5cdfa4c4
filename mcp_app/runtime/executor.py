"""The bounded pool of threads on which all synchronous work runs."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from queue import SimpleQueue
from time import monotonic
from typing import Any

from django.db import connections
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal, ToolError, log_failure
from mcp_app.runtime.turns import Turn, turns

logger = logging.getLogger("mcp_app.pool")

Job = Callable[[], None]

LONG_SLEEP = 0.1


class Opened(threading.local):
    """A thread's connections, as of when it last opened one. Django's own list is slow to read."""

    connections: Sequence[Any] = ()


opened = Opened()


@receiver(connection_created)
def note_connection(**kwargs: Any) -> None:
    opened.connections = connections.all(initialized_only=True)


def close_old_connections() -> None:
    for connection in opened.connections:
        connection.close_if_unusable_or_obsolete()


class Pool:
    """Wakes one thread at a time, and each wakes the next only if work is left.

    A burst of quick jobs thus costs one thread switch where ``ThreadPoolExecutor`` pays one for
    each, while a job that blocks still delays no other.
    """

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.jobs: deque[Job] = deque()
        self.backlog: deque[Job] = deque()
        self.backlog_is_next = False
        self.idle: list[threading.Lock] = []
        self.lock = threading.Lock()
        self.size = 0
        self.waking = False

    @property
    def is_full(self) -> bool:
        return len(self.jobs) >= conf.MAX_QUEUE

    def submit(self, job: Job, *, backlog: bool = False) -> None:
        """The ``backlog`` alternates with other jobs, so that a call never queues behind the
        thousands of streams that one change can wake.
        """
        (self.backlog if backlog else self.jobs).append(job)
        if not self.waking:
            self.wake()

    def wake(self) -> None:
        with self.lock:
            if self.waking or not (self.idle or self.size < conf.THREADS):
                return
            self.waking = True
            if self.idle:
                self.idle.pop().release()
                return
            self.size += 1
        try:
            threading.Thread(target=self.work, name="mcp_app.pool", daemon=True).start()
        except RuntimeError as error:  # The system's limit. The threads that exist will do the job.
            log_failure(logger, "Starting a thread", error)
            with self.lock:
                self.size -= 1
                self.waking = False
            if self.idle:
                self.wake()

    def next_job(self) -> Job | None:
        if self.backlog:
            self.backlog_is_next = not self.backlog_is_next
            if self.backlog_is_next or not self.jobs:
                return self.backlog.popleft()
        return self.jobs.popleft() if self.jobs else None

    def work(self) -> None:
        sleep = threading.Lock()
        sleep.acquire()
        self.waking = False
        while True:
            with self.lock:
                job = self.next_job()
                if job is None:
                    self.idle.append(sleep)
            if job is None:
                since = monotonic()
                sleep.acquire()
                self.waking = False
                if monotonic() - since > LONG_SLEEP:  # CONN_MAX_AGE may have passed meanwhile.
                    attempt(close_old_connections)
                continue
            if (self.jobs or self.backlog) and not self.waking:
                self.wake()
            attempt(job)
            attempt(close_old_connections)


def attempt(job: Job) -> None:
    try:
        job()
    except BaseException as error:  # Even sys.exit() must not cost the pool a thread.
        log_failure(logger, "A step", error)


pool = Pool()


class LentThread(Executor):
    """Runs a coroutine's ``sync_to_async`` calls on one pool thread, inside ``scope``.

    The thread is borrowed at the first such call, so a coroutine that makes none holds none.
    """

    def __init__(self, scope: AbstractContextManager[Any], user: str = "", component: Any = None):
        self.scope = scope
        self.holders = user, component
        self.queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] | None = None

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self.queue is None:
            self.borrow()
        assert self.queue is not None
        future: Future[Any] = Future()
        self.queue.put((future, lambda: fn(*args, **kwargs)))
        return future

    def borrow(self) -> None:
        self.turn = Turn(*self.holders, lambda: pool.submit(self.serve))
        self.queue = SimpleQueue()
        self.queue.put((Future(), self.scope.__enter__))
        try:
            if turns.take(self.turn):
                self.turn.start()
        except Refusal as refusal:
            self.queue = None
            raise ToolError(str(refusal)) from None

    def serve(self) -> None:
        assert self.queue is not None
        for future, work in iter(self.queue.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
        turns.end(self.turn)

    async def give_back(self, error: BaseException | None) -> None:
        if self.queue is not None:
            left = self.submit(self.scope.__exit__, error and type(error), error, None)
            self.queue.put(None)
            await asyncio.shield(asyncio.wrap_future(left))
