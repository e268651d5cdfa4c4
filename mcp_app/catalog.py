"""The gate: what one request may list and use. Forbidden looks the same as unknown."""

from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext_lazy as _

from mcp_app.components import Component, Resource
from mcp_app.models import Switch
from mcp_app.registry import Registry
from mcp_app.request import MCPRequest
from mcp_app.switches import switchboard

SWITCHED_OFF = _("It is switched off.")
SERVER_READ_ONLY = _("It may write, and the server is read-only.")
TOKEN_READ_ONLY = _("It may write, and the token is read-only.")
NOT_IN_TOKEN = _("The token is limited to other components.")
NOT_IN_GROUP = _("It is restricted to groups that the user is not in.")
NO_PERMISSION = _("The user lacks its permission.")
UNAVAILABLE = _("It has nothing to offer this user.")


def lineage(component: Component | None) -> Iterator[Component]:
    while component is not None:
        yield component
        component = component.parent


def has_conditions(component: Component) -> bool:
    return any(
        callable(c.permission) or type(c).is_available is not Component.is_available
        for c in lineage(component)
    )


class Catalog:
    def __init__(self, server: Registry, request: MCPRequest):
        self.server = server
        self.request = request
        self.index = server.index
        self.switches = switchboard.current()
        # Rules depend only on these and the caller, so their verdicts last as long as they do.
        self.verdicts: dict[Any, Any] = request.caller.memo.setdefault(
            (self.index, self.switches), {}
        )

    def allows(self, component: Component) -> bool:
        return self.why_hidden(component) is None

    def get(self, kind: str, name: str) -> Component | None:
        component = self.index.by_kind[kind].get(name)
        return component if component and self.why_hidden(component) is None else None

    def declared(self, kind: str, name: str) -> Component | None:
        return self.index.by_kind[kind].get(name)

    def visible(self, kind: str) -> list[Component]:
        if kind not in self.verdicts:
            passing = [c for c in self.index.by_kind[kind].values() if not self.broken_rule(c)]
            self.verdicts[kind] = passing, [c for c in passing if has_conditions(c)]
        passing, conditional = self.verdicts[kind]
        hidden = {c for c in conditional if self.unmet_condition(c)}
        return [c for c in passing if c not in hidden] if hidden else list(passing)

    def find_resource(self, uri: str) -> tuple[Resource, dict[str, str]] | None:
        """Return the resource that ``uri`` names, a fixed one first, and its variables."""
        found = None
        for resource in self.index.by_kind["resource"].values():
            assert isinstance(resource, Resource)
            arguments = resource.template.match(uri)
            if arguments is not None and not (found and arguments) and self.allows(resource):
                found = resource, arguments
                if not arguments:
                    break
        return found

    def describe(self, component: Component) -> str:
        reworded = self.switches.get(self.server.name, component.key).description
        return reworded or component.get_description()

    def why_hidden(self, component: Component) -> Any:
        """Return the reason, which is for operators and never for the caller; or None."""
        if component not in self.verdicts:
            self.verdicts[component] = self.broken_rule(component), has_conditions(component)
        broken, conditional = self.verdicts[component]
        if broken is not None:
            return broken
        return self.unmet_condition(component) if conditional else None

    def broken_rule(self, component: Component) -> Any:
        caller = self.request.caller
        family = list(lineage(component))
        for member in family:
            if not self.switches.is_on(self.server.name, member):
                return SWITCHED_OFF
            groups = self.switches.get(self.server.name, member.key).groups
            if groups and self.get_groups().isdisjoint(map(str, groups)):
                return NOT_IN_GROUP
            if member.permission and not callable(member.permission):
                names = member.permission
                if not all(
                    map(self.request.has_perm, [names] if isinstance(names, str) else names)
                ):
                    return NO_PERMISSION
        if not component.read_only:
            if self.switches.get(self.server.name, Switch.WRITES).enabled is False:
                return SERVER_READ_ONLY
            if caller.read_only:
                return TOKEN_READ_ONLY
        limited = caller.components is not None and not component.builtin
        if limited and not any(member.key in (caller.components or ()) for member in family):
            return NOT_IN_TOKEN
        return None

    def unmet_condition(self, component: Component) -> Any:
        for member in lineage(component):
            if callable(member.permission) and not member.permission(self.request):
                return NO_PERMISSION
            if not member.is_available(self.request):
                return UNAVAILABLE
        return None

    def get_groups(self) -> set[str]:
        if "groups" not in self.verdicts:
            groups = getattr(self.request.user, "groups", None)
            keys = groups.values_list("pk", flat=True) if groups is not None else ()
            self.verdicts["groups"] = set(map(str, keys))
        found: set[str] = self.verdicts["groups"]
        return found
