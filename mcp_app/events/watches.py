"""Which resources anyone is subscribed to, so that a ``save()`` nobody watches costs nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.db import connections, transaction
from django.utils import timezone

from mcp_app.runtime import scheduler
from mcp_app.runtime.sqlite import is_locked
from mcp_app.runtime.transactions import bookkeeping

if TYPE_CHECKING:
    from mcp_app.models import Watch

STALENESS = 0.25
RENEWAL = 20


def watch_model() -> "type[Watch]":
    return apps.get_model("mcp_app", "Watch")


def prefix_of(topic: str) -> str:
    """Cut ``resource:django://shop/order/7`` to its model, so that the table stays small."""
    return "/".join(topic.split("/", 4)[:4])[:200]


@contextmanager
def aside(connection: Any) -> Iterator[Any]:
    """A connection to read with from inside the host's ``save()``, which must not notice.

    Its transaction must survive our failure, and its tests may count queries. On SQLite, a
    transaction that has read no longer waits for the lock when it goes on to write.
    """
    blocks = connection.atomic_blocks
    with ExitStack() as stack:
        is_file = connection.vendor == "sqlite" and not connection.is_in_memory_db()
        if is_file and blocks and not blocks[0]._from_testcase:
            connection = stack.enter_context(closing(connection.copy()))
            connection.settings_dict["OPTIONS"]["timeout"] = 0
        else:
            stack.callback(setattr, connection, "force_debug_cursor", connection.force_debug_cursor)
            connection.force_debug_cursor = False
            if blocks:
                stack.enter_context(transaction.atomic(connection.alias))
        yield connection


class Watches:
    def __init__(self, local_topics: Callable[[], list[str]]):
        self.local_topics = local_topics
        self.prefixes: frozenset[str] = frozenset()
        self.read_at = -STALENESS
        self.known_everywhere: dict[str, float] = {}
        scheduler.writer.every(RENEWAL, self.renew)

    def covers(self, prefix: str) -> bool:
        if monotonic() > self.read_at + STALENESS:
            self.read()
        return any(p.startswith(prefix) or prefix.startswith(p) for p in self.prefixes)

    def read(self) -> None:
        started = monotonic()
        rows = watch_model().objects.filter(expires_at__gt=timezone.now())
        query = rows.values_list("prefix").distinct().query
        try:
            with aside(connections[rows.db]) as connection:
                compiler = query.get_compiler(connection=connection)
                self.prefixes = frozenset(prefix for (prefix,) in compiler.results_iter())
        except Exception as error:  # If the table is only locked, anything may be watched.
            self.prefixes = frozenset([""] if is_locked(error) else [])
        # Only now, or another thread would trust the old prefixes while these are being read.
        self.read_at = started

    def announce(self, topics: list[str]) -> float:
        """Record subscriptions, and return the seconds until every process knows of them."""
        prefixes = set(map(prefix_of, topics))
        known = self.known_everywhere if scheduler.running else {}
        if new := prefixes - known.keys():
            self.write(new)
            self.read_at = -STALENESS
            known.update(dict.fromkeys(new, monotonic() + STALENESS))
        if not scheduler.running:
            return 0
        return max([0, *(known.get(prefix, 0) - monotonic() for prefix in prefixes)])

    def renew(self) -> None:
        prefixes = {prefix_of(t) for t in self.local_topics() if t.startswith("resource:")}
        for prefix in self.known_everywhere.keys() - prefixes:
            del self.known_everywhere[prefix]
        if prefixes:
            self.write(prefixes)

    def write(self, prefixes: set[str]) -> None:
        model = watch_model()
        expires_at = timezone.now() + timedelta(seconds=3 * RENEWAL)
        with bookkeeping(model):
            model.objects.bulk_create(model(prefix=p, expires_at=expires_at) for p in prefixes)
