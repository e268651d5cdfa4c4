"""Hearing that jobs have changed: at once from this process, and by one poll from any other."""

from collections.abc import Callable
from time import monotonic
from typing import Any, Self

from django.dispatch import receiver

from mcp_app.jobs import brokers, records
from mcp_app.models import Job
from mcp_app.runtime import scheduler, tenants

FASTEST, SLOWEST = 0.005, 0.03
# While every job that is watched waits for a person.
PATIENT = 0.25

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
        self.tenant = tenants.current()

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
            scheduler.schedule(poll, pause_at(0))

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


def poll() -> float | None:
    tenant = tenants.current()
    seen = {watch: watch.marks.copy() for watch in tuple(watches) if watch.tenant == tenant}
    if not seen:
        return None
    rows = Job.objects.filter(pk__in=set().union(*seen.values()))
    jobs = records.current(rows.only("state", "runs", "updated_at", "due_at"))
    marks = {job.pk: mark_of(job) for job in jobs}
    for watch, known in seen.items():
        for job_id, mark in known.items():
            if marks.get(job_id) != mark:
                watch.touch(job_id)
    if all(job.state in (Job.State.PENDING, Job.State.WAITING) for job in jobs):
        return PATIENT
    return pause_at(monotonic() - max(watch.since for watch in seen))


def pause_at(age: float) -> float:
    """A new job may well be a quick one. The embedded worker tells of its end unasked."""
    return min(max(age / 5, FASTEST), SLOWEST) if brokers.host_app() else SLOWEST
