"""The operator's switches as each process sees them, and the news when they change."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

from django.db import router, transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from mcp_app import background
from mcp_app.components import Component
from mcp_app.models import Switch
from mcp_app.registry import announce
from mcp_app.transactions import atomic_as

STALENESS = 0.2


class Setting(NamedTuple):
    enabled: bool | None = None
    groups: tuple[Any, ...] = ()
    description: str = ""


UNSET = Setting()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Every switch by server and key. Its identity changes only when a switch does."""

    settings: Mapping[tuple[str, str], Setting]

    def get(self, server: str, key: str) -> Setting:
        return self.settings.get((server, key), UNSET)

    def is_on(self, server: str, component: Component) -> bool:
        enabled = self.get(server, component.key).enabled
        return component.enabled if enabled is None else enabled


class Switchboard:
    def __init__(self) -> None:
        self.cache: background.BriefCache[Snapshot] = background.BriefCache(STALENESS)
        self.latest: Snapshot | None = None
        self.announced: Snapshot | None = None
        self.seen: deque[tuple[float, Snapshot]] = deque()
        background.reader.every(STALENESS / 2, self.watch)

    def current(self) -> Snapshot:
        return self.cache.get(None, self.read)

    def read(self) -> Snapshot:
        rows = Switch.objects.values_list("server", "key", "enabled", "groups", "description")
        settings = {
            (server, key): Setting(enabled, tuple(groups), description)
            for server, key, enabled, groups, description in rows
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
        changed: dict[str, set[str]] = {}
        for server, key in before.settings.keys() | snapshot.settings.keys():
            if before.get(server, key) != snapshot.get(server, key):
                changed.setdefault(server, set()).add(key.partition(":")[0])
        for server, kinds in changed.items():
            announce(server, kinds)

    def changed(self) -> None:
        self.cache.clear()
        if not background.running:
            self.announce(self.current())


switchboard = Switchboard()


def set_switches(server: str, keys: Iterable[str], **values: Any) -> list[Switch]:
    """Change ``enabled``, ``groups`` or ``description`` of several components at once."""
    with atomic_as(transaction.get_connection(router.db_for_write(Switch)), "IMMEDIATE"):
        return [Switch.objects.update_or_create(values, server=server, key=key)[0] for key in keys]


@receiver([post_save, post_delete], sender=Switch)
def notice_change(*, using: str, **kwargs: Any) -> None:
    transaction.on_commit(switchboard.changed, using)
