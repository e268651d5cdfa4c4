"""Heartbeats, progress and the order to stop, which must pass while a job's transaction is open.

On SQLite that transaction locks the whole file, so there pulses live in a small file beside it.
"""

from datetime import datetime
from typing import Any

from django.db import connections, router
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.connection import ConnectionDoesNotExist

from mcp_app.models import Job, Pulse

FILE_OPTIONS = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"}


def table() -> QuerySet[Pulse]:
    main: Any = connections[router.db_for_write(Job)]
    if main.vendor != "sqlite" or main.is_in_memory_db():
        return Pulse.objects.using(main.alias)
    path = f"{main.settings_dict['NAME']}".removeprefix("file:").partition("?")[0] + "-jobs"
    try:
        connections[path]
    except ConnectionDoesNotExist:
        # It is not in DATABASES, so no call's transaction, migration or test takes it in.
        beside = type(main)(main.settings_dict | {"NAME": path, "OPTIONS": FILE_OPTIONS}, path)
        sql, _ = beside.schema_editor().table_sql(Pulse)
        beside.cursor().execute(sql.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS"))
        connections[path] = beside
    return Pulse.objects.using(path)


def ensure(job: Job) -> QuerySet[Pulse]:
    """Return the job's pulse, while nobody has stopped the job."""
    rows = table()
    rows.bulk_create([Pulse(pk=job.pk, beat_at=job.updated_at)], ignore_conflicts=True)
    return rows.filter(pk=job.pk, verdict="")


def held(job: Job) -> QuerySet[Pulse]:
    """The job's pulse, while this run of it may go on."""
    return table().filter(pk=job.pk, verdict="", run=job.runs)


def begin(job: Job) -> bool:
    fresh = {"run": job.runs, "beat_at": timezone.now(), "report": {}}
    return bool(ensure(job).filter(run__lte=job.runs).update(**fresh))


def beat(job: Job, report: dict[str, Any]) -> bool:
    return bool(held(job).update(beat_at=timezone.now(), report=report))


def seal(job: Job) -> bool:
    """Win the right to end the job, against anyone who would stop it."""
    return bool(held(job).update(sealed=True))


def stop(job: Job, state: str, detail: str) -> bool:
    return bool(ensure(job).filter(sealed=False).update(verdict=state, detail=detail))


def revoke(job: Job, *, silent_since: datetime) -> bool:
    """Take the job from a run that has gone silent. Should it wake, it can no longer commit."""
    silent = ensure(job).filter(beat_at__lt=silent_since, run__lte=job.runs + 1)
    return bool(silent.update(run=job.runs + 1, sealed=False))
