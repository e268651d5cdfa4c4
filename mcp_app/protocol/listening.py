"""Streams that stay open and tell of changes: ``subscriptions/listen``, and a session's own."""

import math
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Self

from mcp_app.conf import conf
from mcp_app.core.components import Resource
from mcp_app.core.registry import list_topic
from mcp_app.core.switches import switchboard
from mcp_app.events import hub
from mcp_app.exceptions import Cancelled, Refusal
from mcp_app.protocol import jsonrpc, sessions
from mcp_app.protocol.capabilities import offers
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.rpc import RPC, invalid_params, member
from mcp_app.protocol.streams import holding_stream
from mcp_app.protocol.tasks import TaskFeed
from mcp_app.runtime import mode

SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
KINDS = ("tool", "resource", "prompt")
SESSION_CHECK = 3600  # An open stream keeps its session from expiring.

# A resource that has a version, as a model's have, is read again and again. Signals would miss
# update() and raw SQL, and would cost the project its fast deletes even while nobody subscribes.
REREAD_INTERVAL = 1
MAX_LOAD = 0.2  # The share of its time that a process gives to that.
STEP_COST = 0.001  # Of passing the middleware and signing in.
rereading: set["Listener"] = set()

# How a resource stood: its version or, if it has none, the id of its latest event.
Mark = str | int


def check_subscriptions(uris: list[Any]) -> None:
    if len(uris) > conf.MAX_SUBSCRIPTIONS or not all(isinstance(uri, str) for uri in uris):
        raise invalid_params(f"Subscribe to at most {conf.MAX_SUBSCRIPTIONS} URIs, as strings.")


def last_event(topic: str) -> int:
    return max((pk for pk, _ in hub.history(topic)), default=0)


@dataclass
class Watched:
    topic: str
    subscriber: Callable[[Any], None]
    version: str | None


