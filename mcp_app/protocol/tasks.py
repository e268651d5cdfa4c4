"""Jobs as clients see them: as tasks, in either era's spelling, or as a call that waits."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any, Self, cast

from asgiref.sync import async_to_sync, iscoroutinefunction
from django.db.models import Q
from django.utils import timezone

from mcp_app import jobs
from mcp_app.conf import conf
from mcp_app.core.components import Component, Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call, Context
from mcp_app.events import hub
from mcp_app.exceptions import (
    INTERNAL_ERROR,
    METHOD_NOT_FOUND,
    ApprovalRequired,
    Cancelled,
    MissingCapability,
    ProtocolError,
    ToolError,
    quote,
)
from mcp_app.functions import FunctionTool
from mcp_app.inputs import codec
from mcp_app.jobs import records, tools
from mcp_app.jobs.watching import Watch
from mcp_app.models import Job
from mcp_app.protocol import rounds
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.revisions import Revision
from mcp_app.protocol.rpc import RPC, Interim, invalid_params, member
from mcp_app.protocol.shapes import tool_result
from mcp_app.protocol.streams import holding_stream
from mcp_app.runtime import mode

Notify = Callable[[str, dict[str, Any]], None]

EXTENSION = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"
STATUSES: dict[str, str] = {
    Job.State.PENDING: "working",
    Job.State.QUEUED: "working",
    Job.State.RUNNING: "working",
    Job.State.WAITING: "input_required",
    Job.State.SUCCEEDED: "completed",
    Job.State.FAILED: "failed",
    Job.State.CANCELLED: "cancelled",
}
FASTEST_POLL, SLOWEST_POLL = 0.1, 3
PAGE_SIZE = 100
STATE_PREFIX = "job:"
MIN_RETENTION = 1
EVERY_CALL = object()


def capabilities(exchange: Exchange) -> dict[str, Any]:
    features = exchange.revision.features
    if "tasks" not in features or not is_offered(exchange):
        return {}
    if "stateless" in features:
        return {"extensions": {EXTENSION: {}}}
    # Anonymous callers cannot be told apart, so each knows only the ids that they were given.
    listed: dict[str, Any] = {"list": {}} if exchange.request.caller.id else {}
    return {"tasks": {**listed, "cancel": {}, "requests": {"tools": {"call": {}}}}}


def is_offered(exchange: Exchange) -> bool:
    return "job" in exchange.server.index.kinds


def definition(component: Any, revision: Revision) -> dict[str, Any]:
    """The members in which the definition of a tool that may become a job differs."""
    tool = component.real
    if not (isinstance(tool, Tool) and (tool.task or tool.approval)):
        return {}
    members: dict[str, Any] = {}
    is_required = tool.task == "required"
    if tool.task and "tasks" in revision.features and "stateless" not in revision.features:
        members["execution"] = {"taskSupport": "required" if is_required else "optional"}
    if "structured content" in revision.features and tool.output_schema and not is_required:
        members["outputSchema"] = tools.with_handle(component.output_schema)
    return members


def has_extension(rpc: RPC) -> bool:
    extensions = rpc.capabilities.get("extensions")
    return isinstance(extensions, dict) and EXTENSION in extensions


def require_extension(rpc: RPC) -> None:
    if not has_extension(rpc):
        message = f"This needs a client that declares the extension {EXTENSION}."
        raise MissingCapability(message, required={"extensions": {EXTENSION: {}}})


def named_job(rpc: RPC) -> Job:
    if rpc.knows("stateless"):
        require_extension(rpc)
    task_id = member(rpc.params, "taskId", str)
    if (job := jobs.find(rpc.request, task_id)) is None:
        raise invalid_params(f"Unknown task {quote(task_id)}. It may have expired.")
    return job


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def summary(job: Job, revision: Revision) -> dict[str, Any]:
    """Return the protocol's ``Task``."""
    is_stateless = "stateless" in revision.features
    unit = "Ms" if is_stateless else ""
    age = (timezone.now() - job.created_at).total_seconds()
    # It is kept for its retention from when it ends, and never dropped while it is open.
    life = age if job.is_open else (job.updated_at - job.created_at).total_seconds()
    # The extension keeps "failed" for JSON-RPC errors; a tool's own error is a result.
    is_complete = is_stateless and "result" in job.outcome
    return {
        "taskId": job.pk,
        "status": "completed" if is_complete else STATUSES[job.state],
        "statusMessage": job.summary,
        "createdAt": timestamp(job.created_at),
        "lastUpdatedAt": timestamp(job.beat or job.updated_at),
        f"ttl{unit}": round(1000 * (int(life) + job.retention)),
        f"pollInterval{unit}": round(1000 * min(max(age / 2, FASTEST_POLL), SLOWEST_POLL)),
    }


