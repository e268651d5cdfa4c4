"""Components live in code and not in a table, so this makes rows of them for the admin."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self, cast

from django.apps import apps
from django.contrib.auth import get_user_model
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.identities import run_as
from mcp_app.core.components import Component
from mcp_app.core.gate import Gate
from mcp_app.core.index import Index
from mcp_app.core.registry import Registry, served
from mcp_app.exceptions import Refusal
from mcp_app.models import Switch

KINDS = {
    "model": _("Model"),
    "operation": _("Write operation"),
    "tool": _("Tool"),
    "resource": _("Resource"),
    "prompt": _("Prompt"),
}
RANKS = {kind: rank for rank, kind in enumerate(KINDS)}


class ServerWide(Component):
    kind = "server"


# Stands for the read-only switch, so that it is set and logged like any other.
WRITES = ServerWide(name=Switch.WRITES.removeprefix("server:"))
UNSET = Switch()


@dataclass(eq=False)
class Row:
    """A component with its switch, and as much of a model instance as the admin asks for."""

    server: Registry
    index: Index
    shown: Component  # As clients see it, which a transform may have renamed or changed.
    switches: dict[tuple[str, str], Switch]

    _meta = Switch._meta

    def __str__(self) -> str:
        return self.name if len(served) == 1 else f"{self.name} ({self.server.name})"

    @property
    def name(self) -> str:
        if self.component is WRITES:
            return str(_("Read-only"))
        # A model's resource shares its name, and is better known by its URI.
        return (self.parent and getattr(self.component, "uri", "")) or self.component.name

    @property
    def pk(self) -> str:
        return f"{self.server.name}:{self.component.key}"

    @property
    def switch(self) -> Switch:
        return self.switches.get((self.server.name, self.component.key), UNSET)

    @property
    def origins(self) -> dict[str, Switch]:
        """Its switches on the servers that it is mounted from, which hold here too."""
        homes = reversed(self.index.origins.get(self.component, ()))
        return {server.name: self.switches.get((server.name, key), UNSET) for server, key in homes}

    @cached_property
    def component(self) -> Component:
        return self.shown.real

    @property
    def is_on(self) -> bool:
        if self.switch.enabled is not None:
            return self.switch.enabled
        return self.component.enabled or any(switch.enabled for switch in self.origins.values())

    @property
    def kind(self) -> Any:
        return KINDS.get(self.component.kind, self.component.kind)

    @property
    def description(self) -> str:
        reworded = (switch.description for switch in (self.switch, *self.origins.values()))
        return next(filter(None, reworded), "") or str(self.shown.get_description())

    @property
    def may_write(self) -> bool:
        return not (self.component.read_only or self.component.forwards)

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
        for name, switch in self.origins.items():
            if switch.enabled is False:
                return _("Off on the server %s") % name
        for name in (self.server.name, *self.origins) if self.may_write else ():
            if self.switches.get((name, Switch.WRITES), UNSET).enabled is False:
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
        return sorted({*self.shown.tags, *self.root.component.tags})

    def beside(self, component: Component) -> "Row":
        return Row(self.server, self.index, component, self.switches)

    def family(self) -> list["Row"]:
        """Return the rows that this one's switch governs, itself first."""
        children = (self.beside(c) for c in self.index if c.parent is self.component)
        return sorted([self, *(row for child in children for row in child.family())], key=position)


class Rows(list[Row]):
    def filter(self, *, pk__in: Collection[str]) -> Self:
        """What an admin action asks of a queryset."""
        chosen = set(pk__in)
        return type(self)(row for row in self if row.pk in chosen)


def position(row: Row) -> list[Any]:
    """Models, tools, resources and prompts by name, each followed by its children."""
    component = row.component
    own = (component.builtin, RANKS.get(component.kind, 0), component.name.lower())
    return [*(position(row.parent) if row.parent else ()), own]


def read_switches() -> dict[tuple[str, str], Switch]:
    return {(switch.server, switch.key): switch for switch in Switch.objects.all()}


def writes_row(server: Registry) -> Row:
    return Row(server, server.index, WRITES, read_switches())


def provided(gate: Gate) -> list[Index]:
    return [gate.provide(kind) for kind in gate.server.provided_kinds()]


def rows_of(server: Registry, extra: Iterable[Index]) -> list[Row]:
    switches = read_switches()
    # As for a client, a declared component goes before a provided one of the same name.
    rows = {
        shown.real.key: Row(server, index, shown, switches)
        for index in (*extra, server.index)
        for by_name in list(index.shown.values())
        for shown in by_name.values()
    }
    return sorted(rows.values(), key=position)


def all_rows(request: HttpRequest) -> Rows:
    """Return every declared component, and those that providers give to this operator."""
    if "mcp_rows" not in vars(request):  # Each filter asks for them.
        rows = vars(request)["mcp_rows"] = Rows()
        for server in served.values():
            extra: list[Index] = []
            if server.provided_kinds():
                with suppress(Refusal):
                    extra = run_as(request, server, request.user, None, provided)
            rows += rows_of(server, extra)
    return cast(Rows, vars(request)["mcp_rows"])


def find_row(request: HttpRequest, pk: str) -> Row | None:
    rows = chain(all_rows(request), map(writes_row, served.values()))
    return next((row for row in rows if row.pk == pk), None)


def group_names() -> dict[str, str]:
    """Return the groups that users can be in, by key. A custom user model may have none."""
    relation = getattr(get_user_model(), "groups", None)
    groups = relation.field.related_model._default_manager.all() if relation else ()
    return {str(group.pk): str(group) for group in groups}
