"""A Celery worker inside the web process, for a project that has no broker."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any

from celery import Celery
from celery.concurrency.base import BasePool, apply_target
from celery.result import task_join_will_block  # type: ignore[attr-defined]
from kombu.transport import memory

from mcp_app.conf import conf

SETTINGS = {
    # Unlike broker_url, these are not overridden by CELERY_BROKER_URL in the environment.
    "broker_read_url": "localhost",
    "broker_write_url": "localhost",
    "broker_transport": f"{__name__}:Transport",
    "task_default_queue": "mcp_app.embedded",
    "worker_prefetch_multiplier": 0,
    "worker_enable_remote_control": False,
    "worker_disable_rate_limits": True,
}

lock = threading.Lock()


class Channel(memory.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        return self._queue_for(queue).get(timeout=timeout or 1)  # The worker has chores too.


class Transport(memory.Transport):
    """kombu's ``memory://``, but waiting for a message where that would poll for one."""

    Channel = Channel
    polling_interval = None


class DaemonThreads(BasePool):
    """Unlike Celery's own pool of threads, this lets the process exit while a job runs."""

    body_can_be_buffer = True
    signal_safe = False

    @property
    def task_join_will_block(self) -> bool:  # type: ignore[override]
        # Celery copies this to a global, which would make the host's result.get() raise.
        return bool(task_join_will_block())

    def on_start(self) -> None:
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        for _ in range(conf.JOB_THREADS):
            threading.Thread(target=self.work, name="mcp_app.job", daemon=True).start()

    def work(self) -> None:
        while True:
            self.tasks.get()()

    def on_apply(self, target: Any, args: Any, kwargs: Any, **callbacks: Any) -> None:
        # Our app is passed rather than made current, so a job's delay() reaches the host's.
        self.tasks.put(partial(apply_target, target, args, {"app": self.app}, **callbacks))


def start() -> Any:
    """Return the embedded app, with its worker running."""
    with lock:
        return start_in(os.getpid())


@cache
def start_in(pid: int) -> Any:
    import_module("mcp_app.tasks")
    app: Any = Celery("mcp_app", set_as_current=False, fixups=[])
    app.conf.update(SETTINGS)
    app.backend_cls = "disabled"
    app.loader.worker_initialized = True  # Or it would set Django up a second time.
    worker = app.WorkController(
        pool_cls=DaemonThreads,
        concurrency=conf.JOB_THREADS,
        hostname=f"mcp_app@{pid}",
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    threading.Thread(target=worker.start, name="mcp_app.worker", daemon=True).start()
    return app
