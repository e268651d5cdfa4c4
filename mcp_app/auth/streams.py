"""Noticing that the caller of an idle stream has lost or gained rights.

A stream authenticates again whenever it resumes, so all that is needed is to wake the right ones.
Signals would miss ``update()``, raw SQL and other programs; so the rows are read, in bulk.
"""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import Any, Protocol

from django.contrib.auth import get_user_model
from django.db.models import Model

from mcp_app.auth import standings
from mcp_app.auth.callers import has_expired
from mcp_app.auth.users import depends_on_code
from mcp_app.core.registry import list_topic
from mcp_app.runtime import scheduler, tenants
from mcp_app.runtime.permissions import STALENESS
from mcp_app.runtime.request import Caller, MCPRequest

INTERVAL = 0.3
# With thousands of users the reading takes time, and is done less often.
MAX_INTERVAL = 0.5
MAX_LOAD = 0.1
# Only its authenticator can fully judge a credential that is not ours. So many such streams
# resume each round.
OPAQUE_PER_ROUND = 40
RECHECK = "recheck"


class Stream(Protocol):
    request: MCPRequest
    server: Any
    subscriptions: list[tuple[str, Callable[[Any], None]]]

    def post(self, event: Any = None) -> None: ...


@dataclass(slots=True)
class Subject:
    """A user or a credential, with the streams that rest on it."""

    fingerprint: int | None
    streams: set[Stream]


Key = tuple[type[Model], Any]


def subjects_of(caller: Caller) -> tuple[list[Key], bool]:
    """Return the models and keys of the rows that a caller rests on, and whether that is all."""
    if not caller.user.is_authenticated:
        return [], True
    model = get_user_model()
    if not isinstance(caller.user, model) or caller.user.pk is None:
        return [], False
    user = model, caller.user.pk
    if not isinstance(caller, standings.VerifiedCaller) or caller.row is None:
        return [user], False
    is_plain = standings.field_of(model, "is_active") is not None and not depends_on_code()
    kind = type(caller.row)
    return [user, (kind, caller.row.pk)], is_plain and kind in standings.usable


class OpenStreams:
    """The open streams of one tenant."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.subjects: dict[type[Model], dict[Any, Subject]] = defaultdict(dict)
        self.opaque: dict[Stream, None] = {}
        self.news: deque[tuple[float, set[Stream]]] = deque()

    @contextmanager
    def guarding(self, stream: Stream) -> Iterator[None]:
        subjects, is_all = subjects_of(stream.request.caller)
        try:
            for kind, key in subjects:
                self.add(stream, kind, key)
            if not is_all:
                with self.lock:
                    self.opaque[stream] = None
            scheduler.schedule(check_streams, INTERVAL)
            yield
        finally:
            self.remove(stream, subjects)

    def add(self, stream: Stream, kind: type[Model], key: Any) -> None:
        known = self.subjects[kind].get(key)
        fingerprint = known.fingerprint if known else standings.read(kind, [key]).get(key)
        with self.lock:
            self.subjects[kind].setdefault(key, Subject(fingerprint, set())).streams.add(stream)
        if fingerprint is None:  # It was lost since the caller was read.
            stream.post(RECHECK)

    def remove(self, stream: Stream, subjects: list[Key]) -> None:
        with self.lock:
            self.opaque.pop(stream, None)
            for kind, key in subjects:
                if subject := self.subjects[kind].get(key):
                    subject.streams.discard(stream)
                    if not subject.streams:
                        del self.subjects[kind][key]

    def check(self) -> float | None:
        began = monotonic()
        while self.news and self.news[0][0] <= began:
            for stream in self.news.popleft()[1]:
                tell_of_lists(stream)
        self.recheck_opaque()
        for kind in list(self.subjects):
            self.compare(kind)
        due = began + min(max((monotonic() - began) / MAX_LOAD, INTERVAL), MAX_INTERVAL)
        if self.news:
            return min(due, self.news[0][0]) - monotonic()
        return due - monotonic() if self.opaque or any([*self.subjects.values()]) else None

    def recheck_opaque(self) -> None:
        with self.lock:
            due = list(islice(self.opaque, OPAQUE_PER_ROUND))
            for stream in due:
                self.opaque[stream] = self.opaque.pop(stream)
            streams = list(self.opaque)
        expired = [stream for stream in streams if has_expired(stream.request.caller)]
        for stream in (*expired, *due):
            stream.post(RECHECK)

    def compare(self, kind: type[Model]) -> None:
        with self.lock:
            subjects = self.subjects[kind].copy()
        if not subjects:
            return
        prints = standings.read(kind, subjects)
        changed: set[Stream] = set()
        for key, subject in subjects.items():
            if (fingerprint := prints.get(key)) != subject.fingerprint:
                subject.fingerprint = fingerprint
                with self.lock:
                    changed |= subject.streams
        if changed:
            for stream in changed:
                stream.post(RECHECK)
            # A client lists again at once, so it is told when no process can have the old rights.
            self.news.append((monotonic() + STALENESS, changed))


def tell_of_lists(stream: Stream) -> None:
    prefix = list_topic(stream.server.name, "")
    for topic, subscriber in list(stream.subscriptions):
        if topic.startswith(prefix):
            subscriber(None)


monitors: dict[str, OpenStreams] = {}
os.register_at_fork(after_in_child=monitors.clear)


def current_monitor() -> OpenStreams:
    return monitors.setdefault(tenants.current().name, OpenStreams())


def guarding(stream: Stream) -> AbstractContextManager[None]:
    """Wake the stream whenever its caller's rights may have changed."""
    return current_monitor().guarding(stream)


def check_streams() -> float | None:
    return current_monitor().check()
