"""Calls that wait for a person: what is shown, who may decide, and what their decision covers."""

from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core import audit
from mcp_app.core.addresses import account_url
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import ApprovalRequired
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import redact
from mcp_app.jobs import records
from mcp_app.models import Job
from mcp_app.runtime import guards
from mcp_app.signals import approval_decided, approval_requested

State = Job.State

MAX_REASON = 500


def request(job: Job, call: Call, needed: ApprovalRequired) -> dict[str, Any]:
    """Return the fields of a job that waits for approval."""
    secrets = call.component.secret_arguments
    url = f"{account_url(call.request)}approvals/{job.pk}/"
    shown = {
        "client": call.peer.name,
        "token": call.request.caller.label,
        "description": call.request.gate.describe(call.component),
        "arguments": redact(job.call["arguments"], secrets),
        "answers": redact(supplied(job), secrets),
        "preview": needed.preview,
    }
    return {
        "state": State.PENDING,
        "approval": shown | {"fingerprint": needed.fingerprint},
        "audience": job.audience | {"approval_url": url},
        "detail": f"Waiting for approval at {url}",
        "spare_runs": 0,  # It was approved to run once.
        "due_at": records.after(conf.APPROVAL_TIMEOUT),
    }


def supplied(job: Job) -> list[Any]:
    """What the client has told the job beyond its arguments. A bare yes or no is not counted."""
    said = (answer.get("content") or answer.get("roots") for answer in job.answers.values())
    return list(filter(None, said))


def digest_of(job: Job) -> str:
    return codec.digest(job.server, job.tool, job.user_id, job.call["arguments"], supplied(job))


def announce(job: Job) -> None:
    url = job.audience["approval_url"]
    records.once_committed(partial(records.unfinished.send, Job))
    records.once_committed(partial(approval_requested.send_robust, Job, job=job, url=url))


def apply(job: Job, call: Call) -> None:
    """Tell the call that it is approved, if it still is what the approver saw."""
    if job.approval.get("approved") and job.approval["covers"] == digest_of(job):
        call.approver, call.approved = job.approval["decided_by"], job.approval["fingerprint"]


def may_decide(user: Any, job: Job) -> bool:
    is_own = job.user_id == str(user.pk)
    return bool(user.has_perm("mcp_app.approve_own_job" if is_own else "mcp_app.approve_job"))


def may_see(user: Any, job: Job) -> bool:
    return job.user_id == str(user.pk) or may_decide(user, job)


def waiting_for(user: Any) -> list[Job]:
    """Return the calls that this user may decide or has made, oldest first."""
    rows: QuerySet[Job] = Job.objects.filter(slot__isnull=False, state=State.PENDING)
    if not user.has_perm("mcp_app.approve_job"):
        rows = rows.filter(user_id=str(user.pk))
    jobs = records.current(rows.defer(*Job.LARGE_FIELDS).order_by("created_at"))
    return [job for job in jobs if job.state == State.PENDING]


def decide(
    job: Job, user: Any, *, approved: bool, fields: dict[str, Any], reason: str = ""
) -> bool:
    """Record a decision. Of several at once, only the first gets True."""
    if guards.is_in_call() or not may_decide(user, job):
        raise PermissionDenied
    if job.state != State.PENDING:
        return False
    decision = {
        "approved": approved,
        "decided_by": str(user.get_username()),
        "decided_at": timezone.now().isoformat(),
        "covers": digest_of(job),
    }
    if not records.move(job, **fields, approval=job.approval | decision):
        return False
    details = {"job": job, "user": user, "approved": approved, "reason": reason}
    records.once_committed(partial(approval_decided.send_robust, Job, **details))
    return True


def reject(job: Job, user: Any, reason: str) -> bool:
    """End a job that waits for approval. Return False if it is too late."""
    reason, call = audit.storable(reason.strip(), MAX_REASON), job.call
    text = f"{user.get_username()} rejected the call, so it was not run."
    text += f" The reason: {reason}" if reason else ""
    outcome = records.outcome_of(Result.from_text(text, is_error=True))
    fields = records.ending(job, State.FAILED, text, outcome=outcome)
    if rejected := decide(job, user, approved=False, fields=fields, reason=reason):
        records.log(job, records.Outcome.REFUSED, text, call)
    return rejected
