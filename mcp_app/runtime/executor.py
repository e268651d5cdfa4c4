"""The bounded pool of threads on which all synchronous work runs."""

import asyncio
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from functools import partial
from itertools import chain
from queue import SimpleQueue
from typing import Any

from django.db import Error, connections
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal, ToolError
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.turns import Turn, turns

logger = logging.getLogger("mcp_app.pool")

LONG_SLEEP, IDLE_SECONDS = 0.1, 3


class Worker(threading.local):
    """What the pool keeps for each of its threads."""

    # As of the last one that it opened, since Django's own list is slow to read for every job.
    connections: list[Any] | None = None
    ended_at = 0.0


worker = Worker()


@receiver(connection_created)
def note_connection(**kwargs: Any) -> None:
    if worker.connections is not None:
        worker.connections[:] = connections.all(initialized_only=True)


def close_old_connections() -> None:
    for connection in worker.connections or ():
        connection.close_if_unusable_or_obsolete()


class Pool:
    """A ``ThreadPoolExecutor`` whose jobs treat connections as Django's requests do.

    It exists only while it is in use, so an idle process has none of its threads or connections.

    The executor is asked for one thread at a time, which works until no job is left. Before each
    job it asks for the next thread, so a burst of quick jobs costs one switch of threads, and a
    job that blocks delays no other.
    """

    def __init__(self, name: str, get_size: Callable[[], int]):
        self.name = name
        self.get_size = get_size
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.executor: ThreadPoolExecutor | None = None
        self.lock = threading.Lock()
        self.jobs: deque[Callable[[], object]] = deque()
        self.has_asked = False  # For a thread that has yet to begin.
        self.submitted = self.ended = 0

    @property
    def is_full(self) -> bool:
        return self.submitted - self.ended >= conf.MAX_QUEUE + self.get_size()

    def submit(self, job: Callable[[], object]) -> None:
        with self.lock:
            self.submitted += 1
            self.jobs.append(job)
            if not self.has_asked:
                self.ask_for_thread()

    def ask_for_thread(self) -> None:
        try:
            self.executor = self.executor or self.start()
            self.executor.submit(self.work)
            self.has_asked = True
        except RuntimeError as error:  # The system's limit. The threads that exist will do the job.
            log_failure(logger, "Starting a thread", error)

    def work(self) -> None:
        with self.lock:
            self.has_asked = False
            job = self.take()
        if job and time.monotonic() > worker.ended_at + LONG_SLEEP:  # CONN_MAX_AGE may have passed.
            attempt(close_old_connections)
        while job:
            attempt(job)
            attempt(close_old_connections)
            worker.ended_at = time.monotonic()
            with self.lock:
                self.ended += 1
                job = self.take()

    def take(self) -> Callable[[], object] | None:
        if len(self.jobs) > 1 and not self.has_asked:
            self.ask_for_thread()
        return self.jobs.popleft() if self.jobs else None

    def start(self) -> ThreadPoolExecutor:
        def begin() -> None:
            worker.connections = []
            used.append(worker.connections)

        used: list[list[Any]] = []
        executor = ThreadPoolExecutor(self.get_size(), self.name, initializer=begin)
        threading.Thread(None, self.end_when_idle, self.name, [executor, used], daemon=True).start()
        return executor

    def end_when_idle(self, executor: ThreadPoolExecutor, used: list[list[Any]]) -> None:
        while True:
            ended = self.ended
            time.sleep(IDLE_SECONDS)
            with self.lock:
                if self.submitted == ended:
                    self.executor = None
                    break
        executor.shutdown()
        for connection in chain.from_iterable(used):
            connection.inc_thread_sharing()
            with suppress(Error):
                connection.close()


def attempt(step: Callable[[], object]) -> None:
    try:
        step()
    except BaseException as error:  # Nobody reads the future.
        log_failure(logger, "A step", error)


pool = Pool("mcp_app.pool", lambda: conf.THREADS)
# One change can wake thousands of listening streams, and no call should queue behind those.
listeners = Pool("mcp_app.listeners", lambda: max(conf.THREADS // 8, 1))


class LentThread(Executor):
    """Runs a coroutine's ``sync_to_async`` calls on one pool thread, inside ``scope``.

    The thread is borrowed at the first such call, so a coroutine that makes none holds none.
    A task that it leaves behind goes on outside the scope, on any of the pool's threads.
    """

    has_ended = False

    def __init__(self, scope: AbstractContextManager[Any], user: str = "", component: Any = None):
        self.scope = scope
        self.holders = user, component
        self.queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] | None = None

    @property
    def is_borrowed(self) -> bool:
        return self.queue is not None

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        work = partial(fn, *args, **kwargs)
        if self.has_ended:
            pool.submit(partial(fulfil, future, work))
            return future
        if self.queue is None:
            self.borrow()
        assert self.queue is not None
        self.queue.put((future, work))
        return future

    def borrow(self) -> None:
        self.turn = Turn(
            *self.holders, partial(pool.submit, partial(copy_context().run, self.serve))
        )
        self.queue = SimpleQueue()
        try:
            if turns.take(self.turn):
                self.turn.start()
        except Refusal as refusal:
            self.queue = None
            raise ToolError(str(refusal)) from None

    def serve(self) -> None:
        assert self.queue is not None
        failure = None
        try:
            self.scope.__enter__()
        except Exception as error:
            failure = error
        for future, work in iter(self.queue.get, None):
            fulfil(future, work, failure)
        turns.end(self.turn)

    async def give_back(self, error: BaseException | None) -> None:
        if self.queue is None:
            self.has_ended = True
            return
        kind, traceback = (None, None) if error is None else (type(error), error.__traceback__)
        left = self.submit(self.scope.__exit__, kind, error, traceback)
        self.queue.put(None)
        self.has_ended = True
        await asyncio.shield(asyncio.wrap_future(left))


def fulfil(future: Future[Any], work: Callable[[], Any], failure: Exception | None = None) -> None:
    if future.set_running_or_notify_cancel():
        try:
            if failure:
                raise failure
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