def detail(job: Job, revision: Revision) -> dict[str, Any]:
    """Return the extension's ``DetailedTask``."""
    task = summary(job, revision)
    if job.state == Job.State.WAITING:
        task["inputRequests"] = requests_of(job)
    elif result := records.result_of(job):
        task["result"] = {"resultType": "complete", **tool_result(result, revision)}
    elif job.state == Job.State.FAILED:
        error = job.outcome.get("error", {"code": INTERNAL_ERROR, "message": job.detail})
        task["error"] = {name: value for name, value in error.items() if value is not None}
    return task


def requests_of(job: Job) -> dict[str, Any]:
    return {key: question["request"] for key, question in job.questions.items()}


def get(rpc: RPC) -> dict[str, Any]:
    shape = detail if rpc.knows("stateless") else summary
    return shape(named_job(rpc), rpc.exchange.revision)


def update(rpc: RPC) -> dict[str, Any]:
    jobs.answer(named_job(rpc), rounds.responses_of(rpc), rpc)
    return {}


def cancel(rpc: RPC) -> dict[str, Any]:
    was_open = jobs.cancel(named_job(rpc))
    if rpc.knows("stateless"):
        return {}
    if not was_open:
        raise invalid_params("The task cannot be cancelled: it has already ended.")
    return summary(named_job(rpc), rpc.exchange.revision)


def list_tasks(rpc: RPC) -> dict[str, Any]:
    if not rpc.request.caller.id:
        return {"tasks": []}
    request = rpc.request
    rows = records.owned(request).defer("outcome", "questions").order_by("-created_at", "pk")
    if cursor := member(rpc.params, "cursor", str, ""):
        if (last := jobs.find(request, cursor)) is None:
            raise invalid_params("The cursor is not one of this list's. Start again without it.")
        rows = rows.filter(
            Q(created_at__lt=last.created_at) | Q(created_at=last.created_at, pk__gt=last.pk)
        )
    page: list[Job] = []
    for start in range(0, rows.count(), PAGE_SIZE + 1):  # The gate may hide some.
        page += records.shown(request, rows[start : start + PAGE_SIZE + 1])
        if len(page) > PAGE_SIZE:
            break
    more = {"nextCursor": page[PAGE_SIZE - 1].pk} if len(page) > PAGE_SIZE else {}
    return {"tasks": [summary(job, rpc.exchange.revision) for job in page[:PAGE_SIZE]], **more}


# Calling a tool that runs as a job.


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
        raise created(rpc, job)
    if job.state == Job.State.PENDING or not rpc.exchange.can_commit:
        return result_of(job)
    # A provider's tool may be the server's only job, and then there is no get_job to go on with.
    patience = conf.JOB_WAIT if is_offered(rpc.exchange) else math.inf
    try:
        job = yield from Follower(rpc, call, job).follow(patience)
    except Cancelled:  # The client was never given the job's id, so nobody waits for it.
        if rpc.cancelled and not mode.dropping_clients.is_set():
            jobs.cancel(job)
        raise
    return result_of(job)


def hold(rpc: RPC, call: Call, needed: ApprovalRequired) -> Result:
    """Have a call wait for approval, and answer at once, since somebody must get its link."""
    tool = cast(Tool, call.component)
    job = jobs.submit(rpc.exchange.server, call, approval=needed)
    if wants_task(rpc, tool):
        raise created(rpc, job)
    handle = tools.handle(job)
    if tool.output_schema and not tool.approval:
        # A switch asked for it. The client may hold a schema by which only an error is valid.
        return Result.from_text(handle.text, is_error=True)
    return handle


