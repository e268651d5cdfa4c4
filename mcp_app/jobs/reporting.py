"""The far end of a job's call: where its progress goes, and how it learns that it must stop."""

import asyncio
import logging
import math
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, NamedTuple, Self

from django.db import Error, OperationalError, connections

from mcp_app.conf import conf
from mcp_app.core.context import Call, LogLevel, Peer
from mcp_app.core.withdrawal import WithdrawalGuard
from mcp_app.exceptions import Cancelled
from mcp_app.inputs import codec
from mcp_app.jobs import heartbeats, records
from mcp_app.models import Job
from mcp_app.runtime import tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.guards import wrapping
from mcp_app.runtime.internals import unpooled
from mcp_app.runtime.sqlite import is_locked

logger = logging.getLogger("mcp_app.jobs")

# Reports that come closer together than this are sent as one.
PACE = 0.025
UNPACED_INLINE = 100
MAX_TEXT = 2000
MAX_LOGS = 50
CHECK_PATIENCE = 2
ASYNC_CHECK = 0.1
IDLE_SECONDS = 2
STOPPED = "The job was stopped."
UNWINDING = ("SAVEPOINT", "RELEASE", "ROLLBACK")
# SQLite refuses at once, without waiting, where waiting could never end.
WAITED = 0.1
SQLITE_TIMEOUT = 5  # Python's default.
HOLDS_LOCK = (
    "The job %r has held SQLite's write lock for %g seconds, so other writes now get 'database is "
    "locked' until it ends. Let it write at its end, declare it with atomic=False and commit in "
    "parts, or use PostgreSQL."
)


class Lock(NamedTuple):
    """A transaction on SQLite that a job has begun."""

    connection: Any
    since: float

    @property
    def is_held(self) -> bool:
        driver = self.connection.connection
        return bool(self.connection.in_atomic_block and driver and driver.in_transaction)


class Reporter(Peer):
    stopped = False
    outage: OperationalError | None = None  # Set if it stopped for want of the database.
    noticed = False  # Whether the call has been told so.
    call: Call | None = None  # While it is being made.
    sent_at = -math.inf

    def __init__(self, job: Job):
        self.job = job
        self.tenant = tenants.current()
        self.name = job.call["client"]
        self.capabilities = job.call["capabilities"]
        self.report: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass

    @contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        yield

    def update(self, **news: Any) -> None:
        self.report = self.report | news  # A new one, since another thread reads it.

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        if math.isfinite(progress):
            total = None if total is None or not math.isfinite(total) else float(total)
            # A file's name can hold a lone surrogate, which would fail every heartbeat from now on.
            text = str(message or "")[:MAX_TEXT].encode(errors="replace").decode()
            self.update(progress=float(progress), total=total, message=text)

    def log(self, level: LogLevel, data: Any, logger: str | None) -> None:
        text = codec.encode(data).decode()
        data = codec.decode(text) if len(text) <= MAX_TEXT else text[:MAX_TEXT]
        logs = self.report.get("logs", [])
        number = [self.job.runs, logs[-1][0][1] + 1 if logs else 0]
        self.update(logs=[*logs[1 - MAX_LOGS :], [number, level, data, logger]])

    def seal(self) -> bool:
        return heartbeats.seal(self.job)


class InlineReporter(Reporter):
    """For a job that runs inside the call that made it, as in a test."""

    relayed = 0

    def __init__(self, job: Job, listener: Peer):
        super().__init__(job)
        self.listener = listener

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        super().progress(progress, total, message)
        if self.relayed < UNPACED_INLINE or monotonic() >= self.sent_at + PACE:
            self.relayed, self.sent_at = self.relayed + 1, monotonic()
            self.listener.progress(progress, total, message)


