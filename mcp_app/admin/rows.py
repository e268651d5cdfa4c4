"""Components live in code and not in a table, so this makes rows of them for the admin."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from django.apps import apps
from django.http import HttpRequest
from django.utils.functional import cached_property
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.widest import MISDECLARED, ModelField, WidestGate
from mcp_app.core import gate as reasons
from mcp_app.core.components import Component
from mcp_app.core.index import Index
from mcp_app.core.registry import Registry, served
from mcp_app.core.switches import UNSET, Setting
from mcp_app.models import Switch
from mcp_app.orm.policy.scopes import ModelComponent
from mcp_app.orm.policy.switches import switchable_fields

KINDS = {
    "model": _("Model"),
    "field": _("Field"),
    "operation": _("Write operation"),
    "tool": _("Tool"),
    "resource": _("Resource"),
    "prompt": _("Prompt"),
}
RANKS = {kind: rank for rank, kind in enumerate(KINDS)}
# The gate's reasons, as short as a badge needs them.
OBSTACLES = [
    (reasons.SERVER_READ_ONLY, _("Server is read-only")),
    (reasons.NOT_IN_GROUP, _("Its groups are deleted")),
    (reasons.UNAVAILABLE, _("Nothing to serve")),
    (MISDECLARED, _("Misdeclared")),
]


class ServerWide(Component):
    kind = "server"


# Stands for the read-only switch, so that it is set and logged like any other.
WRITES = ServerWide(name=Switch.WRITES.removeprefix("server:"))


@dataclass(eq=False)
class Row:
    """A component with its switch, and as much of a model instance as the admin asks for."""

    gate: WidestGate
    shown: Component  # As clients see it, which a transform may have renamed or changed.

    _meta = Switch._meta

    def __str__(self) -> str:
        return self.name if len(served) == 1 else f"{self.name} ({self.server.name})"

    @property
    def server(self) -> Registry:
        return self.gate.server

    @property
    def name(self) -> str:
        if self.component is WRITES:
            return str(_("Read-only"))
        # A model's resource shares its name, and is better known by its URI.
        return (self.parent and getattr(self.component, "uri", "")) or self.component.name

    @property
    def pk(self) -> str:
        return f"{self.server.name}:{self.component.key}"

    @cached_property
    def settings(self) -> dict[tuple[str, str], Setting]:
        """Each switch that bears on it, by server and key."""
        return {home: self.gate.switches.get(*home) for home in self.gate.homes(self.component)}

    @property
    def switch(self) -> Setting:
        return self.settings[self.server.name, self.component.key]

    @property
    def outer(self) -> Setting:
        """The part of its switch that a tenant's operators cannot lift."""
        return self.gate.outer.get(self.component.key, UNSET)

    @cached_property
    def component(self) -> Component:
        return self.shown.real

    @property
    def is_on(self) -> bool:
        """Its own switch. See ``obstacle`` for whether anybody gets it."""
        if self.switch.enabled is not None:
            return self.switch.enabled
        return self.component.enabled or self.gate.is_on(self.component)

    @property
    def is_declared(self) -> bool:
        """One that a provider gives to somebody else has no page."""
        component = self.component
        return self.gate.index.by_kind[component.kind].get(component.name) is component

    @property
    def is_masked(self) -> bool:
        return isinstance(self.component, ModelField) and (
            self.component.is_masked or any(each.masked for each in self.settings.values())
        )

    @property
    def is_withheld(self) -> bool:
        return not self.gate.is_on(self.component) or self.is_masked

    @property
    def has_own_code(self) -> bool:
        """Whether it is a view or a function, which reads what it likes."""
        component = self.component
        return not (component.parent or component.builtin or component.kind == "model")

    @property
    def kind(self) -> Any:
        return KINDS.get(self.component.kind, self.component.kind)

    @property
    def description(self) -> str:
        return str(self.gate.describe(self.shown))

    @property
    def may_write(self) -> bool:
        return not (self.component.read_only or self.component.forwards)

    @cached_property
    def parent(self) -> "Row | None":
        return Row(self.gate, self.component.parent) if self.component.parent else None

    @property
    def root(self) -> "Row":
        return self.parent.root if self.parent else self

    @cached_property
    def obstacle(self) -> Any:
        """Why nobody gets this component though its own switch is on, if that is so."""
        reason = self.gate.why_hidden(self.component) if self.is_on else None
        if reason is None:
            return None
        if self.parent and not self.gate.allows(self.parent.component):
            return _("Off with %s") % self.parent.component.name
        for (server, key), setting in self.settings.items():
            if setting.enabled is False and server == self.server.name:
                return _("Off with %s") % key.partition(":")[2]
            if setting.enabled is False:
                return _("Off on the server %s") % server
        return next((short for long, short in OBSTACLES if long is reason), reason)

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

    @cached_property
    def fields(self) -> list["Row"]:
        model = self.component
        if not isinstance(model, ModelComponent):
            return []
        fields = (
            ModelField(
                name=f"{model.name}.{name}",
                title=label_of(model, name),
                parent=model,
                can_mask=can_mask,
                is_masked=name in model.resource.masked_fields,
            )
            for name, can_mask in switchable_fields(model).items()
        )
        return [Row(self.gate, field) for field in fields]

    def family(self) -> list["Row"]:
        """Return the components that this one's switch governs, itself first."""
        children = (row for row in rows_of(self.gate) if row.component.parent is self.component)
        return [self, *children]


class LoggedRow(Row):
    """A row as the admin's history names it."""

    @property
    def pk(self) -> str:
        return super().pk + self.gate.history_suffix


class RowSet(list[Row]):
    def filter(self, *, pk__in: Collection[str]) -> Self:
        """What an admin action asks of a queryset."""
        chosen = set(pk__in)
        return type(self)(row for row in self if row.pk in chosen)


def position(row: Row) -> list[Any]:
    """Models, tools, resources and prompts by name, each followed by its children."""
    component = row.component
    own = (component.builtin, RANKS.get(component.kind, 0), component.name.lower())
    return [*(position(row.parent) if row.parent else ()), own]


def label_of(model: ModelComponent, name: str) -> str:
    fields = model.resource.model._meta.fields
    return next((capfirst(str(field.verbose_name)) for field in fields if field.name == name), "")


def writes_row(request: HttpRequest, server: Registry) -> Row:
    return Row(WidestGate(request, server), WRITES)


def rows_of(gate: WidestGate, lent: Mapping[str, Index] | None = None) -> list[Row]:
    # As for a client, a declared component goes before a provided one of the same name.
    rows = {
        shown.real.key: Row(gate, shown)
        for index in (*(gate.lent if lent is None else lent).values(), gate.index)
        for by_name in list(index.shown.values())
        for shown in by_name.values()
    }
    return sorted(rows.values(), key=position)


def all_rows(request: HttpRequest) -> RowSet:
    """Return every declared component, and those that providers give to this operator."""
    return RowSet(row for server in served.values() for row in rows_of(WidestGate(request, server)))


def find_row(request: HttpRequest, pk: str) -> Row | None:
    for server in served.values():
        if pk.startswith(f"{server.name}:"):
            gate = WidestGate(request, server)
            pk = pk.removesuffix(gate.history_suffix)
            for row in (Row(gate, WRITES), *rows_of(gate)):
                is_model = pk.startswith(f"{server.name}:{Switch.FIELD}{row.component.name}.")
                for each in row.fields if is_model else [row]:
                    if each.pk == pk:
                        return each
    return None
