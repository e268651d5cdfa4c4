"""The thread that writes for a process's running jobs, outside their transactions."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING

from django.db import Error, connections

from mcp_app.conf import conf
from mcp_app.exceptions import log_failure

if TYPE_CHECKING:
    from mcp_app.jobs.reporting import Heartbeat

logger = logging.getLogger("mcp_app.jobs")

IDLE_SECONDS = 5


def beat_interval() -> float:
    return min(1, conf.JOB_LEASE / 6)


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

    def add(self, heart: "Heartbeat") -> None:
        self.hearts.add(heart)
        if self.unstarted.acquire(blocking=False):
            threading.Thread(target=self.work, name="mcp_app.monitor", daemon=True).start()

    def wake(self) -> None:
        self.errands.put(lambda: None)

    def ask(self, question: Callable[[], object], patience: float) -> bool:
        answer: Future[bool] = Future()
        self.errands.put(partial(self.settle, question, answer))
        return answer.result(patience)

    def settle(self, question: Callable[[], object], answer: Future[bool]) -> None:
        try:
            answer.set_result(bool(self.reconnecting(question)))
        except Exception as error:
            answer.set_exception(error)

    def reconnecting(self, work: Callable[[], object]) -> object:
        try:
            return work()
        except Error:
            self.disconnect()
            return work()

    def disconnect(self) -> None:
        with suppress(Error):
            connections.close_all()

    def work(self) -> None:
        busy_at = monotonic()
        while True:
            hearts = [heart for heart in tuple(self.hearts) if not heart.stopped]
            for heart in hearts:
                busy_at = monotonic()
                if heart.due <= busy_at:
                    self.tend(heart)
            # Never longer than to a new job's first beat, so that starting one need not wake this.
            pause = min([beat_interval(), *(heart.due - monotonic() for heart in hearts)])
            try:
                self.errands.get(timeout=max(pause, 0))()
                busy_at = monotonic()
            except Empty:
                if monotonic() > busy_at + IDLE_SECONDS:
                    self.disconnect()

    def tend(self, heart: "Heartbeat") -> None:
        try:
            self.reconnecting(heart.beat)
            self.is_failing = False
        except Exception as error:
            if not self.is_failing:  # One entry for an outage, however long.
                log_failure(logger, "A job's heartbeat", error)
            self.is_failing = True


monitor = Monitor()
