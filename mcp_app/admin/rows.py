"""Components live in code and not in a table, so this makes rows of them for the admin."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from django.apps import apps
from django.contrib.auth import get_user_model
from django.utils.translation import gettext_lazy as _

from mcp_app.components import Component
from mcp_app.models import Switch
from mcp_app.registry import Registry, served

KINDS = {
    "model": _("Model"),
    "operation": _("Write operation"),
    "tool": _("Tool"),
    "resource": _("Resource"),
    "prompt": _("Prompt"),
}


class ServerWide(Component):
    kind = "server"


# Stands for the read-only switch, so that it is set and logged like any other.
WRITES = ServerWide(name=Switch.WRITES.removeprefix("server:"))
UNSET = Switch()


@dataclass(eq=False)
class Row:
    """A component with its switch, and as much of a model instance as the admin asks for."""

    server: Registry
    component: Component
    switches: dict[str, Switch]

    _meta = Switch._meta

    def __str__(self) -> str:
        name = str(_("All writes")) if self.component is WRITES else self.component.name
        return name if len(served) == 1 else f"{name} ({self.server.name})"

    @property
    def pk(self) -> str:
        return f"{self.server.name}:{self.component.key}"

    @property
    def switch(self) -> Switch:
        return self.switches.get(self.component.key, UNSET)

    @property
    def is_on(self) -> bool:
        return self.component.enabled if self.switch.enabled is None else self.switch.enabled

    @property
    def kind(self) -> Any:
        return KINDS.get(self.component.kind, self.component.kind)

    @property
    def description(self) -> str:
        return self.switch.description or self.component.get_description()

    @cached_property
    def parent(self) -> "Row | None":
        return self.beside(self.component.parent) if self.component.parent else None

    @property
    def root(self) -> "Row":
        return self.parent.root if self.parent else self

    @property
    def obstacle(self) -> Any:
        """Why nobody gets this component though its own switch is on, if that is so."""
        if not self.is_on:
            return None
        if self.parent and (not self.parent.is_on or self.parent.obstacle):
            return _("Off with %s") % self.parent.component.name
        if not self.component.read_only and not self.beside(WRITES).is_on:
            return _("Server is read-only")
        return None

    @cached_property
    def app(self) -> str:
        component = self.root.component
        if component.kind == "model":
            return component.name.partition(".")[0]
        config = apps.get_containing_app_config(getattr(component.source, "__module__", None) or "")
        return config.label if config else ""

    @property
    def tags(self) -> list[str]:
        return sorted({*self.component.tags, *self.root.component.tags})

    def beside(self, component: Component) -> "Row":
        return Row(self.server, component, self.switches)

    def family(self) -> list["Row"]:
        """Return the rows that this one's switch governs, itself first."""
        children = (self.beside(c) for c in self.server.index if c.parent is self.component)
        return [self, *(row for child in children for row in child.family())]


class Rows(list[Row]):
    def filter(self, *, pk__in: Collection[str]) -> Self:
        """What an admin action asks of a queryset."""
        chosen = set(pk__in)
        return type(self)(row for row in self if row.pk in chosen)


def writes_row(server: Registry) -> Row:
    switches = {switch.key: switch for switch in Switch.objects.filter(server=server.name)}
    return Row(server, WRITES, switches)


def rows_of(server: Registry) -> list[Row]:
    """Return models, tools, resources and prompts by name, each followed by its children."""
    ranks = {kind: rank for rank, kind in enumerate(KINDS)}

    def position(component: Component | None) -> Iterator[Any]:
        if component is not None:
            yield from position(component.parent)
            yield component.builtin, ranks.get(component.kind, len(ranks)), component.name.lower()

    ordered = sorted(server.index, key=lambda component: list(position(component)))
    return list(map(writes_row(server).beside, ordered))


def all_rows() -> Rows:
    return Rows(row for server in served.values() for row in rows_of(server))


def find_row(pk: str) -> Row | None:
    for server in served.values():
        if pk.startswith(f"{server.name}:"):
            key = pk.removeprefix(f"{server.name}:")
            for component in (WRITES, *server.index):
                if component.key == key:
                    return writes_row(server).beside(component)
    return None


def group_names() -> dict[str, str]:
    """Return the groups that users can be in, by key. A custom user model may have none."""
    relation = getattr(get_user_model(), "groups", None)
    groups = relation.field.related_model._default_manager.all() if relation else ()
    return {str(group.pk): str(group) for group in groups}
