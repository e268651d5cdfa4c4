"""Calling a tool that runs as a job: it answers with a task, or stays with the job for a while."""

import math
from time import monotonic
from typing import Any, cast

from asgiref.sync import async_to_sync, iscoroutinefunction

from mcp_app import jobs
from mcp_app.conf import conf
from mcp_app.core import calls
from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call, Context
from mcp_app.core.questions import InputRequired
from mcp_app.events import hub
from mcp_app.exceptions import (
    METHOD_NOT_FOUND,
    Cancelled,
    MissingCapability,
    ProtocolError,
    ToolError,
)
from mcp_app.functions import FunctionTool
from mcp_app.inputs import codec
from mcp_app.jobs import records, tools
from mcp_app.jobs.watching import Watch
from mcp_app.models import Job
from mcp_app.protocol import rounds, shapes, tasks, tasks_streams
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.rpc import RPC, Interim, invalid_params, member
from mcp_app.protocol.streams import holding_stream
from mcp_app.runtime import scheduler
from mcp_app.runtime.transactions import LazyTransaction

STATE_PREFIX = "job:"
MIN_RETENTION = 1
EVERY_CALL = object()


def intercept(rpc: RPC, call: Call) -> Steps[Result | None]:
    """Serve a call that concerns a job, or return None to have it run as any other."""
    tool = cast(Tool, call.component)
    as_task = wants_task(rpc, tool)
    if tool is tools.GET_JOB:
        yield from wait_for_named_job(rpc, call)
    if not tool.task:
        return None
    job = resume(rpc, call) or (yield from start(rpc, call, as_task=as_task))
    if as_task:
        task = tasks.summary(job, rpc.exchange.revision)
        raise Interim({"resultType": "task", **task} if rpc.knows("stateless") else {"task": task})
    # A provider's tool may be the server's only job, and then there is no get_job to go on with.
    patience = conf.JOB_WAIT if tasks.is_offered(rpc.exchange) else math.inf
    try:
        job = yield from Follower(rpc, call, job).follow(patience)
    except Cancelled:  # The client was never given the job's id, so nobody waits for it.
        if rpc.cancelled:
            jobs.cancel(job)
        raise
    return result_of(job)


def wants_task(rpc: RPC, tool: Tool) -> bool:
    if rpc.knows("stateless"):
        if tool.task == "required":
            tasks.require_extension(rpc)
        return tasks.has_extension(rpc) and tasks.is_offered(rpc.exchange)
    is_possible = rpc.knows("tasks") and tasks.is_offered(rpc.exchange)
    is_asked = is_possible and rpc.params.get("task") is not None
    if is_asked and not tool.task:
        message = f'The {tool} does not run as a task. Call it without "task".'
    elif tool.task == "required" and not is_asked:
        message = f'The {tool} runs only as a task. Add "task": {{}}, in revision 2025-11-25.'
    else:
        return is_asked
    raise ProtocolError(message, code=METHOD_NOT_FOUND)


def start(rpc: RPC, call: Call, *, as_task: bool) -> Steps[Job]:
    retention, audience = None, {}
    if as_task and not rpc.knows("stateless"):
        retention = requested_retention(rpc)
        audience = {"session": rpc.exchange.session_id, "token": rpc.meta.get("progressToken")}
    elif rpc.exchange.session_id:
        audience = {"called_in": rpc.exchange.session_id, "request": codec.digest(rpc.id)}
    if cast(Tool, call.component).before:
        yield from ask_first(rpc, call)
    job = jobs.submit(rpc.exchange.server, call, retention=retention, audience=audience)
    if session_id := audience.get("session"):
        hub.send(tasks_streams.topic(session_id), job.pk)
    return job


def cancel_jobs_of_calls(exchange: Exchange, request_id: Any = EVERY_CALL) -> None:
    """Stop a session's calls from any process. On SQLite, no event gets past a job's lock."""
    if not tasks.is_offered(exchange):
        return
    # An older job has been answered with its handle, and outlives the call and the session.
    awaited = {"state__in": Job.OPEN, "created_at__gt": records.after(-conf.JOB_WAIT)}
    for job in records.owned(exchange.request).filter(**awaited).defer(*Job.LARGE_FIELDS):
        if job.audience.get("called_in") == exchange.session_id and (
            request_id is EVERY_CALL or job.audience["request"] == codec.digest(request_id)
        ):
            jobs.cancel(job)


def requested_retention(rpc: RPC) -> float | None:
    ttl = member(rpc.params, "task", dict).get("ttl")
    if ttl is not None and (type(ttl) not in (int, float) or ttl < 0):
        raise invalid_params('"ttl" must be a number of milliseconds, and not negative.')
    return ttl and max(min(ttl, 1000 * conf.JOB_RETENTION) / 1000, MIN_RETENTION)


def ask_first(rpc: RPC, call: Call) -> Steps[None]:
    """Run the tool's ``before`` in the request. The job inherits the answers that it gets."""
    tool: Any = call.component
    is_typed = isinstance(tool, FunctionTool)
    before = async_to_sync(tool.before) if iscoroutinefunction(tool.before) else tool.before
    asking = rounds.start(rpc, call)
    while True:
        try:
            with LazyTransaction():
                arguments = tool.signature.bind(call) if is_typed else call.arguments
                before(Context(call), arguments)
            return
        except InputRequired as stop:
            yield from asking.ask(stop)
            if not rpc.request.gate.allows(tool):  # The user may have thought for minutes.
                raise invalid_params(f"Unknown {tool}.") from None
        except MissingCapability as missing:
            raise missing if rpc.knows("stateless") else ToolError(str(missing)) from None
        except Exception as error:
            raise calls.explain(error, call) from None


