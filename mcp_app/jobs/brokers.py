"""Handing a job to a worker: the project's Celery app if it has a broker, or else our own."""

import logging
import os
from functools import cache, partial
from typing import Any

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.core.context import Peer
from mcp_app.jobs import embedded, records, running
from mcp_app.models import Job
from mcp_app.runtime import internals, mode, tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.tenants import Tenant

logger = logging.getLogger("mcp_app.jobs")

TASK = "mcp_app.run_job"
PATIENCE = 2
REPLY_SECONDS = 1
# One more try, for a connection that died with the broker's last restart.
RETRY_POLICY = {"max_retries": 1, "interval_start": 0, "interval_step": 0}
ROUTING_OPTIONS = ("queue", "exchange", "routing_key", "priority")
# After our own time limit, a prefork worker interrupts the job, and then kills its process.
SOFT_GRACE, HARD_GRACE = 2, 15


def send(job: Job, listener: Peer | None = None) -> bool:
    """Return whether a worker will get the job. Where nothing serves, run it here and now."""
    tool = records.declared_tool(job)
    if not mode.is_serving():
        running.run_inline(job.pk, tool, listener or Peer())
        return True
    if records.is_uncommitted():  # It is also sent now, to learn whether the broker is there.
        records.once_committed(partial(dispatch, job, tool, tenants.current()))
    return dispatch(job, tool, tenants.current())


def dispatch(job: Job, tool: Component | None, tenant: Tenant) -> bool:
    with tenant.enter():
        records.unfinished.send(Job)
    try:
        if app := host_app():
            publish(app, job, tool, tenant)
        else:
            embedded.worker.submit(job.pk, tenant)
    except Exception as error:
        log_failure(logger, "Sending a job to a worker", error)
        return False
    return True


def host_app() -> Any:
    app = internals.celery_app()
    if app is None or app.conf.task_always_eager:
        return None
    return None if str(app.conf.broker_write_url or "memory:").startswith("memory:") else app


def connect(app: Any) -> Any:
    """Return a connection that gives up quickly, where Celery's own would try for minutes."""
    options: dict[str, Any] = {"max_retries": 0}
    options |= dict.fromkeys(["socket_timeout", "socket_connect_timeout"], PATIENCE)  # Redis
    options |= dict.fromkeys(["read_timeout", "write_timeout"], PATIENCE)  # RabbitMQ
    return app.connection_for_write(connect_timeout=PATIENCE, transport_options=options)


@cache
def connection_pool(app: Any, pid: int) -> Any:
    return connect(app).Pool(conf.THREADS)  # Without a limit, it would keep none.


def able_workers(app: Any) -> list[str]:
    """Return the names of the workers that can run jobs. Raises if the broker is down."""
    with connect(app) as connection:
        connection.ensure_connection(max_retries=0)
        workers = app.control.inspect(timeout=REPLY_SECONDS, connection=connection)
        return sorted(name for name, tasks in (workers.registered() or {}).items() if TASK in tasks)


def publish(app: Any, job: Job, tool: Component | None, tenant: Tenant) -> None:
    with connection_pool(app, os.getpid()).acquire(block=True) as connection:
        try:
            app.send_task(
                TASK,
                [job.pk, tenant.dump()],
                connection=connection,
                ignore_result=True,
                add_to_parent=False,
                retry=True,
                retry_policy=RETRY_POLICY,
                **options_for(app, tool),
            )
        except Exception:
            connection.collect()
            raise


def options_for(app: Any, tool: Component | None) -> dict[str, Any]:
    seconds = records.time_limit(tool)
    options: dict[str, Any] = {
        "soft_time_limit": seconds + SOFT_GRACE,
        "time_limit": seconds + HARD_GRACE,
    }
    if {"json", "application/json"} & set(app.conf.accept_content):
        options["serializer"] = "json"
    if task := getattr(tool, "celery_task", None):
        routing = {name: getattr(task, name, None) for name in ROUTING_OPTIONS}
        options |= {name: value for name, value in routing.items() if value is not None}
        options |= {"route_name": task.name, "task_type": task}
    return options
