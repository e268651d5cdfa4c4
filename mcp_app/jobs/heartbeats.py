"""Signs of life, progress and the order to stop, which must pass while a job's transaction is open.

On SQLite that transaction locks the whole file, so there they live in a small file beside it.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from time import sleep
from typing import Any

from django.db import OperationalError, connections
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.connection import ConnectionDoesNotExist

from mcp_app.inputs import codec
from mcp_app.models.jobs import Heartbeat, Job
from mcp_app.runtime import tenants
from mcp_app.runtime.caches import Prepared

FILE_OPTIONS = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"}
OPENING_RETRIES = 20
FORMER_TABLE = "mcp_app_pulse"  # As 0.1.0 named it. No migration reaches the file.
COLUMNS = [field.attname for field in Heartbeat._meta.concrete_fields]

one_row = Prepared(lambda key: Heartbeat.objects.filter(pk=key).values_list(*COLUMNS))


def table() -> QuerySet[Heartbeat]:
    main: Any = connections[tenants.alias(Job)]
    if main.vendor != "sqlite" or main.is_in_memory_db():
        return Heartbeat.objects.using(main.alias)
    path = f"{main.settings_dict['NAME']}".removeprefix("file:").partition("?")[0] + "-jobs"
    try:
        connections[path]
    except ConnectionDoesNotExist:
        # It is not in DATABASES, so no call's transaction, migration or test takes it in.
        connections[path] = open_file(main, path)
    return Heartbeat.objects.using(path)


def open_file(main: Any, path: str) -> Any:
    def connect() -> Any:
        beside = type(main)(main.settings_dict | {"NAME": path, "OPTIONS": FILE_OPTIONS}, path)
        name, tables = Heartbeat._meta.db_table, beside.introspection.table_names()
        if name not in tables:
            with beside.schema_editor(atomic=False) as editor:
                if FORMER_TABLE in tables:
                    editor.alter_db_table(Heartbeat, FORMER_TABLE, name)
                else:
                    editor.create_model(Heartbeat)
        return beside

    # Of two that set up a new file at once, SQLite refuses one without waiting.
    for _ in range(OPENING_RETRIES):
        with suppress(OperationalError):
            return connect()
        sleep(0.01)
    return connect()


def read(keys: list[str]) -> Iterable[Heartbeat]:
    rows = table()
    if len(keys) > 1:
        return rows.filter(pk__in=keys)
    return [Heartbeat.from_db(rows.db, COLUMNS, row) for row in one_row(rows.db, *keys)]


def ensure(key: str, beat_at: datetime) -> QuerySet[Heartbeat]:
    table().bulk_create([Heartbeat(pk=key, beat_at=beat_at)], ignore_conflicts=True)
    return table().filter(pk=key)


def unstopped(job: Job) -> QuerySet[Heartbeat]:
    return ensure(job.pk, job.updated_at).filter(verdict="")


def held(job: Job) -> QuerySet[Heartbeat]:
    """The job's heartbeat, while this run of it may go on."""
    return table().filter(pk=job.pk, verdict="", run=job.runs)


def begin(job: Job) -> bool:
    fresh = {"run": job.runs, "beat_at": timezone.now(), "report": {}, "sealed": False}
    return bool(unstopped(job).filter(run__lte=job.runs).update(**fresh))


def beat(job: Job, report: dict[str, Any]) -> bool:
    return bool(held(job).update(beat_at=timezone.now(), report=report))


def seal(job: Job) -> bool:
    """Win the right to end the job, against anyone who would stop it."""
    return bool(held(job).update(sealed=True))


def stop(job: Job, state: str, detail: str) -> bool:
    return bool(unstopped(job).filter(sealed=False).update(verdict=state, detail=detail))


def revoke(job: Job, *, silent_since: datetime) -> bool:
    """Take the job from a run that has gone silent. Should it wake, it can no longer commit."""
    silent = unstopped(job).filter(beat_at__lt=silent_since, run__lte=job.runs + 1)
    return bool(silent.update(run=job.runs + 1, sealed=False))


def book_start(name: str, interval: timedelta, earliest: datetime, latest: datetime) -> datetime:
    """Return a Celery task's next free start, which is now taken unless it is after ``latest``.

    Celery keeps its rate limits by the name in a message, which is the same for all jobs. So a task
    has a heartbeat of its own, that beats at each start.
    """
    row = ensure(codec.digest(name), earliest - interval)
    while True:
        last = row.get().beat_at
        start = max(earliest, last + interval)
        if start > latest or row.filter(beat_at=last).update(beat_at=start):
            return start