def state_for(call: Call, job_id: str) -> str:
    """A ``requestState``. It needs no signature, since only its owner can reach a job."""
    return f"{STATE_PREFIX}{job_id}:{codec.digest(call.component.key, call.arguments)}"


def resume(rpc: RPC, call: Call) -> Job | None:
    """Hand a retried call's answers to the job that asked."""
    state = rpc.params.get("requestState")
    if not (isinstance(state, str) and state.startswith(STATE_PREFIX)):
        return None
    job = jobs.find(rpc.request, state.split(":")[1])
    if job is None or state != state_for(call, job.pk):
        raise invalid_params("requestState has expired, or is from another user or call.")
    jobs.answer(job, rounds.responses_of(rpc), rpc)
    del rpc.params["requestState"]
    return jobs.find(rpc.request, job.pk) or job


def wait_for_named_job(rpc: RPC, call: Call) -> Steps[None]:
    """``get_job`` waits here, holding no thread, before it runs as any other tool."""
    try:
        arguments = cast(FunctionTool, call.component).signature.bind(call)
    except ToolError:
        return
    job = resume(rpc, call) or jobs.find(rpc.request, arguments["job_id"])
    if job is not None and arguments["wait"]:
        yield from Follower(rpc, call, job).follow(conf.JOB_WAIT)


def result(rpc: RPC) -> Steps[dict[str, Any]]:
    """``tasks/result``."""
    job = tasks.named_job(rpc)
    with holding_stream(rpc.exchange, resumable=True):
        job = yield from TaskFollower(rpc, None, job).follow(math.inf)
    shaped = shapes.tool_result(result_of(job), rpc.exchange.revision)
    return shaped | {"_meta": {**shaped.get("_meta", {}), tasks.RELATED_TASK: {"taskId": job.pk}}}


def result_of(job: Job) -> Result:
    if error := job.outcome.get("error"):
        raise ProtocolError(error["message"], code=error["code"], data=error["data"])
    return tools.result_of(job)


class Follower:
    """Stays with a job: passes on its progress and its questions, and holds no thread."""

    def __init__(self, rpc: RPC, call: Call | None, job: Job):
        self.rpc = rpc
        self.call = call
        self.job = job
        self.last_log = job.report["logs"][-1][0] if "logs" in job.report else [0, 0]

    def follow(self, patience: float) -> Steps[Job]:
        exchange, until = self.rpc.exchange, monotonic() + patience
        with Watch(exchange.post) as watch:
            if not scheduler.running:  # It has run inline.
                self.reload()
            while True:
                watch.see(self.job)
                self.report()
                if self.job.state == Job.State.WAITING and self.can_ask():
                    yield from self.ask(watch)
                elif self.job.is_open and monotonic() < until:
                    yield from exchange.wait(until)
                else:
                    return self.job
                self.reload()

    def reload(self) -> None:
        job = jobs.find(self.rpc.request, self.job.pk)
        if job is None:
            raise invalid_params("The job has expired, or you may no longer use its tool.")
        self.job = job

    def report(self) -> None:
        report = self.job.report
        for number, level, data, logger in report.get("logs", ()):
            if number > self.last_log:
                self.last_log = number
                self.rpc.log(level, data, logger)
        if "progress" in report:
            self.rpc.progress(report["progress"], report["total"], report["message"])

    def can_ask(self) -> bool:
        """Whoever follows a job need not be the client that started it."""
        needed = {asked["method"].split("/")[0] for asked in tasks.requests_of(self.job).values()}
        return bool(needed) and needed <= self.rpc.capabilities.keys()

    def get_requests(self) -> dict[str, Any]:
        return tasks.requests_of(self.job)

    def ask(self, watch: Watch) -> Steps[None]:
        job, requests = self.job, self.get_requests()
        if self.call and self.rpc.knows("stateless"):
            asked = {"inputRequests": requests, "requestState": state_for(self.call, job.pk)}
            raise Interim({"resultType": "input_required", **asked})
        asking = rounds.put_to_client(self.rpc, requests)
        try:
            while self.job.state == Job.State.WAITING and self.job.runs == job.runs:
                yield next(asking)
                self.reload()  # It may be cancelled, or answered elsewhere, while the user thinks.
                watch.see(self.job)
        except StopIteration as answered:
            jobs.answer(self.job, answered.value, self.rpc)
        except ToolError as unanswered:
            jobs.cancel(self.job, str(unanswered))


class TaskFollower(Follower):
    """For ``tasks/result``, whose stream carries the task's news if the session has no other."""

    def __init__(self, rpc: RPC, call: Call | None, job: Job):
        super().__init__(rpc, call, job)
        self.news = tasks_streams.TaskNews(rpc.notify, rpc.exchange.revision)

    def report(self) -> None:
        session = self.rpc.exchange.session
        if not (session and session.listener and session.pk == self.job.audience.get("session")):
            self.news.tell(self.job)

    def get_requests(self) -> dict[str, Any]:
        related = {"_meta": {tasks.RELATED_TASK: {"taskId": self.job.pk}}}
        requests = super().get_requests().items()
        return {key: asked | {"params": asked["params"] | related} for key, asked in requests}
