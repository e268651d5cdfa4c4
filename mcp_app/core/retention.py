"""Deleting old rows, as a chore of every serving process, so that no cron job is needed."""

from datetime import timedelta

from django.db.models import Model
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.models import AuditEntry, Change, ChangedRow, Download, Event, Receipt, Session
from mcp_app.models.base import primary
from mcp_app.runtime.transactions import bookkeeping

DAY = 24 * 3600
EVENT_SECONDS = 300
CHUNK = 900
PAUSE = 0.05


def delete_older(model: type[Model], field: str, seconds: float) -> bool:
    """Delete one chunk, so that the lock is brief. Return whether more may be left."""
    rows = primary(model).filter(**{f"{field}__lt": timezone.now() - timedelta(seconds=seconds)})
    if keys := list(rows.values_list("pk", flat=True)[:CHUNK]):
        with bookkeeping(model):
            rows.filter(pk__in=keys).delete()
    return len(keys) == CHUNK


def prune() -> float | None:
    changes = max(conf.CHANGE_DAYS, 1) * DAY
    unfinished = [
        delete_older(Event, "created_at", EVENT_SECONDS),
        delete_older(Download, "expires_at", 0),
        delete_older(Session, "last_used_at", conf.SESSION_TIMEOUT),
        delete_older(Receipt, "created_at", conf.QUESTION_TIMEOUT + DAY),
        delete_older(AuditEntry, "created_at", conf.AUDIT_DAYS * DAY),
        delete_older(ChangedRow, "change__created_at", changes)
        or delete_older(Change, "created_at", changes),
    ]
    return PAUSE if any(unfinished) else None
