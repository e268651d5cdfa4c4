"""The far end of a job's call: where its progress goes, and how it learns that it must stop."""

import asyncio
import logging
import math
from collections.abc import Awaitable
from time import monotonic
from typing import Any, Self

from django.db import Error, OperationalError

from mcp_app.conf import conf
from mcp_app.core.context import LogLevel, Peer
from mcp_app.exceptions import Cancelled
from mcp_app.inputs import codec
from mcp_app.jobs import pulses, records
from mcp_app.jobs.monitor import beat_interval, monitor
from mcp_app.models import Job

logger = logging.getLogger("mcp_app.jobs")

# Reports that come closer together than this are sent as one.
PACE = 0.025
UNPACED_INLINE = 100
MAX_TEXT = 2000
MAX_LOGS = 50
CHECK_PATIENCE = 2
ASYNC_CHECK = 0.1
SQLITE_TIMEOUT = 5  # Python's default.
HOLDS_LOCK = (
    "The job %r has held SQLite's write lock for %g seconds, so other writes now get 'database is "
    "locked' until it ends. Let it write at its end, declare it with atomic=False and commit in "
    "parts, or use PostgreSQL."
)


class Reporter(Peer):
    stopped = False
    outage: OperationalError | None = None  # Set if it stopped for want of the database.
    noticed = False  # Whether the call has been told so.
    deadline = math.inf
    overdue = ""  # What to say once the deadline has passed.
    sent_at = -math.inf
    lock: tuple[Any, float] | None = None  # Its latest SQLite transaction's connection and start.

    def __init__(self, job: Job):
        self.job = job
        self.name = job.call["client"]
        self.capabilities = job.call["capabilities"]
        self.report: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass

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
        return pulses.seal(self.job)


class Relay(Reporter):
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


class Heartbeat(Reporter):
    """For a job on a worker. The monitor's thread writes for it, outside its transaction."""

    has_news = False
    has_warned = False

    def __enter__(self) -> Self:
        self.checked_at = self.beat_at = self.renewed_at = monotonic()
        monitor.add(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        monitor.hearts.discard(self)

    @property
    def cancelled(self) -> bool:  # type: ignore[override]
        now = monotonic()
        if not self.stopped and now >= self.checked_at + records.FRESHNESS:
            try:
                if not monitor.ask(lambda: pulses.held(self.job).get("report"), CHECK_PATIENCE):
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
            raise Cancelled("The job was stopped.")
        return task.result()

    def update(self, **news: Any) -> None:
        super().update(**news)
        if not self.has_news:
            self.has_news = True
            monitor.wake()

    def seal(self) -> bool:
        try:
            return monitor.ask(super().seal, conf.JOB_LEASE)
        except TimeoutError as error:
            raise OperationalError("The database did not answer.") from error

    @property
    def due(self) -> float:
        if self.has_news:
            return self.sent_at + PACE
        return self.beat_at + beat_interval()

    def beat(self) -> None:
        self.beat_at = now = monotonic()
        if has_news := self.has_news:
            self.has_news, self.sent_at = False, now
        if now > self.deadline:
            pulses.stop(self.job, Job.State.FAILED, self.overdue)
        if pulses.beat(self.job, self.report):
            self.renewed_at = now
        else:
            self.stopped = True
        if has_news:
            records.changed.send(Job, job_id=self.job.pk)
        if self.lock and not self.has_warned:
            self.warn_of_lock(*self.lock)

    def warn_of_lock(self, connection: Any, since: float) -> None:
        """The errors that others then get do not say whose lock it is."""
        timeout = connection.settings_dict["OPTIONS"].get("timeout", SQLITE_TIMEOUT)
        if connection.in_atomic_block and monotonic() > since + timeout:
            self.has_warned = True
            logger.warning(HOLDS_LOCK, self.job.tool, timeout)
