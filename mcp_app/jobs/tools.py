"""The handle that stands in for a slow job's result, and the tools that finish the story."""

from functools import partial
from typing import Any

from mcp_app.core.content import Result, text_block
from mcp_app.exceptions import NotFound, quote
from mcp_app.functions import FunctionTool
from mcp_app.inputs.schema import Schema
from mcp_app.jobs import records
from mcp_app.models import Job
from mcp_app.runtime.request import MCPRequest

HANDLE: dict[str, Schema] = {
    "job_id": {"type": "string", "description": "In place of a result: pass it to get_job."},
    "job_status": {"type": "string"},
    "approval_url": {"type": "string"},
    "note": {"type": "string"},
}
MAX_LISTED = 20


def handle(job: Job) -> Result:
    data = {"job_id": job.pk, "job_status": job.state}
    advice = (
        f'Do not start it again. Call get_job with job_id "{job.pk}" to wait for its result, '
        "or cancel_job to stop it."
    )
    if job.state != Job.State.PENDING:
        text = f"The job is {job.get_state_display()}, and has no result yet. Its status: "
        return Result([text_block(f"{text}{job.summary}\n{advice}")], data)
    # Some clients show the model only the data, so that must say as much as the text.
    note = f"Nothing is done until a person approves it. Give the user the link. {advice}"
    data |= {"approval_url": job.audience["approval_url"], "note": note}
    return Result([text_block(f"{job.summary}\n{note}")], data)


def with_handle(schema: Schema) -> Schema:
    """Widen an output schema to admit a handle, without the root ``anyOf`` that clients refuse."""
    properties = dict(schema.get("properties", {}))
    for name, added in HANDLE.items():
        own = properties.get(name, schema.get("additionalProperties"))
        properties[name] = {"anyOf": [own, added]} if isinstance(own, dict) else added
    kept = ("description", "additionalProperties", "$defs")
    return {"type": "object", "properties": properties} | {
        keyword: schema[keyword] for keyword in kept if keyword in schema
    }


def result_of(job: Job) -> Result:
    """What a client that knows nothing of tasks is told of a job."""
    if job.is_open:
        return handle(job)
    return records.result_of(job) or Result.from_text(job.summary, is_error=True)


def own_job(request: MCPRequest, job_id: str) -> Job:
    job = records.find(request, job_id)
    if job is None:
        raise NotFound(f"Unknown job {quote(job_id)}. It may have expired.")
    return job


def get_job(request: MCPRequest, job_id: str = "", wait: bool = True) -> Any:
    """Get the result of a job that answered with a job_id. Call again while it is not done.

    Args:
        job_id: Leave it out to list your recent jobs.
        wait: Whether to wait a while for the job to end, or to report its progress at once.
    """
    if job_id or not request.caller.id:  # Anonymous callers cannot be told apart.
        return result_of(own_job(request, job_id))
    recent = records.shown(request, records.owned(request).order_by("-created_at")[:MAX_LISTED])
    return {
        "jobs": [
            {"job_id": job.pk, "tool": job.tool, "job_status": job.state, "started": job.created_at}
            for job in recent
        ]
    }


def cancel_job(request: MCPRequest, job_id: str) -> Any:
    """Stop a job that answered with a job_id."""
    records.cancel(own_job(request, job_id))
    job = own_job(request, job_id)
    return {"job_id": job.pk, "job_status": job.state}


# Neither changes business data, and a read-only token must be able to stop its own job.
builtin = partial(FunctionTool, read_only=True, builtin=True, pinned=True, atomic=False)
GET_JOB = builtin(name="get_job", source=get_job)
BUILTINS = [GET_JOB, builtin(name="cancel_job", source=cancel_job)]