def unlisted_tool(rpc: RPC, name: str) -> Component | None:
    """A call that a switch has held still needs ``get_job`` once that switch is lifted."""
    gate = rpc.request.gate
    tool = next((tool for tool in jobs.BUILTINS if tool.name == name), None)
    is_needed = tool and not gate.declared("tool", name) and records.owned(rpc.request).exists()
    return tool if tool and is_needed and gate.allows(tool) else None


def created(rpc: RPC, job: Job) -> Interim:
    task = summary(job, rpc.exchange.revision)
    return Interim({"resultType": "task", **task} if rpc.knows("stateless") else {"task": task})


def wants_task(rpc: RPC, tool: Tool) -> bool:
    if rpc.knows("stateless"):
        if tool.task == "required":
            require_extension(rpc)
        return has_extension(rpc) and is_offered(rpc.exchange)
    is_possible = rpc.knows("tasks") and is_offered(rpc.exchange)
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
    approval = ApprovalRequired() if call.needs_approval() and not call.component.previews else None
    server = rpc.exchange.server
    job = jobs.submit(server, call, retention=retention, audience=audience, approval=approval)
    if session_id := audience.get("session"):
        hub.send(topic(session_id), job.pk)
    return job


def cancel_jobs_of_calls(exchange: Exchange, request_id: Any = EVERY_CALL) -> None:
    """Stop a session's calls from any process. On SQLite, no event gets past a job's lock."""
    if not is_offered(exchange):
        return
    # An older job has been answered with its handle, and outlives the call and the session.
    awaited = {"state__in": Job.OPEN, "created_at__gt": records.after(-conf.JOB_WAIT)}
    for job in records.owned(exchange.request).filter(**awaited).defer(*Job.LARGE_FIELDS):
        is_answered = bool(job.audience.get("approval_url"))
        if (
            not is_answered
            and job.audience.get("called_in") == exchange.session_id
            and (request_id is EVERY_CALL or job.audience["request"] == codec.digest(request_id))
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

    def work() -> None:
        before(Context(call), tool.signature.bind(call) if is_typed else call.arguments)

    return rounds.run_ahead(rpc, call, work)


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
    if (job := resume(rpc, call)) and job.state == Job.State.PENDING:
        return  # The answers need approving, so there is a link to give.
    job = job or jobs.find(rpc.request, arguments["job_id"])
    if job is not None and arguments["wait"] and rpc.exchange.can_commit:
        yield from Follower(rpc, call, job).follow(conf.JOB_WAIT)


def result(rpc: RPC) -> Steps[dict[str, Any]]:
    """``tasks/result``."""
    job = named_job(rpc)
    with holding_stream(rpc.exchange, resumable=True):
        job = yield from TaskFollower(rpc, None, job).follow(math.inf)
    shaped = tool_result(result_of(job), rpc.exchange.revision)
    return shaped | {"_meta": {**shaped.get("_meta", {}), RELATED_TASK: {"taskId": job.pk}}}


def result_of(job: Job) -> Result:
    if error := job.outcome.get("error"):
        raise ProtocolError(error["message"], code=error["code"], data=error["data"])
    return tools.result_of(job)


class Follower:
    """Stays with a job: passes on its progress and its questions, and holds no thread."""

    def __init__(self, rpc: RPC, call: Call | None, job: Job):
        self.rpc = rpc
        self.call = call
        self.job = self.first = job
        self.last_log = job.report["logs"][-1][0] if "logs" in job.report else [0, 0]

    def follow(self, patience: float) -> Steps[Job]:
        exchange, until = self.rpc.exchange, monotonic() + patience
        with Watch(exchange.post) as watch:
            if not mode.is_serving():  # It has run inline.
                self.reload()
            while True:
                watch.see(self.job)
                self.report()
                if self.job.state == Job.State.WAITING and self.can_ask():
                    yield from self.ask(watch)
                elif self.job.is_open and monotonic() < until and not self.has_link_to_give():
                    yield from exchange.wait(until)
                else:
                    return self.job
                self.reload()

    def has_link_to_give(self) -> bool:
        """Whether the job has come to need approval while a call was waiting for it."""
        is_pending = self.job.state == Job.State.PENDING
        return bool(self.call) and is_pending and self.job.updated_at != self.first.updated_at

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
        needed = {asked["method"].split("/")[0] for asked in requests_of(self.job).values()}
        return bool(needed) and needed <= self.rpc.capabilities.keys()

    def get_requests(self) -> dict[str, Any]:
        return requests_of(self.job)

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
        self.news = TaskNews(rpc.notify, rpc.exchange.revision)

    def report(self) -> None:
        session = self.rpc.exchange.session
        if not (session and session.listener and session.pk == self.job.audience.get("session")):
            self.news.tell(self.job)

    def get_requests(self) -> dict[str, Any]:
        related = {"_meta": {RELATED_TASK: {"taskId": self.job.pk}}}
        requests = super().get_requests().items()
        return {key: asked | {"params": asked["params"] | related} for key, asked in requests}


# News of tasks on the streams that stay open: ``subscriptions/listen``, and a session's own.


def topic(session_id: str) -> str:
    """Where a session's stream hears of the tasks that the session starts."""
    return f"tasks:{session_id}"


class TaskNews:
    """Tells a client what it has not yet been told of its tasks."""

    def __init__(self, notify: Notify, revision: Revision):
        self.notify = notify
        self.revision = revision
        self.told: dict[str, Any] = {}
        self.progress: dict[str, float] = {}

    def tell(self, job: Job) -> None:
        if "stateless" in self.revision.features:
            status: Any = (job.state, job.summary, list(job.questions))
            if status != self.told.get(job.pk):
                self.notify("notifications/tasks", detail(job, self.revision))
        else:
            self.tell_progress(job)
            # A client that has not had the link to approve it would wait for nothing.
            status = job.state if job.state == Job.State.PENDING else STATUSES[job.state]
            if status != self.told.get(job.pk, "working"):
                self.notify("notifications/tasks/status", summary(job, self.revision))
        self.told[job.pk] = status
        if not job.is_open:
            del self.told[job.pk]
            self.progress.pop(job.pk, None)

    def tell_progress(self, job: Job) -> None:
        token, progress = job.audience.get("token"), job.report.get("progress", -math.inf)
        if isinstance(token, str | int) and progress > self.progress.get(job.pk, -math.inf):
            self.progress[job.pk] = progress
            params = {"progressToken": token, "progress": progress}
            params |= {name: job.report[name] for name in ("total", "message") if job.report[name]}
            related = {"_meta": {RELATED_TASK: {"taskId": job.pk}}}
            self.notify("notifications/progress", params | related)


class TaskFeed:
    """The tasks that one stream reports on. Call ``report()`` at each of the stream's steps."""

    def __init__(self, exchange: Exchange, notify: Callable[..., None]):
        self.exchange = exchange
        self.news = TaskNews(lambda method, params: notify(method, **params), exchange.revision)
        self.watch = Watch(partial(exchange.post, "task"))
        self.ended: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.watch.__exit__()

    def agree(self, rpc: RPC, wanted: dict[str, Any]) -> dict[str, Any]:
        """Take on the tasks that a listen request names, and return what to acknowledge."""
        if not (task_ids := member(wanted, "taskIds", list, [])):
            return {}
        require_extension(rpc)
        if len(task_ids) > conf.MAX_SUBSCRIPTIONS or not all(isinstance(i, str) for i in task_ids):
            raise invalid_params(f"Listen to at most {conf.MAX_SUBSCRIPTIONS} tasks, by their ids.")
        own = [job.pk for job in self.load(list(filter(records.ID.fullmatch, task_ids)))]
        self.watch.touched.update(own)
        return {"taskIds": own} if own else {}

    def follow_session(self, session_id: str) -> None:
        if not is_offered(self.exchange):
            return
        self.exchange.subscribe(topic(session_id), self.watch.touch)
        unfinished = records.owned(self.exchange.request).filter(slot__isnull=False)
        for job_id, audience in unfinished.values_list("pk", "audience"):
            if audience.get("session") == session_id:
                self.watch.touched.add(job_id)

    def load(self, job_ids: list[str]) -> list[Job]:
        request = self.exchange.request
        return records.shown(request, records.owned(request).filter(pk__in=job_ids))

    def report(self) -> None:
        if not (touched := set(self.watch.take_touched()) - self.ended):
            return
        self.news.revision = self.exchange.revision
        for job in self.load(list(touched)):
            touched.remove(job.pk)
            self.watch.see(job)
            self.news.tell(job)
            if not job.is_open:
                self.ended.add(job.pk)
        for vanished in touched:
            self.watch.forget(vanished)
