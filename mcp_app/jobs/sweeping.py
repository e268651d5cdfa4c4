"""Ending lost jobs, sending queued ones again and deleting old ones, with no cron job.

A serving process does this only while it knows of an unfinished job, and in its housekeeping.
"""

from typing import Any

from django.db.models import Count, Min, Q
from django.dispatch import receiver
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.jobs import brokers, embedded, heartbeats, records, running
from mcp_app.jobs.records import LOST, SHUT_DOWN, UNCLAIMED
from mcp_app.jobs.reporting import monitor
from mcp_app.models import Job
from mcp_app.runtime import internals, scheduler
from mcp_app.runtime.transactions import bookkeeping

State = Job.State

INTERVAL = 1
CHUNK = 500
MAX_RESEND_SECONDS = 600
UNANSWERED = "The job's question was not answered in time."


@receiver(records.unfinished)
def start(**kwargs: Any) -> None:
    scheduler.schedule(give_up, INTERVAL)


def due(*states: str) -> list[Job]:
    rows = Job.objects.filter(due_at__lte=timezone.now(), state__in=states)
    return list(rows.defer(*Job.LARGE_FIELDS).order_by("-due_at", "-created_at")[:CHUNK])


def give_up() -> float | None:
    """End the jobs that will not end by themselves. This waits for no lock that a job holds."""
    active = Count("pk", filter=Q(state__in=[State.QUEUED, State.RUNNING]))
    found = Job.objects.filter(slot__isnull=False).aggregate(due=Min("due_at"), active=active)
    if found["due"] is None:
        return None
    if (pause := (found["due"] - timezone.now()).total_seconds()) > 0:
        # A worker can bring an active job's time forward, as for a retry.
        return INTERVAL if found["active"] else float(pause)
    for job in records.current(due(*Job.OPEN)):
        if not job.is_open:  # Whoever stopped it may have died before recording that.
            records.verdicts.add(job.pk, urgent=True)
        elif job.state == State.WAITING:
            records.stop(job, State.FAILED, UNANSWERED)
        elif job.state == State.QUEUED or job.spare_runs:
            scheduler.schedule(send_again)
        elif is_lost(job):
            records.stop(job, State.FAILED, LOST)
    return INTERVAL


def is_lost(job: Job) -> bool:
    since = records.after(-conf.JOB_LEASE)
    return not (job.beat and job.beat >= since) and heartbeats.revoke(job, silent_since=since)


def send_again() -> None:
    """Brokers lose messages, so one process or another sends a queued job ever more rarely."""
    for job in records.current(job for job in due(State.RUNNING) if job.spare_runs):
        again = {"state": State.QUEUED, "spare_runs": job.spare_runs - 1, "due_at": timezone.now()}
        if job.is_open and is_lost(job) and records.move(job, **again):
            records.log(job, records.Outcome.LOST, f"{LOST} It runs again.", job.call)
    can_send = True  # A broker that is down must not hold up other chores once for each job.
    for job in reversed(due(State.QUEUED)):
        if is_unclaimed(job):
            records.stop(job, State.FAILED, UNCLAIMED)
        elif put_off(job) and can_send:
            can_send = brokers.send(job)


def is_unclaimed(job: Job) -> bool:
    since = records.after(-max(conf.JOB_RETENTION, conf.JOB_TIMEOUT))
    return job.updated_at < since and running.ready_at(job) < since  # The second needs a query.


def put_off(job: Job) -> bool:
    """Set when the job is next due. Of the processes that try, one gets True."""
    waited = (timezone.now() - job.updated_at).total_seconds()
    pause = min(max(conf.JOB_LEASE / 2, waited / 4), MAX_RESEND_SECONDS)
    row = records.unchanged(job).filter(due_at=job.due_at)
    return records.update(row, due_at=records.after(pause))


def keep_house() -> None:
    """Take over the jobs of processes that have ended, and delete those that have expired."""
    unfinished = Job.objects.filter(slot__isnull=False).order_by("due_at")
    if jobs := list(unfinished.only("server", "tool", "state")):
        start()
        if brokers.host_app() is None:  # An embedded queue dies with its process.
            for job in jobs:
                if job.state == State.QUEUED:
                    brokers.send(job)
    while expired := [job.pk for job in due(State.SUCCEEDED, State.FAILED, State.CANCELLED)]:
        heartbeats.table().filter(pk__in=expired).delete()
        with bookkeeping(Job):
            Job.objects.filter(pk__in=expired).only("pk").delete()


def hand_over(job_ids: list[str]) -> None:
    """Have the next process that sweeps send these at once."""
    records.update(Job.objects.filter(pk__in=job_ids, state=State.QUEUED), due_at=timezone.now())


# A batch, so that it is written last of all, when this process has stopped sweeping.
left_over = scheduler.Batch(hand_over, 60)


@receiver(scheduler.stopping)
def shut_down(**kwargs: Any) -> None:
    for job_id, tenant in embedded.worker.drain().items():
        left_over.add(job_id, tenant=tenant)
    for reporter in tuple(monitor.reporters):
        if not reporter.job.spare_runs:  # One that has any runs again, once its lease is over.
            with reporter.tenant.enter():
                records.stop(reporter.job, State.FAILED, SHUT_DOWN)


# For servers with no lifespan. By the time of atexit, Python refuses a job that needs an executor.
internals.before_threads_end(scheduler.stop)
