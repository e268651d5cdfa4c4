"""Reading jobs as they stand, and moving them from state to state."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from time import sleep
from typing import Any

import msgspec
from django.db import connections, transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core import audit
from mcp_app.core.components import Component
from mcp_app.core.content import Result
from mcp_app.core.registry import servers
from mcp_app.exceptions import INTERNAL_ERROR
from mcp_app.inputs import codec
from mcp_app.jobs import heartbeats
from mcp_app.models import AuditEntry, Job
from mcp_app.runtime import mode, scheduler, tenants
from mcp_app.runtime.caches import Prepared
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.sqlite import when_free

State = Job.State
Outcome = AuditEntry.Outcome

# How long a run trusts that it has not been stopped.
FRESHNESS = 0.025
ID = re.compile("[0-9a-f]{32}")
MAX_DETAIL = 1000
NOT_FOR_CLIENTS = ("call", "answers", "approval")
COLUMNS = [field.attname for field in Job._meta.concrete_fields]
CLIENTS_COLUMNS = [name for name in COLUMNS if name not in NOT_FOR_CLIENTS]
LOST = "The job's worker stopped, or lost the database, before the job was done."
SHUT_DOWN = "The server shut down before the job was done."
EXPIRED = "Nobody approved the call in time, so it was not run."
UNCLAIMED = "No Celery worker took the job. Ask the server's operator to start one."
WITHDRAWN = "The token or its user was withdrawn."
SWITCHED_OFF = "The tool was switched off."
READ_ONLY = "The server was made read-only."
WITHHELD = "The result is withheld: its tool is switched off, or you may no longer use it."

# Sent with ``job_id`` when this process has changed a job. Others find out by polling.
changed = Signal()
# Sent when this process learns of an unfinished job. Until then it does not sweep.
unfinished = Signal()

# Every run and every poll reads one job.
whole_row = Prepared(
    lambda key, tenant: Job.everyones.filter(pk=key, tenant=tenant).values_list(*COLUMNS)
)
clients_row = Prepared(
    lambda key, tenant, *owner: Job.everyones.filter(
        is_owned(*owner), pk=key, tenant=tenant
    ).values_list(*CLIENTS_COLUMNS)
)


def declared_tool(job: Job) -> Component | None:
    server = servers.get(job.server)
    return server.index.by_kind["tool"].get(job.tool) if server else None


def time_limit(tool: Component | None) -> float:
    return (tool and tool.timeout) or conf.JOB_TIMEOUT


def overdue(tool: Component) -> str:
    return f"It ran over its time limit of {time_limit(tool):g} seconds."


def with_fate(job: Job, cause: str) -> str:
    """Add to why a job was stopped what has become of its writes."""
    tool = declared_tool(job)
    is_undone = tool and tool.atomic and "has_committed" not in job.report
    return f"{cause} The job was stopped, and {'undone' if is_undone else 'may be partly done'}."


def after(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def outcome_of(result: Result) -> dict[str, Any]:
    """Return a result as a job's row holds it."""
    structured = result.structured
    content, meta = codec.decode(codec.encode([result.content, result.meta]))
    fields = {
        "content": content,
        "structured": None if structured is None else codec.encode(structured).decode(),
        "is_error": result.is_error,
        "meta": meta,
    }
    return {"result": fields}


def result_of(job: Job) -> Result | None:
    if "result" not in job.outcome:
        return None
    result = Result(**job.outcome["result"])
    if isinstance(result.structured, str):
        result.structured = msgspec.Raw(result.structured)
    return result


def current(jobs: Iterable[Job]) -> list[Job]:
    """Add what the rows do not hold yet: the latest progress, an order to stop, an expiry."""
    jobs = list(jobs)
    if by_id := {job.pk: job for job in jobs if job.is_open}:
        for heartbeat in heartbeats.read(list(by_id)):
            job = by_id[heartbeat.pk]
            if heartbeat.run == job.runs and job.state == State.RUNNING:
                job.report, job.beat = heartbeat.report, heartbeat.beat_at
            if heartbeat.verdict:
                job.state, job.detail = heartbeat.verdict, heartbeat.detail
    for job in jobs:
        if job.state == State.PENDING and job.due_at <= timezone.now():
            job.state, job.detail = State.FAILED, EXPIRED
    return jobs


def read(job_id: str) -> list[Job]:
    """Return this tenant's job as its row has it, if there is one."""
    using = tenants.alias(Job)
    rows = whole_row(using, job_id, tenants.current().label)
    return [Job.from_db(using, COLUMNS, row) for row in rows]


def get(job_id: str) -> Job | None:
    return next(iter(current(read(job_id))), None) if ID.fullmatch(job_id) else None


