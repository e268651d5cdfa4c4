"""The process's one hub: topics, their local subscribers, and the poll for others' events."""

import logging
import os
import secrets
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.core.exceptions import SynchronousOnlyOperation
from django.db import connection, connections, transaction
from django.db.models import Max
from django.utils import timezone

from mcp_app.events.cursors import Cursor
from mcp_app.events.layer import Doorbell
from mcp_app.inputs import codec
from mcp_app.runtime import mode, scheduler, tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.tenants import Tenant
from mcp_app.runtime.transactions import bookkeeping

if TYPE_CHECKING:
    from mcp_app.models import Event

logger = logging.getLogger("mcp_app.events")

Subscriber = Callable[[Any], None]

POLL_INTERVAL = 0.2
EAGER_POLL_INTERVAL = 0.04
REWIND_INTERVAL = 5
CLOCK_SKEW = timedelta(seconds=1)


def event_model() -> "type[Event]":
    # Declarations import the hub, perhaps before models can be.
    return apps.get_model("mcp_app", "Event")


def last_id(**lookup: Any) -> int | None:
    last: int | None = event_model().objects.filter(**lookup).aggregate(last=Max("pk"))["last"]
    return last


def fingerprint(topic: str, label: str) -> str:
    """How a row names its topic, which can be as long as a URI, and its tenant."""
    return codec.digest(topic, label) if label else codec.digest(topic)


class Feed:
    """One tenant's subscribers in this process, and how far its events have been read.

    They also hear what is sent outside any tenant, if that goes to the same table.
    """

    def __init__(self, tenant: Tenant):
        self.tenant = tenant
        self.subscribers: dict[str, set[Subscriber]] = {}
        self.eager: set[Subscriber] = set()
        self.topics: dict[str, str] = {}  # By fingerprint.
        self.began = timezone.now()
        self.cursor: Cursor | None = None
        self.rewound_at = monotonic()

    def hears(self, sender: Tenant) -> bool:
        return sender.tables == self.tenant.tables and sender.label in ("", self.tenant.label)

    def fingerprints(self, topic: str) -> set[str]:
        return {fingerprint(topic, label) for label in {"", self.tenant.label}}

    def deliver(self, topic: str, payload: Any) -> bool:
        subscribers = tuple(self.subscribers.get(topic, ()))
        for subscriber in subscribers:
            try:
                subscriber(payload)
            except Exception as error:  # Neither the publisher's fault nor the next subscriber's.
                log_failure(logger, "A subscriber", error)
        return bool(subscribers)

    def find_place(self) -> Cursor:
        if self.cursor is None:
            self.cursor = Cursor(last_id(created_at__lt=self.began - CLOCK_SKEW) or 0)
        elif monotonic() > self.rewound_at + REWIND_INTERVAL:
            # Ids start lower again in a database that was restored, or that failed over.
            self.rewound_at, last = monotonic(), last_id()
            if last is not None and last < self.cursor.last:
                self.cursor = Cursor(last)
        return self.cursor

    def read(self, own_origin: str) -> None:
        cursor, events = self.find_place(), event_model().objects.order_by("pk")
        rows = list(events.filter(cursor.unseen()).values_list("pk", "topic", "origin"))
        wanted = [pk for pk, topic, origin in rows if origin != own_origin and topic in self.topics]
        for _, event in sorted(events.in_bulk(wanted).items()):
            if topic := self.topics.get(event.topic):
                self.deliver(topic, codec.decode(event.payload))
        cursor.advance(pk for pk, _, _ in rows)


