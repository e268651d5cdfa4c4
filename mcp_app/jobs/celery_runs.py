"""One run of a project's own Celery task, with what a worker does and ``Task.apply()`` does not."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from numbers import Real
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals, states
from celery.app.task import Context as Request
from celery.exceptions import Retry
from celery.utils.time import maybe_make_aware
from kombu.utils import json

from mcp_app.core.context import Call, Context
from mcp_app.exceptions import ToolError
from mcp_app.jobs.reporting import Reporter
from mcp_app.jobs.running import Postponed

# What tasks commonly call things in the meta of update_state().
DONE = ("current", "progress", "done", "completed", "processed", "step")
MESSAGE = ("message", "description", "status")

current: ContextVar["TaskRun | None"] = ContextVar("current", default=None)


class TaskRun:
    unraised: Any = None  # The outcome of retry(throw=False).

    def __init__(self, task: Any, call: Call, arguments: dict[str, Any]):
        self.task = tapped(task)
        self.call = call
        self.arguments = arguments
        self.job = job = call.peer.job if isinstance(call.peer, Reporter) else None
        self.options: dict[str, Any] = {"retries": 0, "args": [], "kwargs": arguments}
        self.options["task_id"] = job and job.pk
        if job and "resume" in job.call:
            self.options |= json.loads(job.call["resume"])

    def perform(self) -> Any:
        token = current.set(self)
        try:
            # Without throw, Celery would log the error's text; with it, it skips the handlers.
            result = self.task.apply(throw=True, **self.options)
            if self.unraised:
                raise self.unraised
        except Retry as retry:
            raise self.postponement(self.unraised or retry) from None
        except Exception as error:
            self.report_failure(error)
            raise
        finally:
            current.reset(token)
        if result.state in (states.IGNORED, states.REJECTED):
            raise ToolError(f"The task gave up with no result ({type(result.result).__name__}).")
        return result.result

    @property
    def request(self) -> tuple[Any, Any, Any]:
        return self.options["task_id"], self.options["args"], self.options["kwargs"]

    def postponement(self, retry: Any) -> BaseException:
        if self.job is None:
            return ToolError("The task could not finish for now. Try again later.")
        info, (task_id, args, kwargs) = ExceptionInfo(), self.request
        self.task.on_retry(retry.exc, *self.request, info)
        request = Request(id=task_id, args=args, kwargs=kwargs, retries=self.options["retries"])
        signals.task_retry.send(sender=self.task, request=request, reason=retry, einfo=info)
        resume = {"retries": request.retries + 1}
        if retry.sig is not None:
            args, kwargs = retry.sig.args, retry.sig.kwargs
        if args or kwargs != self.arguments:
            resume |= {"args": args, "kwargs": kwargs}
        when = retry.when or 0
        if isinstance(when, datetime):
            when = (maybe_make_aware(when) - datetime.now(UTC)).total_seconds()
        return Postponed(when, json.dumps(resume))

    def report_failure(self, error: Exception) -> None:
        info, (task_id, args, kwargs) = ExceptionInfo(), self.request
        self.task.on_failure(error, *self.request, info)
        details = {"exception": error, "traceback": error.__traceback__, "einfo": info}
        signals.task_failure.send(self.task, task_id=task_id, args=args, kwargs=kwargs, **details)
        self.task.after_return(states.FAILURE, error, *self.request, info)


def tapped(task: Any) -> Any:
    """The task, whose methods are unchanged but while it runs as a tool."""
    task = task.app.tasks[task.name]
    if "update_state" not in vars(task):
        task.retry = partial(retry, task, task.retry)
        task.update_state = partial(update_state, task, task.update_state)
    return task


def run_of(task: Any) -> TaskRun | None:
    run = current.get()
    return run if run and run.task is task else None


def retry(task: Any, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    unraised = original(*args, **kwargs)
    if (run := run_of(task)) is None:
        return unraised
    run.unraised = unraised
    return Retry()  # Given the real one back, apply() would run it at once.


def update_state(
    task: Any,
    original: Callable[..., None],
    task_id: str | None = None,
    state: str | None = None,
    meta: Any = None,
    **more: Any,
) -> None:
    if (run := run_of(task)) is None or task_id not in (None, task.request.id):
        return original(task_id, state, meta, **more)
    meta = meta if isinstance(meta, Mapping) else {}
    done, total = first(meta, DONE, Real), first(meta, ["total"], Real)
    if done is None and (done := first(meta, ["percent"], Real)) is not None:
        total = 100
    message = first(meta, MESSAGE, str) or (None if state == "PROGRESS" else state)
    if done is None:  # Each report is then one step.
        done = getattr(run.call.peer, "report", {}).get("progress", 0) + 1
    Context(run.call).progress(done, total, message)


def first(meta: Mapping[str, Any], names: Any, kind: type) -> Any:
    return next((meta[name] for name in names if isinstance(meta.get(name), kind)), None)