class Listener:
    def __init__(self, exchange: Exchange, params: dict[str, Any]):
        self.exchange = exchange
        self.params = params  # Part of every notification.
        self.watched: dict[str, Watched] = {}
        self.touched: set[str] = set()
        self.changed_lists: set[str] = set()
        self.is_open = False
        self.reread_at = math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        rereading.discard(self)

    def notify(self, method: str, **params: Any) -> None:
        if self.exchange.is_spent:
            self.exchange.post()
        else:
            self.exchange.send(jsonrpc.notification(method, self.params | params))

    def list_changed(self, kind: str, event: Any = None) -> None:
        # This needs no step of its own, so that thousands of streams hear it at once.
        self.changed_lists.add(kind)
        if self.is_open:
            self.open()

    def open(self) -> None:
        """Report changes to lists from now on, and any that were heard before."""
        self.is_open = True
        with suppress(KeyError):  # Other threads add and pop too.
            while True:
                self.notify(f"notifications/{self.changed_lists.pop()}s/list_changed")

    def hear_lists(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            topic = list_topic(self.exchange.server.name, kind)
            self.exchange.subscribe(topic, partial(self.list_changed, kind))
        switchboard.follow(self.exchange.request.gate.switches)

    def touch(self, uri: str, event: Any = None) -> None:
        if uri not in self.touched:
            self.touched.add(uri)
            self.exchange.post(uri)

    def find(self, uri: str) -> tuple[Resource, dict[str, str]] | None:
        return self.exchange.request.gate.find_resource(uri)

    def watch(self, uris: Iterable[str], marks: Mapping[str, Mark]) -> None:
        """Watch just these URIs. ``marks`` says how they stood when the client subscribed."""
        wanted = dict.fromkeys(uris)
        for uri in self.watched.keys() - wanted.keys():
            dropped = self.watched.pop(uri)
            self.exchange.unsubscribe(dropped.topic, dropped.subscriber)
        for uri in wanted:
            if uri not in self.watched and (found := self.find(uri)):
                self.add(uri, *found, marks.get(uri))

    def add(
        self, uri: str, resource: Resource, arguments: dict[str, str], mark: Mark | None
    ) -> None:
        topic = resource.topic(uri, arguments)
        version = mark if isinstance(mark, str) else None
        if mark is None:
            version = resource.version(self.exchange.request, arguments)
        self.watched[uri] = watched = Watched(topic, partial(self.touch, uri), version)
        self.exchange.subscribe(topic, watched.subscriber)
        if version is not None:
            rereading.add(self)
            self.reread_at = min(self.reread_at, monotonic() + REREAD_INTERVAL)
        if isinstance(mark, str) or (mark is not None and hub.history(topic, after=mark)):
            self.touch(uri)

    def report_resources(self) -> None:
        began = monotonic()
        if began < self.reread_at and mode.is_serving():
            return self.report_touched()
        uris = [uri for uri, watched in self.watched.items() if watched.version is not None]
        self.touched.update(uris)
        self.report_touched()
        if uris:
            pause = (monotonic() - began + STEP_COST) * len(rereading) / MAX_LOAD
            self.reread_at = monotonic() + max(pause, REREAD_INTERVAL)
        else:
            self.reread_at = math.inf
            rereading.discard(self)

    def report_touched(self) -> None:
        while self.touched:
            uri = self.touched.pop()
            if uri in self.watched and (found := self.find(uri)):
                version = found[0].version(self.exchange.request, found[1])
                if version is None or version != self.watched[uri].version:
                    self.watched[uri].version = version
                    self.notify("notifications/resources/updated", uri=uri)


def listen(rpc: RPC) -> Steps[dict[str, Any]]:
    exchange = rpc.exchange
    if not exchange.can_stream:
        raise Refusal(406, "This answers with a stream. Add text/event-stream to Accept.")
    wanted = member(rpc.params, "notifications", dict)
    uris = member(wanted, "resourceSubscriptions", list, [])
    check_subscriptions(uris)
    kinds = [k for k in KINDS if wanted.get(f"{k}sListChanged") and offers(exchange.server, k)]
    listener = Listener(exchange, {"_meta": {SUBSCRIPTION_ID: rpc.id}})
    with holding_stream(exchange), listener, TaskFeed(exchange, listener.notify) as tasks:
        listener.watch(uris, {})
        agreed: dict[str, Any] = {f"{kind}sListChanged": True for kind in kinds}
        agreed |= tasks.agree(rpc, wanted)
        if listener.watched:
            agreed["resourceSubscriptions"] = list(listener.watched)
        listener.hear_lists(kinds)
        listener.notify("notifications/subscriptions/acknowledged", notifications=agreed)
        listener.open()
        try:
            while not exchange.is_spent:
                listener.report_resources()
                tasks.report()
                yield from exchange.wait(listener.reread_at)
        except Cancelled:
            if not exchange.is_closing:
                raise
    return listener.params


def follow_session(exchange: Exchange, *, resumed: bool = False) -> Steps[None]:
    """Carry a session's notifications, until it ends or opens another stream for them."""
    session = sessions.load(exchange)
    listener = Listener(exchange, {})
    with (
        holding_stream(exchange),
        listener,
        suppress(Cancelled),
        TaskFeed(exchange, listener.notify) as tasks,
    ):
        tasks.follow_session(session.pk)
        sessions.save(session, listener=(name := secrets.token_hex(8)))
        exchange.subscribe(session.topic)
        listener.hear_lists(kinds := [kind for kind in KINDS if offers(exchange.server, kind)])
        if resumed:  # What was missed is not kept, since listing again says all of it.
            listener.changed_lists.update(kinds)
            listener.touched.update(session.subscriptions)
        exchange.open_stream()
        events: list[Any] = []
        check_at = 0.0
        while not exchange.is_spent:
            if None in events or monotonic() >= check_at:  # No other event is about the session.
                check_at = monotonic() + SESSION_CHECK
                try:
                    session = sessions.load(exchange, fresh=True)
                except Refusal:
                    return
                if session.listener != name:
                    return
                if session.revision:  # Before initialize, a client has asked for nothing.
                    listener.open()
                listener.watch(session.subscriptions, session.subscriptions)
            listener.report_resources()
            tasks.report()
            events = yield from exchange.wait(min(check_at, listener.reread_at))