class Hub:
    """Subscribers are called on any thread, and must not block.

    ``tenant`` is by default the current one. On an event loop it must be given.
    """

    def __init__(self) -> None:
        self.outgoing: scheduler.Batch[tuple[str, bytes]] = scheduler.Batch(self.write, 1)
        self.doorbell = Doorbell(self.hurry)
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.origin = secrets.token_hex(16)
        self.lock = threading.Lock()
        self.feeds: dict[str, Feed] = {}  # By the tenant's name.
        self.homes: dict[tuple[str, Subscriber], Feed] = {}

    def subscribe(
        self, topic: str, subscriber: Subscriber, *, eager: bool = False, brief: bool = False
    ) -> None:
        """``eager`` polls more often, for as long as someone is waiting on this.

        ``brief`` takes no query unless it lasts until a poll, and may hear the second before it.
        """
        tenant = tenants.current()
        feed = self.feeds.get(tenant.name) or Feed(tenant)
        if not brief and tenant.name not in self.feeds and mode.is_serving():
            feed.cursor = Cursor(last_id() or 0)
        with self.lock:
            feed = self.feeds.setdefault(tenant.name, feed)
            if topic not in feed.subscribers:
                feed.subscribers[topic] = set()
                feed.topics |= dict.fromkeys(feed.fingerprints(topic), topic)
            feed.subscribers[topic].add(subscriber)
            self.homes[topic, subscriber] = feed
            if eager:
                feed.eager.add(subscriber)
        scheduler.schedule(self.poll, EAGER_POLL_INTERVAL if eager else POLL_INTERVAL)

    def unsubscribe(self, topic: str, subscriber: Subscriber) -> None:
        with self.lock:
            if feed := self.homes.pop((topic, subscriber), None):
                feed.eager.discard(subscriber)
                feed.subscribers[topic].discard(subscriber)
                if not feed.subscribers[topic]:
                    del feed.subscribers[topic]
                    for each in feed.fingerprints(topic):
                        del feed.topics[each]

    def has_subscribers(self, prefix: str) -> bool:
        feed = self.feeds.get(tenants.current().name)
        return feed is not None and any(topic.startswith(prefix) for topic in [*feed.subscribers])

    def deliver(self, topic: str, payload: Any = None, *, tenant: Tenant | None = None) -> bool:
        """Tell this process's subscribers, by default of every tenant. Return if there are any."""
        feeds = [feed for feed in [*self.feeds.values()] if tenant is None or feed.hears(tenant)]
        return any([feed.deliver(topic, payload) for feed in feeds])  # noqa: C419 - it tells all.

    def deliver_here(self, topic: str) -> None:
        """Tell this process's subscribers of the current tenant alone."""
        if feed := self.feeds.get(tenants.current().name):
            feed.deliver(topic, None)

    def broadcast(self, topic: str, payload: Any = None, *, tenant: Tenant | None = None) -> None:
        """Tell every process now."""
        tenant = tenant or tenants.current()
        event = fingerprint(topic, tenant.label), codec.encode(payload)
        self.outgoing.add(event, urgent=True, tenant=tenant)
        self.deliver(topic, payload, tenant=tenant)

    def send(self, topic: str, payload: Any = None, *, tenant: Tenant | None = None) -> None:
        """Tell the topic's one subscriber, wherever it is."""
        if not self.deliver(topic, payload):
            self.broadcast(topic, payload, tenant=tenant)

    def publish(self, topic: str, payload: Any = None) -> None:
        """Tell every process once the current transaction commits."""
        try:
            tenant = tenants.current()
        except SynchronousOnlyOperation:  # An async view has no connection, and so no schema.
            tenant = tenants.observe(schemas=False)
        broadcast = partial(self.broadcast, topic, payload, tenant=tenant)
        for each in (connections[tenant.tables_alias], connection):
            if each.in_atomic_block:
                return transaction.on_commit(broadcast, each.alias)
        broadcast()

    def history(self, topic: str, after: int = 0) -> list[tuple[int, Any]]:
        """Return the ids and payloads of the topic's events that are still kept."""
        self.outgoing.flush()
        named = Feed(tenants.current()).fingerprints(topic)
        events = event_model().objects.filter(topic__in=named, pk__gt=after)
        rows = events.order_by("pk").values_list("pk", "payload")
        return [(pk, codec.decode(payload)) for pk, payload in rows]

    def write(self, events: list[tuple[str, bytes]]) -> None:
        model = event_model()
        rows = [
            model(topic=topic, payload=data.decode(), origin=self.origin) for topic, data in events
        ]
        with bookkeeping(model):
            model.objects.bulk_create(rows, batch_size=100)
        self.doorbell.ring()

    def hurry(self) -> None:
        for feed in [*self.feeds.values()]:
            scheduler.schedule(self.poll, tenant=feed.tenant)

    def poll(self) -> float | None:
        name = tenants.current().name
        with self.lock:
            feed = self.feeds.get(name)
            if feed is None or not feed.subscribers:
                self.feeds.pop(name, None)
                return None
        self.doorbell.connect()
        feed.read(self.origin)
        return EAGER_POLL_INTERVAL if feed.eager else POLL_INTERVAL


hub = Hub()
