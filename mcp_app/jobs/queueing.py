"""Making a job, and queueing it: at first, once it is approved, and once it has its answers."""

import random
from collections.abc import Mapping
from functools import partial
from itertools import filterfalse, islice
from typing import Any

from django.db import OperationalError, connections
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core import audit, calls, tracing
from mcp_app.core.components import Tool
from mcp_app.core.context import Call, Peer
from mcp_app.core.registry import Registry
from mcp_app.exceptions import ApprovalRequired, ToolError
from mcp_app.jobs import approvals, records
from mcp_app.jobs.brokers import send
from mcp_app.models import Job
from mcp_app.runtime import tenants
from mcp_app.runtime.caches import Prepared
from mcp_app.runtime.guards import Writes
from mcp_app.runtime.sqlite import is_locked
from mcp_app.runtime.transactions import bookkeeping

State = Job.State

SPARE_RUNS = 2
SLOTS_TRIED = 32

slots_taken = Prepared(
    lambda user_id, tenant: Job.everyones.filter(
        user_id=user_id, tenant=tenant, slot__isnull=False
    ).values_list("slot", "pk")
)


def submit(
    server: Registry,
    call: Call,
    *,
    retention: float | None = None,
    audience: Mapping[str, Any] | None = None,
    approval: ApprovalRequired | None = None,
) -> Job:
    """Queue a call that has passed the gate, or hold it for approval.

    Once this returns the job cannot be lost.
    Raises ``ToolError``, leaving no job, if the caller has too many or the broker is down.
    """
    tool, caller = call.component, call.request.caller
    job = Job(
        server=server.name,
        tool=tool.name,
        user_id=caller.id,
        username=audit.storable(str(caller.user.get_username()), 255),
        credential=caller.credential,
        call=describe(call),
        audience=audience or {},
        answers=call.answers.recorded,
        spare_runs=SPARE_RUNS if isinstance(tool, Tool) and tool.idempotent else 0,
        retention=min(retention or conf.JOB_RETENTION, conf.JOB_RETENTION),
        due_at=records.after(conf.JOB_LEASE / 2),
    )
    if approval:
        if isinstance(tool, Tool):  # Nobody should be asked about a call that cannot run.
            calls.run_ahead(call, partial(tool.read_arguments, call))
        for name, value in approvals.request(job, call, approval).items():
            setattr(job, name, value)
    store(job, call)
    if approval:
        approvals.announce(job)
    elif not send(job, call.peer):
        with bookkeeping(Job):
            withdrawn, _ = Job.objects.filter(pk=job.pk, runs=0).delete()
        if withdrawn:
            raise ToolError(
                "The job was not started: the server cannot reach its Celery broker. "
                "Nothing was changed. Try again in a minute."
            )
    # Middleware that fails on the way out must not lose the handle, or give one for no job.
    call.request.writes.append(writes := Writes())
    writes.add(connections[tenants.alias(Job)])
    return job


def describe(call: Call) -> dict[str, Any]:
    return {
        "arguments": call.arguments,
        "request": call.request.snapshot(),
        "meta": {**call.meta, **tracing.carrier(call)},
        "client": call.peer.name,
        "capabilities": call.peer.capabilities,
    }


def store(job: Job, call: Call) -> None:
    try:
        while slots := free_slots(job):
            job.slot = random.choice(slots)
            if insert(job, call):
                return
    except OperationalError as error:
        if not is_locked(error):
            raise
        raise ToolError(
            "The job was not started: other work, most likely a running job, holds the SQLite "
            "database's one write lock. Try again once that job has ended, or cancel it. To run "
            "jobs side by side, the project can declare them with atomic=False, or use PostgreSQL."
        ) from None
    raise ToolError(
        f"You have {conf.MAX_JOBS_PER_USER} jobs open, which is the limit. "
        "Wait for one to end, or cancel one."
    )


def insert(job: Job, call: Call) -> bool:
    """Return False if another job has just taken the slot."""
    with bookkeeping(Job):
        # Unlike save(), this shows the arguments to none of the project's signal receivers.
        Job.objects.bulk_create([job], ignore_conflicts=True)
        if holders(job).get(job.slot) != job.pk:
            return False
        for hook in call.before_commit:
            hook(True)
    return True


def holders(job: Job) -> dict[int | None, str]:
    """Return the open jobs of this job's user, by their slots."""
    rows = slots_taken(tenants.alias(Job), job.user_id, tenants.current().label)
    return {row[0]: row[1] for row in rows}


def free_slots(job: Job) -> list[int]:
    taken = holders(job)
    if len(taken) >= conf.MAX_JOBS_PER_USER:  # One that was just stopped may still hold its slot.
        records.record_verdicts(list(taken.values()))
        taken = holders(job)
    free = filterfalse(taken.__contains__, range(conf.MAX_JOBS_PER_USER))
    return list(islice(free, SLOTS_TRIED))


def answer(job: Job, responses: Mapping[str, Any], listener: Peer) -> None:
    """Record answers by their questions' keys, ignoring others. The last one queues the job."""
    if job.state != State.WAITING or not responses.keys() & job.questions.keys():
        return
    rows = Job.objects.filter(pk=job.pk, state=State.WAITING)
    with bookkeeping(Job):
        if (row := rows.select_for_update().first()) is None:
            return
        for key in responses.keys() & row.questions.keys():
            row.answers[row.questions.pop(key)["digest"]] = responses[key]
        fields = {"questions": row.questions, "answers": row.answers}
        rows.update(**fields, **{} if row.questions else queued(), updated_at=timezone.now())
    records.changed.send(Job, job_id=job.pk)
    if not row.questions:
        send(row, listener)  # If that fails, the sweep tries again.


def approve(job: Job, user: Any) -> bool:
    """Queue a job that waits for approval. Return False if it is too late."""
    if approved := approvals.decide(job, user, approved=True, fields=queued()):
        send(job)  # If that fails, the sweep tries again.
    return approved


def queued() -> dict[str, Any]:
    return {"state": State.QUEUED, "detail": "", "due_at": records.after(conf.JOB_LEASE / 2)}
