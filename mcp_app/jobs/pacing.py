"""When a queued job may start: once its retry is due, and in its turn under its task's rate limit.

The worker decides this, since a message can come early and more than once.
"""

from datetime import datetime, timedelta
from time import sleep

from django.utils import timezone

from mcp_app.inputs import codec
from mcp_app.jobs import pulses, records
from mcp_app.jobs.celery_tools import CeleryTool
from mcp_app.jobs.rows import Row
from mcp_app.models import Job, Pulse

# The sweeper sends a job up to this late, so a shorter wait is spent on the worker.
LONGEST_WAIT = timedelta(seconds=1)


def ready_at(job: Job) -> datetime:
    """When a queued job became, or will become, free to run."""
    delayed = job.call.get("not_before")
    return max(datetime.fromisoformat(delayed), job.updated_at) if delayed else job.updated_at


def wait_for_start(job: Job) -> bool:
    """Return True once the job may start, or leave it for the sweeper to send again."""
    now, tool = timezone.now(), records.declared_tool(job)
    start = ready_at(job) if "not_before" in job.call else now
    latest = now + LONGEST_WAIT
    if start <= latest and isinstance(tool, CeleryTool) and tool.spacing:
        start = book_turn(tool.celery_task.name, tool.spacing, max(start, now), latest)
    if start > latest:
        records.move(job, due_at=start - LONGEST_WAIT)
        return False
    if start > now:
        sleep((start - now).total_seconds())
    return True


def book_turn(task: str, spacing: timedelta, earliest: datetime, latest: datetime) -> datetime:
    """Return the task's next free start, which is now taken unless it is after ``latest``.

    Celery keeps its limits by the name in a message, which is the same for all jobs. So a task has
    a pulse of its own, that beats at each start.
    """
    key = codec.digest(task)
    pulse = Row(Pulse, pulses.alias(), id=key)
    while not pulse.insert(Pulse(pk=key, beat_at=earliest)):
        if last := pulse.get():
            start = max(earliest, last.beat_at + spacing)
            unchanged = Row(Pulse, pulses.alias(), id=key, beat_at=last.beat_at)
            if start > latest or unchanged.update(beat_at=start):
                return start
    return earliest
