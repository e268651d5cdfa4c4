"""Reading jobs as they stand, and moving them from state to state."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from time import sleep
from typing import Any, cast

from django.db import router
from django.db.models import Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core import audit
from mcp_app.core.components import Component
from mcp_app.core.content import Result
from mcp_app.core.gate import Gate
from mcp_app.core.registry import servers
from mcp_app.exceptions import INTERNAL_ERROR
from mcp_app.jobs import pulses
from mcp_app.jobs.rows import Row
from mcp_app.models import Job
from mcp_app.runtime import scheduler
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.transactions import bookkeeping

State = Job.State

# How long a run trusts that it has not been stopped.
FRESHNESS = 0.025
ID = re.compile("[0-9a-f]{32}")
MAX_DETAIL = 1000
FOR_WORKERS = ("call", "answers")
WITHHELD = "The job's tool has been switched off, or you may no longer use it."

# Sent with ``job_id`` when this process has changed a job. Others find out by polling.
changed = Signal()


def row(**equal: Any) -> Row[Job]:
    return Row(Job, router.db_for_write(Job), **equal)


def declared_tool(job: Job) -> Component | None:
    server = servers.get(job.server)
    return server.index.by_kind["tool"].get(job.tool) if server else None


def time_limit(tool: Component | None) -> float:
    return (tool and tool.timeout) or conf.JOB_TIMEOUT


def after(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def current(jobs: Iterable[Job]) -> list[Job]:
    """Add what the rows do not hold yet: the latest progress, and any order to stop."""
    jobs = list(jobs)
    unfinished = {job.pk: job for job in jobs if job.is_open}
    for pulse in pulses.read(list(unfinished.values())):
        job = unfinished[pulse.pk]
        if pulse.run == job.runs and job.state == State.RUNNING:
            job.report, job.beat = pulse.report, pulse.beat_at
        if pulse.verdict:
            job.state, job.detail = pulse.verdict, pulse.detail
    return jobs


def get(job_id: str) -> Job | None:
    return next(iter(current(Job.objects.filter(pk=job_id))), None)


def owner(request: MCPRequest) -> dict[str, str]:
    return {"server": cast(Gate, request.gate).server.name, "user_id": request.caller.id}


def owned(request: MCPRequest) -> QuerySet[Job]:
    unexpired = Q(state__in=Job.OPEN) | Q(due_at__gt=timezone.now())
    return Job.objects.filter(unexpired, **owner(request)).defer(*FOR_WORKERS)


def shown(request: MCPRequest, jobs: Iterable[Job]) -> list[Job]:
    """Return the caller's own jobs as far as the gate lets them see."""
    visible = []
    for job in current(jobs):
        tool = request.gate.declared("tool", job.tool)
        if tool is None or not request.gate.allows(tool):
            if job.credential != request.caller.credential:
                continue
            job.report, job.questions = {}, {}
            if job.outcome:
                job.outcome, job.detail = withheld(job.outcome), WITHHELD
        visible.append(job)
    return visible


def withheld(outcome: dict[str, Any]) -> dict[str, Any]:
    """Return one of the same kind, since a task's final status must never change."""
    if "error" in outcome:
        return {"error": {"code": INTERNAL_ERROR, "message": WITHHELD, "data": None}}
    return Job.outcome_of(Result.from_text(WITHHELD, is_error=True))


def find(request: MCPRequest, job_id: str) -> Job | None:
    """Return the caller's job. Anyone else's is as unknown as any."""
    job_id = job_id.strip().lower()
    job = row(id=job_id, **owner(request)).get(*FOR_WORKERS) if ID.fullmatch(job_id) else None
    if job is None or (not job.is_open and job.due_at <= timezone.now()):
        return None
    return next(iter(shown(request, [job])), None)


def ending(job: Job, state: str, detail: str = "", **fields: Any) -> dict[str, Any]:
    """Return the fields of a job that has ended."""
    erased: dict[str, Any] = {"slot": None, "call": {}, "questions": {}, "answers": {}}
    detail = audit.storable(detail, MAX_DETAIL)
    return {"state": state, "detail": detail, "due_at": after(job.retention), **erased, **fields}


def unchanged(job: Job) -> Row[Job]:
    """The job's row, unless someone has moved it on since it was read."""
    return row(id=job.pk, state=job.state, runs=job.runs)


def move(job: Job, **fields: Any) -> bool:
    """Change the job, and return True, unless someone else has been first."""
    fields["updated_at"] = timezone.now()
    if moved := unchanged(job).update(**fields):
        vars(job).update(fields)
        changed.send(Job, job_id=job.pk)
    return moved


def stop(job: Job, state: str, detail: str) -> bool:
    """End a job from outside, without waiting for any lock that it holds."""
    if not (job.is_open and pulses.stop(job, state, detail)):
        return False
    verdicts.add(job.pk, urgent=True)
    changed.send(Job, job_id=job.pk)
    return True


def cancel(job: Job, detail: str = "The job was cancelled.") -> bool:
    """Return False if it is too late. Otherwise the job's next use of ``ctx`` raises."""
    if stopped := stop(job, State.CANCELLED, detail):
        sleep(FRESHNESS)
    return stopped


def record_verdicts(job_ids: list[str]) -> None:
    for job in current(Job.objects.filter(pk__in=job_ids, state__in=Job.OPEN)):
        if not job.is_open:
            fields = ending(job, job.state, job.detail, report=job.report)
            with bookkeeping(Job):
                unended = Job.objects.filter(pk=job.pk, state__in=Job.OPEN)
                unended.update(**fields, updated_at=timezone.now())


verdicts: scheduler.Batch[str] = scheduler.Batch(record_verdicts, 60)
