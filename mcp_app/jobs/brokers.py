"""Where messages go: to the host's Celery app if it has a broker, or else to the embedded one."""

import os
from functools import cache
from typing import Any

from celery import _state

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.jobs import embedded
from mcp_app.jobs.celery_tools import CeleryTool
from mcp_app.jobs.records import time_limit
from mcp_app.models import Job

TASK = "mcp_app.run_job"
PATIENCE = 2
REPLY_SECONDS = 1
# One more try, for a connection that died with the broker's last restart.
RETRY_POLICY = {"max_retries": 1, "interval_start": 0, "interval_step": 0}
ROUTING_OPTIONS = ("queue", "exchange", "routing_key", "priority")
# After our own time limit, a prefork worker interrupts the job, and then kills its process.
SOFT_GRACE, HARD_GRACE = 2, 15


def host_app() -> Any:
    # Reading celery.current_app would make an app, which would then be the host's default.
    app = _state.default_app or _state._tls.current_app  # type: ignore[attr-defined]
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


def publish(job: Job, tool: Component | None) -> None:
    app = host_app()
    options = host_options(app, tool) if app else {}
    app = app or embedded.start()
    with connection_pool(app, os.getpid()).acquire(block=True) as connection:
        try:
            app.send_task(
                TASK,
                [job.pk],
                connection=connection,
                ignore_result=True,
                add_to_parent=False,
                retry=True,
                retry_policy=RETRY_POLICY,
                **options,
            )
        except Exception:
            connection.collect()
            raise


def host_options(app: Any, tool: Component | None) -> dict[str, Any]:
    seconds = time_limit(tool)
    options: dict[str, Any] = {
        "soft_time_limit": seconds + SOFT_GRACE,
        "time_limit": seconds + HARD_GRACE,
    }
    if {"json", "application/json"} & set(app.conf.accept_content):
        options["serializer"] = "json"
    if isinstance(tool, CeleryTool):
        task = tool.celery_task
        routing = {name: getattr(task, name, None) for name in ROUTING_OPTIONS}
        options |= {name: value for name, value in routing.items() if value is not None}
        options |= {"route_name": task.name, "task_type": task}
    return options
