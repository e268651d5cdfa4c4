"""A Celery task that the project already has, as a tool."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from numbers import Real
from typing import Any

from mcp_app.content import Result
from mcp_app.context import Call, Context
from mcp_app.functions import FunctionTool
from mcp_app.jobs.reporting import Reporter
from mcp_app.jobs.running import Postponed

# What tasks commonly call things in the meta of update_state().
DONE = ("current", "progress", "done", "completed", "processed", "step")
MESSAGE = ("message", "description", "status")

running_call: ContextVar[tuple[Any, Call] | None] = ContextVar("running_call", default=None)


@dataclass(frozen=True, kw_only=True, eq=False)
class CeleryTool(FunctionTool):
    celery_task: Any

    @cached_property
    def tapped_task(self) -> Any:
        """The task, whose ``update_state()`` is unchanged but while it runs as a job."""
        task = self.celery_task.app.tasks[self.celery_task.name]
        if "update_state" not in vars(task):
            task.update_state = partial(update_state, task, task.update_state)
        return task

    def run(self, call: Call) -> Result:
        from celery.exceptions import Retry  # Slow to import.

        task, arguments, options = self.tapped_task, self.signature.bind(call), {}
        if isinstance(call.peer, Reporter):
            options = {"task_id": call.peer.job.pk, "retries": call.peer.job.runs - 1}
        token = running_call.set((task, call))
        try:
            value = task.apply(kwargs=arguments, throw=True, **options).result
        except Retry as retry:
            when: Any = retry.when or 0
            seconds = (when - datetime.now(UTC)).total_seconds() if type(when) is datetime else when
            raise Postponed(seconds) from None
        except Exception as error:
            report_failure(task, error, options.get("task_id"), arguments)
            raise
        finally:
            running_call.reset(token)
        return value if isinstance(value, Result) else self.render(call, value)


def report_failure(task: Any, error: Exception, task_id: Any, kwargs: dict[str, Any]) -> None:
    """Run the handlers that ``apply()`` skips when it raises. Not raising would log the error."""
    from billiard.einfo import ExceptionInfo
    from celery.signals import task_failure

    info = ExceptionInfo()
    task.on_failure(error, task_id, (), kwargs, info)
    details = {"exception": error, "traceback": error.__traceback__, "einfo": info}
    task_failure.send(sender=task, task_id=task_id, args=(), kwargs=kwargs, **details)
    task.after_return("FAILURE", error, task_id, (), kwargs, info)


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


def update_state(
    task: Any,
    original: Callable[..., None],
    task_id: str | None = None,
    state: str | None = None,
    meta: Any = None,
    **more: Any,
) -> None:
    running = running_call.get()
    if running is None or running[0] is not task or task_id not in (None, task.request.id):
        return original(task_id, state, meta, **more)
    call = running[1]
    meta = meta if isinstance(meta, Mapping) else {}
    done, total = first(meta, DONE, Real), first(meta, ["total"], Real)
    if done is None and (done := first(meta, ["percent"], Real)) is not None:
        total = 100
    message = first(meta, MESSAGE, str) or (None if state == "PROGRESS" else state)
    if done is None:  # Each report is then one step.
        done = getattr(call.peer, "report", {}).get("progress", 0) + 1
    Context(call).progress(done, total, message)


def first(meta: Mapping[str, Any], names: Any, kind: type) -> Any:
    return next((meta[name] for name in names if isinstance(meta.get(name), kind)), None)
