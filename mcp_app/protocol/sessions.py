"""Sessions as rows, so that any process can serve any of a client's requests."""

from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.events import hub
from mcp_app.exceptions import Refusal
from mcp_app.models import Session
from mcp_app.protocol import cancellation
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.revisions import REVISIONS
from mcp_app.runtime import mode, scheduler, tenants
from mcp_app.runtime.caches import BriefCache
from mcp_app.runtime.transactions import bookkeeping

STALENESS = 0.1

cache: BriefCache[Session] = BriefCache(STALENESS)


def create(exchange: Exchange, **fields: Any) -> Session:
    """Start a session. Past the user's limit, their least recently used ones end."""
    owner = {"server": exchange.server.name, "user_id": exchange.request.caller.id}
    with bookkeeping(Session):
        session = Session.objects.create(**owner, **fields)
        newest_first = Session.objects.filter(**owner).order_by("-last_used_at")
        if surplus := list(newest_first.values_list("pk", flat=True)[conf.MAX_SESSIONS_PER_USER :]):
            Session.objects.filter(pk__in=surplus).delete()
    exchange.session_id = session.pk
    exchange.session = session
    return session


def load(exchange: Exchange, *, fresh: bool = False) -> Session:
    """Attach the session that the request names. Another user's is as unknown as any."""
    key = exchange.session_id
    if key is None:
        raise Refusal(400, "This needs a session. Send initialize, then its Mcp-Session-Id header.")
    session = None if fresh else cache.get(key, read, key)
    # Without a revision, it may have been cached before its initialize in another process.
    if session is None or not session.revision:
        session = read(key)
    if (session.server, session.user_id) != (exchange.server.name, exchange.request.caller.id):
        raise unknown()
    exchange.session = session
    exchange.revision = REVISIONS.get(session.revision, exchange.revision)
    return session


def read(key: str) -> Session:
    now, lifetime = timezone.now(), timedelta(seconds=conf.SESSION_TIMEOUT)
    tenant = tenants.current()
    # As with tokens, one from outside any tenant serves all that share its user.
    labels = {tenant.label, tenant.users_label and tenant.label}
    sessions = Session.everyones.filter(pk=key, tenant__in=labels, last_used_at__gt=now - lifetime)
    session = sessions.first() if key.isascii() and key.isalnum() else None
    if session is None:
        raise unknown()
    used.add((key, now))
    return session


def unknown() -> Refusal:
    return Refusal(404, "The session is unknown or has ended. Send initialize for a new one.")


def save(session: Session, **fields: Any) -> None:
    with bookkeeping(Session):
        Session.everyones.filter(pk=session.pk).update(**fields)
    changed(session)


def end(session: Session) -> None:
    with bookkeeping(Session):
        Session.everyones.filter(pk=session.pk).delete()
    changed(session)
    cancellation.cancel_all(session.pk)


def changed(session: Session) -> None:
    cache.discard(session.pk)
    hub.broadcast(session.topic)


def settle(exchange: Exchange) -> Steps[None]:
    """Outwait every process's cache, so that the client's next request sees a change."""
    return exchange.sleep(STALENESS if mode.is_serving() else 0)


def record_use(uses: list[tuple[str, datetime]]) -> None:
    latest = [Session(pk=key, last_used_at=moment) for key, moment in dict(uses).items()]
    with bookkeeping(Session):
        Session.everyones.bulk_update(latest, ["last_used_at"], batch_size=100)


used = scheduler.Batch(record_use, 5)