def is_owned(server: Any, user_id: Any, now: Any) -> Q:
    return Q(Q(state__in=Job.OPEN) | Q(due_at__gt=now), server=server, user_id=user_id)


def owned(request: MCPRequest) -> QuerySet[Job]:
    condition = is_owned(request.gate.server.name, request.caller.id, timezone.now())
    return Job.objects.filter(condition).defer(*NOT_FOR_CLIENTS)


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
                has_succeeded = job.state == State.SUCCEEDED
                job.detail = f"{WITHHELD} The job {'succeeded' if has_succeeded else 'failed'}."
                job.outcome = withheld(job)
        visible.append(job)
    if any(job.is_open for job in visible):  # The process that queued it may be gone.
        unfinished.send(Job)
    return visible


def withheld(job: Job) -> dict[str, Any]:
    """Return an outcome of the same kind, since a task's final status must never change."""
    if "error" in job.outcome:
        return {"error": {"code": INTERNAL_ERROR, "message": job.detail, "data": None}}
    return outcome_of(Result.from_text(job.detail, is_error=True))


def find(request: MCPRequest, job_id: str) -> Job | None:
    """Return the caller's job. Anyone else's is as unknown as any."""
    if not ID.fullmatch(job_id := job_id.strip().lower()):
        return None
    using = tenants.alias(Job)
    now = connections[using].ops.adapt_datetimefield_value(timezone.now())
    owner = request.gate.server.name, request.caller.id, now
    rows = clients_row(using, job_id, tenants.current().label, *owner)
    found = shown(request, [Job.from_db(using, CLIENTS_COLUMNS, row) for row in rows])
    return next(iter(found), None)


def ending(job: Job, state: str, detail: str = "", **fields: Any) -> dict[str, Any]:
    """Return the fields of a job that has ended."""
    erased: dict[str, Any] = {"slot": None, "call": {}, "questions": {}, "answers": {}}
    detail = audit.storable(detail, MAX_DETAIL)
    return {"state": state, "detail": detail, "due_at": after(job.retention), **erased, **fields}


def is_uncommitted() -> bool:
    """Whether the project's middleware has a transaction open, which hides a job from others."""
    return mode.is_serving() and connections[tenants.alias(Job)].in_atomic_block


def once_committed(work: Callable[[], object]) -> None:
    if is_uncommitted():
        transaction.on_commit(work, tenants.alias(Job))
    else:
        work()


def unchanged(job: Job) -> QuerySet[Job]:
    """The job's row, unless someone has moved it on since it was read."""
    rows = Job.everyones.using(tenants.alias(Job))
    return rows.filter(pk=job.pk, state=job.state, runs=job.runs)


def update(rows: QuerySet[Job], **fields: Any) -> bool:
    """Write in one statement, which holds SQLite's lock for no longer than it must."""
    return bool(when_free(connections[rows.db], lambda: rows.update(**fields)))


def move(job: Job, **fields: Any) -> bool:
    """Change the job, and return True, unless someone else has been first."""
    fields["updated_at"] = timezone.now()
    if moved := update(unchanged(job), **fields):
        for name, value in fields.items():
            setattr(job, name, value)
        changed.send(Job, job_id=job.pk)
    return moved


def stop(job: Job, state: str, detail: str) -> bool:
    """End a job from outside, without waiting for any lock that it holds."""
    if not (job.is_open and heartbeats.stop(job, state, detail)):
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
    rows = Job.objects.filter(pk__in=job_ids, state__in=Job.OPEN)
    for job in current(rows):
        if job.is_open:
            continue
        fields = ending(job, job.state, job.detail, report=job.report)
        row = rows.filter(pk=job.pk)
        if job.detail == EXPIRED:  # No verdict stands in the way of an approval at the last moment.
            row = row.filter(state=State.PENDING)
        is_lost = job.detail in (LOST, SHUT_DOWN, UNCLAIMED)
        # Any other run that is under way makes its own entry.
        if update(row, **fields, updated_at=timezone.now()) and (is_lost or not job.beat):
            log(job, Outcome.LOST if is_lost else Outcome.CANCELLED, job.detail, job.call)


def log(job: Job, outcome: str, detail: str, call: dict[str, Any]) -> None:
    """Put into the audit log what became of a job outside any run."""
    tool = declared_tool(job)
    audit.record(
        None,
        job.server,
        outcome,
        who={"user_id": job.user_id, "username": job.username, "credential": job.credential},
        component=f"tool:{job.tool}",
        # Without the tool there is no telling which are secret.
        arguments=tool and call.get("arguments"),
        secrets=tool.secret_arguments if tool else (),
        client=call.get("client", ""),
        detail=detail,
        error=detail,
    )


verdicts: scheduler.Batch[str] = scheduler.Batch(record_verdicts, 60)
