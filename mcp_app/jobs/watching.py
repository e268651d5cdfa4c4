"""Hearing that jobs have changed: at once from this process, and by one poll from any other."""

from collections.abc import Callable
from time import monotonic
from typing import Any, Self

from django.dispatch import receiver

from mcp_app.jobs import records
from mcp_app.models import Job
from mcp_app.runtime import scheduler

# A job that has just been made may well be a quick one, so the poll starts fast.
FASTEST, SLOWEST = 0.005, 0.03

watches: set["Watch"] = set()


def mark_of(job: Job) -> tuple[Any, ...]:
    return job.state, job.updated_at, job.beat


class Watch:
    """Calls ``wake``, on any thread, when an open job differs from how it was last seen."""

    def __init__(self, wake: Callable[[], object]):
        self.wake = wake
        self.marks: dict[str, Any] = {}
        self.touched: set[str] = set()
        self.since = monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        watches.discard(self)

    def see(self, job: Job) -> None:
        if not job.is_open:
            return self.forget(job.pk)
        is_new = job.pk not in self.marks
        self.marks[job.pk] = mark_of(job)
        if is_new:
            self.since = monotonic()
            watches.add(self)
            polling.due = min(polling.due, self.since + FASTEST)
            scheduler.reader.alarm.set()

    def forget(self, job_id: str) -> None:
        self.marks.pop(job_id, None)
        if not self.marks:
            watches.discard(self)

    def touch(self, job_id: str) -> None:
        self.touched.add(job_id)
        self.wake()

    def take_touched(self) -> list[str]:
        return [self.touched.pop() for _ in range(len(self.touched))]


@receiver(records.changed)
def hear(job_id: str, **kwargs: Any) -> None:
    for watch in tuple(watches):
        if job_id in watch.marks:
            watch.touch(job_id)


def poll() -> None:
    seen = {watch: watch.marks.copy() for watch in tuple(watches)}
    if not seen:
        return
    rows = Job.objects.filter(pk__in=set().union(*seen.values()))
    jobs = records.current(rows.only("state", "runs", "updated_at"))
    marks = {job.pk: mark_of(job) for job in jobs}
    for watch, known in seen.items():
        for job_id, mark in known.items():
            if marks.get(job_id) != mark:
                watch.touch(job_id)
    age = monotonic() - max(watch.since for watch in seen)
    polling.due = min(polling.due, monotonic() + min(max(age / 5, FASTEST), SLOWEST))


polling = scheduler.reader.every(60, poll)
