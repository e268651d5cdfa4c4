"""Chores of every serving process, so that lost jobs end and old ones go without a cron job."""

import math

from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.jobs import pacing, pulses, queueing, records
from mcp_app.jobs.running import LOST
from mcp_app.lazy import LazyModule
from mcp_app.models import Job
from mcp_app.runtime import scheduler
from mcp_app.runtime.executor import pool
from mcp_app.runtime.transactions import bookkeeping

brokers = LazyModule("mcp_app.jobs.brokers")

State = Job.State

INTERVAL = 1
CHUNK = 500
MAX_RESEND_SECONDS = 600
UNANSWERED = "The job's question was not answered in time."
UNCLAIMED = "No Celery worker took the job. Ask the server's operator to start one."


def due(*states: str) -> list[Job]:
    rows = Job.objects.filter(due_at__lte=timezone.now(), state__in=states)
    return list(rows.defer(*Job.LARGE_FIELDS).order_by("-due_at", "-created_at")[:CHUNK])


def give_up() -> None:
    """End the jobs that will not end by themselves. This waits for no lock that a job holds."""
    jobs = records.current(due(State.RUNNING, State.WAITING))
    for job in jobs:
        if not job.is_open:  # Whoever stopped it may have died before recording that.
            if job.pk not in records.verdicts.items:
                records.verdicts.add(job.pk, urgent=True)
        elif job.state == State.WAITING:
            records.stop(job, State.FAILED, UNANSWERED)
        elif not job.spare_runs and is_lost(job):
            records.stop(job, State.FAILED, LOST)


def is_lost(job: Job) -> bool:
    since = records.after(-conf.JOB_LEASE)
    return not (job.beat and job.beat >= since) and pulses.revoke(job, silent_since=since)


def tidy() -> None:
    """The chores that write rows, and so may have to wait."""
    jobs = due(*State.values)
    if expired := [job.pk for job in jobs if not job.is_open]:
        pulses.table().filter(pk__in=expired).delete()
        with bookkeeping(Job):
            Job.objects.filter(pk__in=expired).delete()
    for job in records.current(j for j in jobs if j.state == State.RUNNING and j.spare_runs):
        if job.is_open and is_lost(job):
            again = {"state": State.QUEUED, "spare_runs": job.spare_runs - 1}
            records.move(job, **again, due_at=timezone.now())
    unsent = []
    for job in reversed([job for job in jobs if job.state == State.QUEUED]):
        if is_unclaimed(job):
            records.stop(job, State.FAILED, UNCLAIMED)
            records.record_verdicts([job.pk])
        elif take_turn(job):
            unsent.append(job)
    send_all(unsent)


def is_unclaimed(job: Job) -> bool:
    since = records.after(-max(conf.JOB_RETENTION, conf.JOB_TIMEOUT))
    return job.updated_at < since and pacing.ready_at(job) < since  # The second needs a query.


def take_turn(job: Job) -> bool:
    """Brokers lose messages, so one process or another sends a queued job ever more rarely."""
    waited = (timezone.now() - job.updated_at).total_seconds()
    pause = min(max(conf.JOB_LEASE / 2, waited / 4), MAX_RESEND_SECONDS)
    row = records.row(id=job.pk, state=job.state, due_at=job.due_at)
    return row.update(due_at=records.after(pause))


def send_all(jobs: list[Job]) -> None:
    def send_until_one_fails() -> None:
        all(scheduler.running and queueing.send(job) for job in jobs)

    if jobs:  # On another thread, since a broker that is down must not hold up other chores.
        pool.submit(send_until_one_fails)


def recover() -> None:
    """Send what was queued before this process started: an embedded queue dies with its own."""
    queued = list(Job.objects.filter(state=State.QUEUED).order_by("due_at").only("server", "tool"))
    recovery.due = math.inf
    if queued and brokers.host_app() is None:
        send_all(queued)


scheduler.reader.every(INTERVAL, give_up)
scheduler.writer.every(INTERVAL, tidy)
recovery = scheduler.writer.every(INTERVAL, recover)
