"""Heartbeats, progress and the order to stop, which must pass while a job's transaction is open.

On SQLite that transaction locks the whole file, so there pulses live in a small file beside it.
"""

from contextlib import suppress
from datetime import datetime
from time import sleep
from typing import Any

from django.db import OperationalError, connections, router
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.connection import ConnectionDoesNotExist

from mcp_app.jobs.rows import Row
from mcp_app.models import Job, Pulse

FILE_OPTIONS = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"}
OPENING_RETRIES = 20


def alias() -> str:
    main: Any = connections[router.db_for_write(Job)]
    if main.vendor != "sqlite" or main.is_in_memory_db():
        return str(main.alias)
    path = f"{main.settings_dict['NAME']}".removeprefix("file:").partition("?")[0] + "-jobs"
    try:
        connections[path]
    except ConnectionDoesNotExist:
        # It is not in DATABASES, so no call's transaction, migration or test takes it in.
        connections[path] = open_file(main, path)
    return path


def open_file(main: Any, path: str) -> Any:
    def connect() -> Any:
        beside = type(main)(main.settings_dict | {"NAME": path, "OPTIONS": FILE_OPTIONS}, path)
        sql, _ = beside.schema_editor().table_sql(Pulse)
        beside.cursor().execute(sql.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS"))
        return beside

    # Of two that turn a new file to WAL at once, SQLite refuses one without waiting.
    for _ in range(OPENING_RETRIES):
        with suppress(OperationalError):
            return connect()
        sleep(0.01)
    return connect()


def table() -> QuerySet[Pulse]:
    return Pulse.objects.using(alias())


def row(job: Job, **equal: Any) -> Row[Pulse]:
    return Row(Pulse, alias(), id=job.pk, **equal)


def read(jobs: list[Job]) -> list[Pulse]:
    if len(jobs) > 1:
        return list(table().filter(pk__in=[job.pk for job in jobs]))
    return [pulse for job in jobs if (pulse := row(job).get())]


def unstopped(job: Job) -> QuerySet[Pulse]:
    row(job).insert(Pulse(pk=job.pk, beat_at=job.updated_at))
    return table().filter(pk=job.pk, verdict="")


def held(job: Job) -> Row[Pulse]:
    """The job's pulse, while this run of it may go on."""
    return row(job, verdict="", run=job.runs)


def begin(job: Job) -> bool:
    fresh = {"run": job.runs, "beat_at": timezone.now(), "report": {}, "sealed": False}
    is_first = row(job).insert(Pulse(pk=job.pk, **fresh))
    return is_first or bool(unstopped(job).filter(run__lte=job.runs).update(**fresh))


def beat(job: Job, report: dict[str, Any]) -> bool:
    return held(job).update(beat_at=timezone.now(), report=report)


def seal(job: Job) -> bool:
    """Win the right to end the job, against anyone who would stop it."""
    return held(job).update(sealed=True)


def stop(job: Job, state: str, detail: str) -> bool:
    return bool(unstopped(job).filter(sealed=False).update(verdict=state, detail=detail))


def revoke(job: Job, *, silent_since: datetime) -> bool:
    """Take the job from a run that has gone silent. Should it wake, it can no longer commit."""
    silent = unstopped(job).filter(beat_at__lt=silent_since, run__lte=job.runs + 1)
    return bool(silent.update(run=job.runs + 1, sealed=False))
