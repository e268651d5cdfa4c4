"""The operator's switches as each process sees them, and the news when they change."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from mcp_app.core.registry import topics_for
from mcp_app.events import hub
from mcp_app.models import Switch
from mcp_app.runtime import scheduler
from mcp_app.runtime.transactions import writing

STALENESS = 0.1


class Setting(NamedTuple):
    enabled: bool | None = None
    groups: tuple[Any, ...] = ()
    description: str = ""
    masked: bool = False
    approval: bool = False


UNSET = Setting()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Every switch by server and key. Its identity changes only when a switch does."""

    settings: Mapping[tuple[str, str], Setting]

    def get(self, server: str, key: str) -> Setting:
        return self.settings.get((server, key), UNSET)


class Switchboard:
    def __init__(self) -> None:
        self.cache: scheduler.BriefCache[Snapshot] = scheduler.BriefCache(STALENESS)
        self.latest: Snapshot | None = None
        self.announced: Snapshot | None = None
        self.announced_at: dict[str, float] = {}
        self.seen: deque[tuple[float, Snapshot]] = deque()
        scheduler.reader.every(STALENESS / 2, self.watch)

    def current(self) -> Snapshot:
        return self.cache.get(None, self.read)

    def read(self) -> Snapshot:
        rows = Switch.objects.values_list(
            "server", "key", "enabled", "groups", "description", "masked", "approval"
        )
        settings = {
            (server, key): Setting(enabled, tuple(groups), *rest)
            for server, key, enabled, groups, *rest in rows
        }
        latest = self.latest
        if latest is None or latest.settings != settings:
            latest = self.latest = Snapshot(settings)
        self.announced = self.announced or latest
        return latest

    def watch(self) -> None:
        """Announce a change once no process can still serve the old list."""
        snapshot = self.current()
        self.seen.append((monotonic() + STALENESS, snapshot))
        while self.seen[0][0] <= monotonic():
            self.announce(self.seen.popleft()[1])

    def announce(self, snapshot: Snapshot) -> None:
        before, self.announced = self.announced, snapshot
        if before is None or before is snapshot:
            return
        homes = before.settings.keys() | snapshot.settings.keys()
        changed = [home for home in homes if before.get(*home) != snapshot.get(*home)]
        for topic in sorted(topics_of(changed)):
            hub.deliver(topic)

    def committed(self, home: tuple[str, str], saved_at: float) -> None:
        self.cache.clear()
        if scheduler.running:
            return
        # Nothing polls here, as in a test. One announcement covers all that was saved before it.
        for topic in sorted(topics_of([home])):
            if saved_at > self.announced_at.get(topic, 0):
                self.announced_at[topic] = monotonic()
                hub.deliver(topic)


def topics_of(homes: Iterable[tuple[str, str]]) -> set[str]:
    kinds = {(server, key.partition(":")[0]) for server, key in homes}
    return {topic for server, kind in kinds for topic in topics_for(server, [kind])}


switchboard = Switchboard()


def set_switches(server: str, keys: Iterable[str], **values: Any) -> list[Switch]:
    """Change ``enabled``, ``groups`` or ``description`` of several components at once."""
    with writing(Switch):
        return [Switch.objects.update_or_create(values, server=server, key=key)[0] for key in keys]


@receiver([post_save, post_delete], sender=Switch)
def notice_change(*, instance: Switch, using: str, **kwargs: Any) -> None:
    home = (instance.server, instance.key)
    transaction.on_commit(partial(switchboard.committed, home, monotonic()), using)
