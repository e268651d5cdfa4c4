"""Jobs as tasks: the extension of the stateless revision, and the methods of 2025-11-25."""

from datetime import UTC, datetime
from typing import Any

from django.db.models import Q
from django.utils import timezone

from mcp_app import jobs
from mcp_app.core.components import Tool
from mcp_app.exceptions import INTERNAL_ERROR, MissingCapability, quote
from mcp_app.jobs import records, tools
from mcp_app.models import Job
from mcp_app.protocol.exchange import Exchange
from mcp_app.protocol.revisions import Revision
from mcp_app.protocol.rounds import responses_of
from mcp_app.protocol.rpc import RPC, invalid_params, member
from mcp_app.protocol.shapes import tool_result

EXTENSION = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"
STATUSES: dict[str, str] = {
    Job.State.QUEUED: "working",
    Job.State.RUNNING: "working",
    Job.State.WAITING: "input_required",
    Job.State.SUCCEEDED: "completed",
    Job.State.FAILED: "failed",
    Job.State.CANCELLED: "cancelled",
}
FASTEST_POLL, SLOWEST_POLL = 0.1, 3
PAGE_SIZE = 100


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
    """The members in which the definition of a tool that runs as a job differs."""
    tool = component.real
    if not (isinstance(tool, Tool) and tool.task):
        return {}
    members: dict[str, Any] = {}
    is_required = tool.task == "required"
    if "tasks" in revision.features and "stateless" not in revision.features:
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
    elif result := job.result:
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
    jobs.answer(named_job(rpc), responses_of(rpc), rpc)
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
