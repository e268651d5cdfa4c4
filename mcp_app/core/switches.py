"""The operator's switches as each process sees them, and the news when they change."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Q
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from mcp_app.core.registry import topics_for
from mcp_app.events import hub
from mcp_app.models import Switch
from mcp_app.runtime import mode, scheduler, tenants
from mcp_app.runtime.caches import BriefCache, Prepared
from mcp_app.runtime.transactions import writing

STALENESS = 0.2
NO_GROUP = ""


class Setting(NamedTuple):
    enabled: bool | None = None
    groups: tuple[Any, ...] = ()
    description: str = ""
    masked: bool = False
    approval: bool = False

    def under(self, outer: "Setting") -> "Setting":
        """What is set outside any tenant holds in each, which may only restrict it further."""
        groups = self.groups or outer.groups
        if self.groups and outer.groups:
            groups = tuple(key for key in self.groups if key in outer.groups) or (NO_GROUP,)
        is_outer = self.enabled is None or outer.enabled is False
        return Setting(
            outer.enabled if is_outer else self.enabled,
            groups,
            self.description or outer.description,
            self.masked or outer.masked,
            self.approval or outer.approval,
        )


UNSET = Setting()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Every switch by server and key. Its identity changes only when a switch does."""

    settings: Mapping[tuple[str, str], Setting]

    def get(self, server: str, key: str) -> Setting:
        return self.settings.get((server, key), UNSET)


stored = Prepared(
    lambda label: (
        Switch.everyones.filter(Q(tenant="") | Q(tenant=label))
        .order_by("tenant")
        .values_list("tenant", "server", "key", *Setting._fields)
    )
)


class Switchboard:
    """All that it keeps is by tenant."""

    def __init__(self) -> None:
        self.cache: BriefCache[Snapshot] = BriefCache(STALENESS)
        self.latest: dict[str, Snapshot] = {}
        # While streams are open: the snapshot that they know of, then newer ones with their time.
        self.seen: dict[str, deque[tuple[float, Snapshot]]] = {}
        self.announced_at: dict[tuple[str, str], float] = defaultdict(float)

    def current(self) -> Snapshot:
        return self.cache.get(None, self.read)

    def read(self) -> Snapshot:
        tenant = tenants.current()
        settings: dict[tuple[str, str], Setting] = {}
        for label, server, key, enabled, groups, *rest in stored(tenant.tables_alias, tenant.label):
            if groups and tenant.users_label and label != tenant.label:
                groups = [NO_GROUP]  # Groups from outside, whose keys mean others here.
            setting, outer = Setting(enabled, tuple(groups), *rest), settings.get((server, key))
            settings[server, key] = setting.under(outer) if outer else setting
        latest = self.latest.get(tenant.name)
        if latest is None or latest.settings != settings:
            latest = self.latest[tenant.name] = Snapshot(settings)
        return latest

    def follow(self, known: Snapshot) -> None:
        """Announce changes from now on, for as long as some stream hears of lists."""
        if mode.is_serving():
            self.seen.setdefault(tenants.current().name, deque([(0, known)]))
            scheduler.schedule(self.watch, STALENESS / 2)

    def watch(self) -> float | None:
        """Announce a change once no process can still serve the old list."""
        tenant = tenants.current()
        if not hub.has_subscribers("list:"):
            self.seen.pop(tenant.name, None)
            return None
        snapshot, seen = self.current(), self.seen.setdefault(tenant.name, deque())
        if not seen or seen[-1][1] is not snapshot:
            seen.append((monotonic() + STALENESS, snapshot))
        while len(seen) > 1 and seen[1][0] <= monotonic():
            before, after = seen.popleft()[1], seen[0][1]
            homes = before.settings.keys() | after.settings.keys()
            for topic in sorted(topics_of(h for h in homes if before.get(*h) != after.get(*h))):
                hub.deliver_here(topic)
        return STALENESS / 2

    def committed(self, home: tuple[str, str], saved_at: float) -> None:
        self.cache.clear()
        if mode.is_serving():
            return
        # Nothing polls here, as in a test. One announcement covers all that was saved before it.
        tenant = tenants.current()
        for topic in sorted(topics_of([home])):
            if saved_at > self.announced_at[tenant.name, topic]:
                self.announced_at[tenant.name, topic] = monotonic()
                hub.deliver(topic, tenant=tenant)


def topics_of(homes: Iterable[tuple[str, str]]) -> set[str]:
    # A field shows wherever its model does.
    kinds = {(server, key.partition(":")[0].replace("field", "model")) for server, key in homes}
    return {topic for server, kind in kinds for topic in topics_for(server, [kind])}


switchboard = Switchboard()


def set_switches(server: str, keys: Iterable[str], **values: Any) -> list[Switch]:
    """Change any part of the ``Setting`` of several components at once."""
    with writing(Switch):
        return [Switch.objects.update_or_create(values, server=server, key=key)[0] for key in keys]


@receiver([post_save, post_delete], sender=Switch)
def notice_change(*, instance: Switch, using: str, **kwargs: Any) -> None:
    home = (instance.server, instance.key)
    transaction.on_commit(partial(switchboard.committed, home, monotonic()), using)