class WorkerReporter(Reporter):
    """For a job on a worker. The monitor's thread writes for it, outside its transaction."""

    has_news = False
    has_warned = False
    lock: Lock | None = None
    undone: Any = None  # The connection whose transaction the monitor has rolled back.

    def __enter__(self) -> Self:
        self.querying = threading.RLock()
        self.checked_at = self.beat_at = self.renewed_at = self.reviewed_at = monotonic()
        monitor.add(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        monitor.reporters.discard(self)

    def ask(self, question: Callable[[], object], patience: float) -> bool:
        """Have the monitor put a question to the database, outside the job's transaction."""
        answer: Future[bool] = Future()

        def settle() -> None:
            try:
                answer.set_result(bool(self.outside(question)))
            except Exception as error:
                answer.set_exception(error)

        monitor.errands.put(settle)
        return answer.result(patience)

    def outside(self, work: Callable[[], object]) -> object:
        try:
            with self.tenant.enter():
                return work()
        except Error:  # The database may have closed a connection that was idle.
            disconnect()
            with self.tenant.enter():
                return work()

    @property
    def cancelled(self) -> bool:  # type: ignore[override]
        now = monotonic()
        if not self.stopped and now >= self.checked_at + records.FRESHNESS:
            try:
                if not self.ask(lambda: heartbeats.held(self.job).exists(), CHECK_PATIENCE):
                    self.stopped = True
                self.checked_at = now
            except (Error, TimeoutError):
                # Once the lease is over another run may have begun, so this one must not go on.
                self.stopped = now > self.renewed_at + conf.JOB_LEASE - 2 * CHECK_PATIENCE
                self.outage = OperationalError() if self.stopped else None
                self.checked_at = monotonic() + CHECK_PATIENCE
        self.noticed = self.stopped
        return self.stopped

    async def attend(self, work: Awaitable[Any]) -> Any:
        """Interrupt an async job that has been stopped, whatever it is awaiting."""
        task = asyncio.ensure_future(work)
        while not task.done():
            await asyncio.wait([task], timeout=ASYNC_CHECK)
            if self.stopped and not self.noticed:
                self.noticed = task.cancel()
        if task.cancelled():
            raise Cancelled(STOPPED)
        return task.result()

    def update(self, **news: Any) -> None:
        super().update(**news)
        if not self.has_news:
            self.has_news = True
            monitor.errands.put(lambda: None)

    def seal(self) -> bool:
        try:
            return self.ask(super().seal, conf.JOB_LEASE)
        except TimeoutError as error:
            raise OperationalError("The database did not answer.") from error

    @contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        self.call = call
        try:
            with ExitStack() as stack:
                for connection in connections.all():
                    stack.enter_context(wrapping(connection, partial(self.run_query, call)))
                yield
        finally:
            with self.querying:
                self.call = self.lock = None

    def run_query(self, call: Call, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        """Notice a stop. On SQLite, queue for the lock for as long as the job may take."""
        _, many, context = rest
        connection, is_unwinding = context["connection"], str(sql).startswith(UNWINDING)
        if call.guard.writes.has_committed and "has_committed" not in self.report:
            self.update(has_committed=True)
        with self.querying:
            if self.undone is connection and connection.in_atomic_block:
                if is_unwinding:
                    return None
                raise Cancelled(STOPPED)
            is_free = connection.vendor == "sqlite" and not connection.connection.in_transaction
            if begins := is_free and str(sql).startswith("BEGIN"):
                # Spilling changes into the file would lock out readers too, until the commit.
                connection.connection.execute("PRAGMA cache_spill = OFF")
            while True:
                # Only once, so that the job can still clean up after itself.
                if self.stopped and not self.noticed and not is_unwinding:
                    self.noticed = True
                    raise Cancelled(STOPPED)
                started = monotonic()
                try:
                    outcome = execute(sql, *rest)
                except OperationalError as error:
                    is_queued = is_free and is_locked(error) and monotonic() > started + WAITED
                    if many or not is_queued or self.noticed or started > call.deadline:
                        raise
                else:
                    if begins and connection.connection.in_transaction:
                        self.lock, self.undone = Lock(connection, monotonic()), None
                    return outcome

    @property
    def due(self) -> float:
        if self.has_news:
            return self.sent_at + PACE
        return self.beat_at + beat_interval()

    def beat(self) -> None:
        self.beat_at = now = monotonic()
        if has_news := self.has_news:
            self.has_news, self.sent_at = False, now
        call, lock = self.call, self.lock if self.lock and self.lock.is_held else None
        if heartbeats.beat(self.job, self.report | ({"holds_lock": True} if lock else {})):
            self.renewed_at = now
        else:
            self.stopped = True
        if has_news:
            records.changed.send(Job, job_id=self.job.pk)
        if call and not self.stopped:
            self.review(call)
        if self.stopped:
            self.release_lock()
        elif lock and not self.has_warned:
            self.warn_of_lock(lock)

    def review(self, call: Call) -> None:
        """Stop a job that is out of time, or that would not be allowed to commit anyway."""
        cause = records.overdue(call.component) if monotonic() > call.deadline else ""
        if not cause and monotonic() >= self.reviewed_at + beat_interval() / 2:
            self.reviewed_at, cause = monotonic(), why_withdrawn(call)
        if cause:
            self.job.report = self.report
            # Only the verdict. Writing the row would wait for the job's own lock.
            detail = records.with_fate(self.job, cause)
            self.stopped = heartbeats.stop(self.job, Job.State.FAILED, detail)

    def release_lock(self) -> None:
        """Roll back a stopped job on SQLite, where other writers would wait for it to notice."""
        if not self.querying.acquire(blocking=False):
            return
        try:
            if self.lock and self.lock.is_held and not self.noticed:
                self.undone, self.lock = self.lock.connection, None
                self.undone.set_rollback(True)
                self.undone.connection.rollback()
        finally:
            self.querying.release()

    def warn_of_lock(self, lock: Lock) -> None:
        """The errors that others then get do not say whose lock it is."""
        timeout = lock.connection.settings_dict["OPTIONS"].get("timeout", SQLITE_TIMEOUT)
        if monotonic() > lock.since + timeout:
            self.has_warned = True
            logger.warning(HOLDS_LOCK, self.job.tool, timeout)


def why_withdrawn(call: Call) -> str:
    guard = call.guard
    if call.component.read_only or not isinstance(guard, WithdrawalGuard) or guard.is_own_doing:
        return ""
    return (cause := guard.find_cause()) and f"{cause}."


def beat_interval() -> float:
    return min(1, conf.JOB_LEASE / 6)


def disconnect() -> None:
    with suppress(Error):
        connections.close_all()


class Monitor:
    """One thread, and so one connection, for the heartbeats of all jobs that this process runs."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.reporters: set[WorkerReporter] = set()
        self.errands: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.lock = threading.Lock()
        self.is_running = self.is_failing = False

    def add(self, reporter: WorkerReporter) -> None:
        with self.lock:
            self.reporters.add(reporter)
            if not self.is_running:
                threading.Thread(target=self.work, name="mcp_app.monitor", daemon=True).start()
                self.is_running = True

    def work(self) -> None:
        for alias, settings in connections.settings.items():
            if settings["OPTIONS"].get("pool"):  # The jobs that wait for us may hold all of it.
                connections[alias] = unpooled(connections[alias])
        busy_at = monotonic()
        while not self.retire(busy_at):
            reporters = tuple(self.reporters)
            for reporter in reporters:
                busy_at = monotonic()
                if reporter.due <= busy_at:
                    self.tend(reporter)
            # Never longer than to a new job's first beat, so that starting one need not wake this.
            pause = min([beat_interval(), *(each.due - monotonic() for each in reporters)])
            with suppress(Empty):
                self.errands.get(timeout=max(pause, 0))()
        disconnect()

    def retire(self, busy_at: float) -> bool:
        with self.lock:
            self.is_running = bool(self.reporters) or monotonic() < busy_at + IDLE_SECONDS
            return not self.is_running

    def tend(self, reporter: WorkerReporter) -> None:
        try:
            reporter.outside(reporter.beat)
            self.is_failing = False
        except Exception as error:
            if not self.is_failing:  # One entry for an outage, however long.
                log_failure(logger, "A job's heartbeat", error)
            self.is_failing = True


monitor = Monitor()
