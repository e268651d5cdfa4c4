"""A Celery task that the project already has, as a tool. The task itself is left as it is."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from numbers import Real
from socket import gethostname
from time import monotonic
from typing import Any
from uuid import uuid4

from billiard.einfo import ExceptionInfo
from celery import signals, states
from celery.exceptions import Ignore, Reject, Retry
from celery.utils.time import maybe_make_aware, rate
from kombu.utils import json

from mcp_app.core.content import Result
from mcp_app.core.context import Call, Context
from mcp_app.exceptions import ToolError
from mcp_app.functions import FunctionTool
from mcp_app.jobs.reporting import Reporter
from mcp_app.jobs.running import Postponed
from mcp_app.runtime import internals

# What tasks commonly call things in the meta of update_state().
DONE = ("current", "progress", "done", "completed", "processed", "step")
MESSAGE = ("message", "description", "status")

current: ContextVar["TaskRun | None"] = ContextVar("current", default=None)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CeleryTool(FunctionTool):
    celery_task: Any

    @property
    def start_interval(self) -> timedelta | None:
        """The least time between two starts that the task's ``rate_limit`` allows."""
        per_second = rate(self.celery_task.rate_limit)
        is_limited = per_second and not self.celery_task.app.conf.worker_disable_rate_limits
        return timedelta(seconds=1 / per_second) if is_limited else None

    @cached_property
    def stand_in(self) -> Any:
        return stand_in_for(self.celery_task)

    def run(self, call: Call) -> Result:
        value = TaskRun(self, call).perform()
        return value if isinstance(value, Result) else self.render(call, value)


def celery_tool(task: Any, /, **options: Any) -> CeleryTool:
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


def stand_in_for(task: Any) -> Any:
    """Return what the task gets as ``self`` in a job: the same, but that it reports to the job."""
    task = task.app.tasks[task.name]  # What a decorator returns may be a proxy.

    class StandIn(type(task)):  # type: ignore[misc]
        def __init__(self) -> None:
            internals.copy_task(task, self)

        def push_request(self, *args: Any, **kwargs: Any) -> None:
            super().push_request(*args, **kwargs, called_directly=False)

        def retry(self, *args: Any, **kwargs: Any) -> Any:
            unraised = super().retry(*args, **kwargs)
            if run := current.get():
                run.unraised = unraised
            return unraised

        def update_state(
            self,
            task_id: str | None = None,
            state: str | None = None,
            meta: Any = None,
            **more: Any,
        ) -> None:
            if (run := current.get()) and task_id in (None, self.request.id):
                run.report(state, meta if isinstance(meta, Mapping) else {})
            else:
                super().update_state(task_id, state, meta, **more)

    return StandIn()


class TaskRun:
    """One run, with the handlers and signals that a worker would give it.

    ``Task.apply()`` cannot run a stand-in, and would run a retry at once.
    """

    unraised: Retry | None = None  # From retry(throw=False).

    def __init__(self, tool: CeleryTool, call: Call):
        self.task = tool.celery_task.app.tasks[tool.celery_task.name]
        self.stand_in = tool.stand_in
        self.call = call
        self.arguments = tool.signature.bind(call)
        self.job = job = call.peer.job if isinstance(call.peer, Reporter) else None
        resumed = json.loads(job.call["resume"]) if job and "resume" in job.call else {}
        self.id = job.pk if job else str(uuid4())
        self.args, self.kwargs = resumed.get("args", []), resumed.get("kwargs", self.arguments)
        self.retries = resumed.get("retries", 0)

    def perform(self) -> Any:
        task, given = self.task, {"args": self.args, "kwargs": self.kwargs}
        names = {"id": self.id, "root_id": self.id, "task": task.name, "hostname": gethostname()}
        # Being eager keeps retry() from sending a message, and Celery from closing connections.
        eager = {"is_eager": True, "delivery_info": {"is_eager": True}}
        limits = {"timelimit": [task.time_limit, task.soft_time_limit]}
        task.push_request(**names, **given, **eager, **limits, retries=self.retries)
        state: str = states.FAILURE
        token, value, started = current.set(self), None, monotonic()
        try:
            signals.task_prerun.send(task, task_id=self.id, task=task, **given)
            task.before_start(self.id, self.args, self.kwargs)
            value = self.stand_in(*self.args, **self.kwargs)
            if retry := value if isinstance(value, Retry) else self.unraised:
                raise retry
        except Retry as retry:
            state, value = states.RETRY, retry
            raise self.postponement(retry) from None
        except (Ignore, Reject) as error:
            state, value = states.IGNORED if isinstance(error, Ignore) else states.REJECTED, error
            raise ToolError(f"The task gave up with no result ({type(error).__name__}).") from None
        except Exception as error:
            value = error
            self.report_failure(error)
            raise
        else:
            state = states.SUCCESS
            task.on_success(value, self.id, self.args, self.kwargs)
            signals.task_success.send(task, result=value, runtime=monotonic() - started)
            task.after_return(state, value, self.id, self.args, self.kwargs, None)
            return value
        finally:
            ending = {"retval": value, "state": state}
            signals.task_postrun.send(task, task_id=self.id, task=task, **given, **ending)
            current.reset(token)
            task.pop_request()

    def postponement(self, retry: Any) -> BaseException:
        if self.job is None:
            return ToolError("The task could not finish for now. Try again later.")
        task, info = self.task, ExceptionInfo()
        task.on_retry(retry.exc, self.id, self.args, self.kwargs, info)
        signals.task_retry.send(task, request=task.request, reason=retry, einfo=info)
        resume = {"retries": self.retries + 1}
        again = retry.sig or self
        if again.args or again.kwargs != self.arguments:
            resume |= {"args": again.args, "kwargs": again.kwargs}
        when = retry.when or 0
        if isinstance(when, datetime):
            when = (maybe_make_aware(when) - datetime.now(UTC)).total_seconds()
        return Postponed(when, json.dumps(resume))

    def report_failure(self, error: Exception) -> None:
        task, info, args, kwargs = self.task, ExceptionInfo(), self.args, self.kwargs
        task.on_failure(error, self.id, args, kwargs, info)
        details = {"exception": error, "traceback": error.__traceback__, "einfo": info}
        signals.task_failure.send(task, task_id=self.id, args=args, kwargs=kwargs, **details)
        task.after_return(states.FAILURE, error, self.id, args, kwargs, info)

    def report(self, state: str | None, meta: Mapping[str, Any]) -> None:
        done, total = first(meta, DONE, Real), first(meta, ["total"], Real)
        if done is None and (done := first(meta, ["percent"], Real)) is not None:
            total = 100
        message = first(meta, MESSAGE, str) or (None if state == "PROGRESS" else state)
        if done is None:  # Each report is then one step.
            done = getattr(self.call.peer, "report", {}).get("progress", 0) + 1
        Context(self.call).progress(done, total, message)


def first(meta: Mapping[str, Any], names: Any, kind: type) -> Any:
    return next((meta[name] for name in names if isinstance(meta.get(name), kind)), None)
