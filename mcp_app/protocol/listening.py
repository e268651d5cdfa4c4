"""Streams that stay open and tell of changes: ``subscriptions/listen``, and a session's own."""

import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, cast

from mcp_app.catalog import Catalog
from mcp_app.conf import conf
from mcp_app.events import hub
from mcp_app.exceptions import Cancelled, Refusal
from mcp_app.protocol import jsonrpc, sessions
from mcp_app.protocol.capabilities import offers
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.rpc import RPC, invalid_params, member
from mcp_app.registry import list_topic

SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
KINDS = ("tool", "resource", "prompt")
SESSION_CHECK = 3600  # An open stream keeps its session from expiring.

open_streams: set[Exchange] = set()
streams_by_user: Counter[str] = Counter()
lock = threading.Lock()


@contextmanager
def holding_stream(exchange: Exchange) -> Iterator[None]:
    """Count a long-lived stream against this process's limits, until it disconnects."""
    request = exchange.request
    user = request.caller.id or f"from {request.remote_addr}"
    with lock:
        if len(open_streams) >= conf.MAX_STREAMS:
            raise Refusal(
                503, "The server has too many open streams.", headers={"Retry-After": "5"}
            )
        if streams_by_user[user] >= conf.MAX_STREAMS_PER_USER:
            message = f"You have {conf.MAX_STREAMS_PER_USER} streams open. Close one first."
            raise Refusal(429, message, headers={"Retry-After": "5"})
        open_streams.add(exchange)
        streams_by_user[user] += 1
    exchange.ends_on_disconnect = True
    try:
        yield
    finally:
        with lock:
            open_streams.discard(exchange)
            streams_by_user[user] -= 1
            if not streams_by_user[user]:
                del streams_by_user[user]


def check_subscriptions(uris: list[Any]) -> None:
    if len(uris) > conf.MAX_SUBSCRIPTIONS or not all(isinstance(uri, str) for uri in uris):
        raise invalid_params(f"Subscribe to at most {conf.MAX_SUBSCRIPTIONS} URIs, as strings.")


def announce(exchange: Exchange, topics: list[str]) -> Steps[None]:
    """Return once every process knows to publish these topics, so that no change is missed."""
    until = monotonic() + hub.watches.announce(topics)
    heard = []
    while monotonic() < until:
        heard += yield from exchange.wait(until)
    exchange.inbox += heard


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

    def notify(self, method: str, **params: Any) -> None:
        if self.exchange.is_spent:
            self.exchange.post()
        else:
            self.exchange.send(jsonrpc.notification(method, self.params | params))

    def list_changed(self, kind: str, event: Any = None) -> None:
        # This needs no step of its own, so that thousands of streams hear it at once.
        self.notify(f"notifications/{kind}s/list_changed")

    def hear_lists(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            topic = list_topic(self.exchange.server.name, kind)
            self.exchange.subscribe(topic, partial(self.list_changed, kind))

    def touch(self, uri: str, event: Any = None) -> None:
        if uri not in self.touched:
            self.touched.add(uri)
            self.exchange.post(uri)

    def find(self, uri: str) -> Any:
        return cast(Catalog, self.exchange.request.catalog).find_resource(uri)

    def watch(self, uris: Iterable[str], known: Mapping[str, str | None]) -> Steps[None]:
        """Watch just these URIs. ``known`` has the versions that the client last saw."""
        wanted = dict.fromkeys(uris)
        for uri in self.watched.keys() - wanted.keys():
            dropped = self.watched.pop(uri)
            self.exchange.unsubscribe(dropped.topic, dropped.subscriber)
        for uri in wanted:
            if uri not in self.watched and (found := self.find(uri)):
                resource, arguments = found
                version = known.get(uri) or resource.version(self.exchange.request, arguments)
                topic = resource.topic(uri, arguments)
                self.watched[uri] = watched = Watched(topic, partial(self.touch, uri), version)
                self.exchange.subscribe(topic, watched.subscriber)
                if version is not None:
                    self.touch(uri)
        yield from announce(self.exchange, [watched.topic for watched in self.watched.values()])

    def report_resources(self) -> None:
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
    with holding_stream(exchange):
        yield from listener.watch(uris, {})
        agreed: dict[str, Any] = {f"{kind}sListChanged": True for kind in kinds}
        if listener.watched:
            agreed["resourceSubscriptions"] = list(listener.watched)
        listener.notify("notifications/subscriptions/acknowledged", notifications=agreed)
        listener.hear_lists(kinds)
        while not exchange.is_spent:
            listener.report_resources()
            yield from exchange.wait()
    return listener.params


def follow_session(exchange: Exchange, *, resumed: bool = False) -> Steps[None]:
    """Carry a session's notifications, until it ends or opens another stream for them."""
    session = sessions.load(exchange)
    listener = Listener(exchange, {})
    kinds = [kind for kind in KINDS if offers(exchange.server, kind)]
    with holding_stream(exchange), suppress(Cancelled):
        sessions.save(session, listener=(name := secrets.token_hex(8)))
        exchange.subscribe(session.topic)
        exchange.open_stream()
        if session.revision:
            listener.hear_lists(kinds)
        if resumed:  # What was missed is not kept, since listing again says all of it.
            for kind in kinds:
                listener.list_changed(kind)
            listener.touched.update(session.subscriptions)
        events: list[Any] = []
        while not exchange.is_spent:
            if not events or None in events:
                was_initialized = bool(session.revision)
                try:
                    session = sessions.load(exchange, fresh=True)
                except Refusal:
                    return
                if session.listener != name:
                    return
                if session.revision and not was_initialized:
                    listener.hear_lists(kinds)
                yield from listener.watch(session.subscriptions, session.subscriptions)
            listener.report_resources()
            events = yield from exchange.wait(monotonic() + SESSION_CHECK)
