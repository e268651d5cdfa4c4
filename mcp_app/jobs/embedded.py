"""The worker inside the web process, for a project that has no broker.

Its threads last only while there are jobs. They are daemons, where those of a
``ThreadPoolExecutor`` would hold up the end of the process for as long as a job may take. One of
Celery's workers would send ``worker_init``, and the project's receivers would act on that.
"""

import logging
import os
import threading

from django.db import connections

from mcp_app.conf import conf
from mcp_app.jobs.running import run_on_worker
from mcp_app.runtime.tenants import Tenant

logger = logging.getLogger("mcp_app.jobs")

# A thread keeps its database connection for the next job for this long.
IDLE_SECONDS = 2


class EmbeddedWorker:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.queue: dict[str, Tenant] = {}  # By a job's id, so that one sent again waits once.
        self.threads = self.busy = 0
        self.is_draining = False

    def submit(self, job_id: str, tenant: Tenant) -> None:
        with self.changed:
            if self.is_draining:
                return
            self.queue[job_id] = tenant
            self.changed.notify()
            if self.threads < min(self.busy + len(self.queue), conf.JOB_THREADS):
                threading.Thread(target=self.work, name="mcp_app.job", daemon=True).start()
                self.threads += 1

    def work(self) -> None:
        while job := self.take():
            try:
                run_on_worker(*job)
            finally:
                with self.changed:
                    self.busy -= 1
                    if self.is_draining:
                        self.changed.notify_all()
        connections.close_all()

    def take(self) -> tuple[str, Tenant] | None:
        with self.changed:
            if not self.changed.wait_for(lambda: self.queue, IDLE_SECONDS):
                self.threads -= 1
                return None
            self.busy += 1
            first = next(iter(self.queue))
            return first, self.queue.pop(first)

    def drain(self) -> dict[str, Tenant]:
        """Let the running jobs finish, and return those that have not begun."""
        with self.changed:
            self.is_draining = True
            waiting, self.queue = self.queue, {}
            if self.busy:
                logger.warning("Waiting up to %g seconds for %d jobs.", conf.JOB_GRACE, self.busy)
            self.changed.wait_for(lambda: not self.busy, conf.JOB_GRACE)
            self.is_draining = False
        return waiting


worker = EmbeddedWorker()
