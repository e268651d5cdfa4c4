"""The process's one hub: topics, their local subscribers, and the poll for others' events."""

import logging
import os
import secrets
import threading
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import Max

from mcp_app.events.cursors import Cursor
from mcp_app.events.layer import Doorbell
from mcp_app.events.watches import Watches
from mcp_app.exceptions import log_failure
from mcp_app.inputs import codec
from mcp_app.runtime import scheduler
from mcp_app.runtime.transactions import bookkeeping

if TYPE_CHECKING:
    from mcp_app.models import Event

logger = logging.getLogger("mcp_app.events")

Subscriber = Callable[[Any], None]

POLL_INTERVAL = 0.2
EAGER_POLL_INTERVAL = 0.04
REWIND_INTERVAL = 5


def event_model() -> "type[Event]":
    # Declarations import the hub, perhaps before models can be.
    return apps.get_model("mcp_app", "Event")


def last_id() -> int | None:
    last: int | None = event_model().objects.aggregate(last=Max("pk"))["last"]
    return last


class Hub:
    """Subscribers are called on any thread, and must not block."""

    def __init__(self) -> None:
        self.watches = Watches(lambda: list(self.subscribers))
        self.outgoing: scheduler.Batch[tuple[str, bytes]] = scheduler.Batch(self.write, 1)
        self.polling = scheduler.reader.every(POLL_INTERVAL, self.poll)
        scheduler.reader.every(REWIND_INTERVAL, self.rewind)
        self.doorbell = Doorbell(partial(scheduler.reader.hurry, self.polling))
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.origin = secrets.token_hex(16)
        self.lock = threading.Lock()
        self.subscribers: dict[str, set[Subscriber]] = {}
        self.eager: set[Subscriber] = set()
        self.topics: dict[str, str] = {}  # By the fingerprint that rows have.
        self.cursor: Cursor | None = None

    def subscribe(self, topic: str, subscriber: Subscriber, *, eager: bool = False) -> None:
        """``eager`` polls more often, for as long as someone is waiting on this."""
        if self.cursor is None and scheduler.running:
            self.find_end()
        with self.lock:
            if topic not in self.subscribers:
                self.subscribers[topic] = set()
                self.topics[codec.digest(topic)] = topic
            self.subscribers[topic].add(subscriber)
            if eager:
                self.eager.add(subscriber)
        if eager and self.polling.interval != EAGER_POLL_INTERVAL:
            scheduler.reader.hurry(self.polling)

    def unsubscribe(self, topic: str, subscriber: Subscriber) -> None:
        with self.lock:
            self.eager.discard(subscriber)
            subscribers = self.subscribers.get(topic, set())
            subscribers.discard(subscriber)
            if not subscribers and topic in self.subscribers:
                del self.subscribers[topic], self.topics[codec.digest(topic)]

    def is_watched(self, prefix: str) -> bool:
        """Whether any process may have a subscriber to a resource topic under ``prefix``."""
        return self.watches.covers(prefix)

    def deliver(self, topic: str, payload: Any = None) -> bool:
        """Tell this process's subscribers, and return whether it has any."""
        subscribers = tuple(self.subscribers.get(topic, ()))
        for subscriber in subscribers:
            try:
                subscriber(payload)
            except Exception as error:  # Neither the publisher's fault nor the next subscriber's.
                log_failure(logger, "A subscriber", error)
        return bool(subscribers)

    def broadcast(self, topic: str, payload: Any = None) -> None:
        """Tell every process now."""
        self.outgoing.add((topic, codec.encode(payload)), urgent=True)
        self.deliver(topic, payload)

    def send(self, topic: str, payload: Any = None) -> None:
        """Tell the topic's one subscriber, wherever it is."""
        if not self.deliver(topic, payload):
            self.broadcast(topic, payload)

    def publish(self, topic: str, payload: Any = None, *, using: str | None = None) -> None:
        """Tell every process once the current transaction commits."""
        if connections[using or DEFAULT_DB_ALIAS].in_atomic_block:
            transaction.on_commit(partial(self.broadcast, topic, payload), using)
        else:
            self.broadcast(topic, payload)

    def history(self, topic: str, after: int = 0) -> list[tuple[int, Any]]:
        """Return the ids and payloads of the topic's events that are still kept."""
        self.outgoing.flush()
        events = event_model().objects.filter(topic=codec.digest(topic), pk__gt=after)
        rows = events.order_by("pk").values_list("pk", "payload")
        return [(pk, codec.decode(payload)) for pk, payload in rows]

    def write(self, events: list[tuple[str, bytes]]) -> None:
        model = event_model()
        rows = [
            model(topic=codec.digest(topic), payload=payload.decode(), origin=self.origin)
            for topic, payload in events
        ]
        with bookkeeping(model):
            model.objects.bulk_create(rows, batch_size=100)
        self.doorbell.ring()

    def find_end(self) -> None:
        last = last_id() or 0
        if self.cursor is None:
            self.cursor = Cursor(last)

    def rewind(self) -> None:
        """Ids start lower again in a database that was restored, or that failed over."""
        if self.cursor and (last := last_id()) is not None and last < self.cursor.last:
            self.cursor = Cursor(last)

    def poll(self) -> None:
        self.polling.interval = EAGER_POLL_INTERVAL if self.eager else POLL_INTERVAL
        self.polling.due = min(self.polling.due, monotonic() + self.polling.interval)
        if self.cursor is None:
            return self.find_end()
        events = event_model().objects.order_by("pk")
        rows = list(events.filter(self.cursor.unseen()).values_list("pk", "topic", "origin"))
        wanted = [
            pk for pk, topic, origin in rows if origin != self.origin and topic in self.topics
        ]
        for _, event in sorted(events.in_bulk(wanted).items()):
            if topic := self.topics.get(event.topic):
                self.deliver(topic, codec.decode(event.payload))
        self.cursor.advance(pk for pk, _, _ in rows)


hub = Hub()
