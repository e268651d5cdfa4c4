"""Making a job, and handing it to a worker: at first, and again once its questions are answered."""

import logging
import random
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import filterfalse, islice
from typing import Any

from django.db import OperationalError
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core import audit, tracing
from mcp_app.core.components import Tool
from mcp_app.core.context import Call, Peer
from mcp_app.core.registry import Registry
from mcp_app.exceptions import ToolError, log_failure
from mcp_app.jobs import records, running
from mcp_app.lazy import LazyModule
from mcp_app.models import Job
from mcp_app.runtime import scheduler
from mcp_app.runtime.sqlite import is_locked
from mcp_app.runtime.transactions import bookkeeping

brokers = LazyModule("mcp_app.jobs.brokers")

logger = logging.getLogger("mcp_app.jobs")

State = Job.State

SPARE_RUNS = 2
SLOTS_TRIED = 32


def submit(
    server: Registry,
    call: Call,
    *,
    retention: float | None = None,
    audience: Mapping[str, Any] | None = None,
) -> Job:
    """Queue a call that has passed the gate. Once this returns the job cannot be lost.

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
    store(job, call)
    if not send(job, call.peer):
        with bookkeeping(Job):
            withdrawn, _ = Job.objects.filter(pk=job.pk, runs=0).delete()
        if withdrawn:
            raise ToolError(
                "The job was not started: the server cannot reach its Celery broker. "
                "Nothing was changed. Try again in a minute."
            )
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
    slots: Sequence[int] = range(conf.MAX_JOBS_PER_USER)  # Most users have most of theirs free.
    try:
        while slots and not insert(job, call, random.choice(slots)):
            slots = free_slots(job)
    except OperationalError as error:
        if not is_locked(error):
            raise
        raise ToolError(
            "The job was not started: other work, most likely a running job, holds the SQLite "
            "database's one write lock. Try again once that job has ended, or cancel it. To run "
            "jobs side by side, the project can declare them with atomic=False, or use PostgreSQL."
        ) from None
    if not slots:
        raise ToolError(
            f"You have {conf.MAX_JOBS_PER_USER} jobs open, which is the limit. "
            "Wait for one to end, or cancel one."
        )


def insert(job: Job, call: Call, slot: int) -> bool:
    """Return False if the slot is taken."""
    job.slot = slot
    with bookkeeping(Job) if call.before_commit else nullcontext():
        if not records.row().insert(job):
            return False
        for hook in call.before_commit:
            hook(True)
    return True


def free_slots(job: Job) -> list[int]:
    holders = Job.objects.filter(user_id=job.user_id, slot__isnull=False)
    taken = dict(holders.values_list("slot", "pk"))
    if len(taken) >= conf.MAX_JOBS_PER_USER:  # One that was just stopped may still hold its slot.
        records.record_verdicts(list(taken.values()))
        taken = dict(holders.values_list("slot", "pk"))
    free = filterfalse(taken.__contains__, range(conf.MAX_JOBS_PER_USER))
    return list(islice(free, SLOTS_TRIED))


def answer(job: Job, responses: Mapping[str, Any], listener: Peer) -> None:
    """Record answers by their questions' keys, ignoring others. The last one queues the job."""
    if job.state != State.WAITING or not responses.keys() & job.questions.keys():
        return
    with bookkeeping(Job):
        row = Job.objects.select_for_update().filter(pk=job.pk, state=State.WAITING).first()
        if row is None:
            return
        for key in responses.keys() & row.questions.keys():
            row.answers[row.questions.pop(key)["digest"]] = responses[key]
        if not row.questions:
            row.state, row.due_at = State.QUEUED, records.after(conf.JOB_LEASE / 2)
        row.updated_at = timezone.now()
        row.save(update_fields=["questions", "answers", "state", "due_at", "updated_at"])
    records.changed.send(Job, job_id=job.pk)
    if row.state == State.QUEUED:
        send(row, listener)  # If that fails, the sweeper tries again.


def send(job: Job, listener: Peer | None = None) -> bool:
    """Return whether the broker took it. Where no thread may be started, run it here and now."""
    tool = records.declared_tool(job)
    if not scheduler.running:
        running.run_inline(job.pk, tool, listener or Peer())
        return True
    try:
        brokers.publish(job, tool)
    except Exception as error:
        log_failure(logger, "Sending a job to the broker", error)
        return False
    return True
