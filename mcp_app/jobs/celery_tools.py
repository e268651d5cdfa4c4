"""A Celery task that the project already has, as a tool."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.functions import FunctionTool
from mcp_app.lazy import LazyModule

celery_runs = LazyModule("mcp_app.jobs.celery_runs")
celery_time = LazyModule("celery.utils.time")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CeleryTool(FunctionTool):
    celery_task: Any

    @property
    def spacing(self) -> timedelta | None:
        """The least time between two starts that the task's ``rate_limit`` allows."""
        rate = celery_time.rate(self.celery_task.rate_limit)
        is_limited = rate and not self.celery_task.app.conf.worker_disable_rate_limits
        return timedelta(seconds=1 / rate) if is_limited else None

    def run(self, call: Call) -> Result:
        value = celery_runs.TaskRun(self.celery_task, call, self.signature.bind(call)).perform()
        return value if isinstance(value, Result) else self.render(call, value)


def celery_tool(task: Any, **options: Any) -> CeleryTool:
    if not hasattr(task, "apply_async"):
        raise TypeError(f"celery_task() takes a Celery task. For {task!r}, use tool(task=True).")
    defaults = {
        "name": task.name.rpartition(".")[2],
        "task": True,
        "atomic": False,  # It was written to commit as it goes.
        "timeout": task.soft_time_limit or task.time_limit,
        "raw_schema": options.pop("input_schema", None),
    }
    return CeleryTool(celery_task=task, source=task.run, **defaults | options)
