"""The far end of a job's call: where its progress goes, and how it learns that it must stop."""

import asyncio
import logging
import math
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Self

from django.db import Error, connections

from mcp_app import codec
from mcp_app.conf import conf
from mcp_app.context import LogLevel, Peer
from mcp_app.exceptions import Cancelled, log_failure
from mcp_app.jobs import pulses, records
from mcp_app.models import Job

logger = logging.getLogger("mcp_app.jobs")

# Reports that come closer together than this are sent as one.
PACE = 0.025
UNPACED_INLINE = 100
MAX_TEXT = 2000
MAX_LOGS = 50
IDLE_SECONDS = 5
CHECK_PATIENCE = 2
ASYNC_CHECK = 0.1


class Reporter(Peer):
    stopped = False
    noticed = False  # Whether the call has been told so.
    deadline = math.inf
    overdue = ""  # What to say once the deadline has passed.
    sent_at = -math.inf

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
            self.update(
                progress=float(progress), total=total, message=f"{message or ''}"[:MAX_TEXT]
            )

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
                if not monitor.ask(
                    lambda: bool(pulses.held(self.job).get("report")), CHECK_PATIENCE
                ):
                    self.stopped = True
                self.checked_at = now
            except (Error, TimeoutError):
                # Once the lease is over another run may have begun, so this one must not go on.
                self.stopped = now > self.renewed_at + conf.JOB_LEASE - 2 * CHECK_PATIENCE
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
        return monitor.ask(super().seal, conf.JOB_LEASE)

    @property
    def due(self) -> float:
        if self.has_news:
            return self.sent_at + PACE
        return self.beat_at + min(1, conf.JOB_LEASE / 6)

    def beat(self) -> bool:
        self.beat_at = now = monotonic()
        if has_news := self.has_news:
            self.has_news, self.sent_at = False, now
        if now > self.deadline:
            records.stop(self.job, Job.State.FAILED, self.overdue)
        if pulses.beat(self.job, self.report):
            self.renewed_at = now
        else:
            self.stopped = True
        if has_news:
            records.changed.send(Job, job_id=self.job.pk)
        return self.stopped


class Monitor:
    """One thread, and so one connection, for the pulses of all jobs that this process runs."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.hearts: set[Heartbeat] = set()
        self.errands: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.unstarted = threading.Lock()
        self.is_failing = False

    def add(self, heart: Heartbeat) -> None:
        self.hearts.add(heart)
        if self.unstarted.acquire(blocking=False):
            threading.Thread(target=self.work, name="mcp_app.monitor", daemon=True).start()
        self.wake()

    def wake(self) -> None:
        self.errands.put(bool)

    def ask(self, question: Callable[[], bool], patience: float) -> bool:
        answer: Future[bool] = Future()
        self.errands.put(partial(self.settle, question, answer))
        return answer.result(patience)

    def settle(self, question: Callable[[], bool], answer: Future[bool]) -> None:
        try:
            answer.set_result(self.reconnecting(question))
        except Exception as error:
            answer.set_exception(error)

    def reconnecting(self, work: Callable[[], bool]) -> bool:
        try:
            return work()
        except Error:
            self.disconnect()
            return work()

    def disconnect(self) -> None:
        with suppress(Error):
            connections.close_all()

    def work(self) -> None:
        while True:
            hearts = [heart for heart in tuple(self.hearts) if not heart.stopped]
            for heart in hearts:
                if heart.due <= monotonic():
                    self.tend(heart)
            pause = min((heart.due - monotonic() for heart in hearts), default=IDLE_SECONDS)
            try:
                self.errands.get(timeout=max(pause, 0))()
            except Empty:
                if not hearts:
                    self.disconnect()

    def tend(self, heart: Heartbeat) -> None:
        try:
            self.reconnecting(heart.beat)
            self.is_failing = False
        except Exception as error:
            if not self.is_failing:  # One entry for an outage, however long.
                log_failure(logger, "A job's heartbeat", error)
            self.is_failing = True


monitor = Monitor()
