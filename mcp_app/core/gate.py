"""The gate: what one request may list and use. Forbidden looks the same as unknown."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

from asgiref.sync import async_to_sync
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponseBase
from django.utils.translation import gettext_lazy as _

from mcp_app.core.components import Component, Resource
from mcp_app.core.index import Entry, Index, Origin
from mcp_app.core.registry import Registry
from mcp_app.core.switches import Setting, Snapshot, switchboard
from mcp_app.exceptions import DATABASE_DOWN, Refusal, ToolError
from mcp_app.models import Switch
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.request import MCPRequest

logger = logging.getLogger("mcp_app.gate")

SWITCHED_OFF = _("It is switched off.")
SERVER_READ_ONLY = _("It may write, and the server is read-only.")
TOKEN_READ_ONLY = _("It may write, and the token is read-only.")
NOT_IN_TOKEN = _("The token is limited to other components.")
NOT_IN_GROUP = _("It is restricted to groups that the user is not in.")
NOT_SIGNED_IN = _("It is mounted from a server that anonymous callers may not use.")
NO_PERMISSION = _("The user lacks its permission.")
UNAVAILABLE = _("It has nothing to offer this user.")


def lineage(component: Component | None) -> Iterator[Component]:
    while component is not None:
        yield component.real
        component = component.real.parent


async def awaited(answer: Awaitable[Any]) -> Any:
    return await answer


def denial(permission: Callable[[Any], Any], request: MCPRequest) -> Any:
    """Return why a permission's function says no, or None. One that fails spoils nothing else."""
    try:
        answer = permission(request)
        if answer is True or answer is False:
            return None if answer else NO_PERMISSION
        if isinstance(answer, Awaitable):
            answer = async_to_sync(awaited)(answer)
        # A view's decorator, a method that was not called and a 403 response are all true.
        if callable(answer) or isinstance(answer, HttpResponseBase):
            raise TypeError("A permission must return True or False.")
        return None if answer else NO_PERMISSION
    except (Refusal, *DATABASE_DOWN):
        raise
    except (PermissionDenied, Http404, ToolError):
        return NO_PERMISSION
    except Exception as error:
        reference = log_failure(logger, "A permission, which must return True or False,", error)
        return _("Its permission's code failed (reference %s).") % reference


def has_condition(real: Component) -> bool:
    return type(real).is_available is not Component.is_available


class ComponentList(tuple[Component, ...]):
    """Is hashed once, since each request for a list looks up its encoding by it."""

    @cached_property
    def digest(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self.digest


class Alike:
    """Components in groups whose members get the same verdict, so that a list asks only one."""

    def __init__(self, index: Index, switches: Snapshot, kind: str):
        switched = {key for _server, key in switches.settings}
        firsts: dict[Hashable, Component] = {}
        self.first_of: dict[Component, Component] = {}
        for shown in index.shown[kind].values():
            real = shown.real
            if not (condition := real.condition(index)):
                continue
            traits: Hashable = real
            is_special = real.parent or real in index.origins or real.key in switched
            if not (is_special or callable(real.permission)):
                code = has_condition(real) and (type(real).is_available, condition)
                traits = repr(real.permission), real.enabled, real.read_only, real.forwards, code
            self.first_of[shown] = firsts.setdefault(traits, shown)
        self.firsts = list(firsts.values())
        self.passing = lru_cache(maxsize=64)(self.select)

    def select(self, verdicts: tuple[bool, ...]) -> tuple[Component, ...]:
        allowed = set(compress(self.firsts, verdicts))
        return ComponentList(shown for shown, first in self.first_of.items() if first in allowed)


group_alike = lru_cache(maxsize=64)(Alike)


class Gate:
    """One for each step of a request, so its answers are never older than that."""

    def __init__(self, server: Registry, request: MCPRequest, switches: Snapshot | None = None):
        self.server = server
        self.request = request
        self.index = server.index
        self.switches = switches or switchboard.current()
        # What providers gave for this request, by kind.
        self.provided: dict[str, Index] = {}
        self.lists: dict[str, Sequence[Component]] = {}
        self.reasons: dict[Component, Any] = {}
        self.conditions: dict[Component, Any] = {}

    def afresh(self) -> "Gate":
        """The same gate, with the switches as they are at this moment."""
        gate = Gate(self.server, self.request, switchboard.read())
        gate.index, gate.provided = self.index, self.provided
        return gate

    def allows(self, component: Component) -> bool:
        return self.why_hidden(component) is None

    def referable(self, component: Component) -> bool:
        """Whether an argument may name its rows, which a token's own limit does not prevent."""
        real = component.real
        return self.broken_rule(real) is None and self.unmet_condition(real) is None

    def get(self, kind: str, name: str) -> Component | None:
        found = self.index.shown[kind].get(name) or self.provide(kind).shown[kind].get(name)
        return found if found and self.why_hidden(found) is None else None

    def declared(self, kind: str, name: str) -> Component | None:
        return self.index.by_kind[kind].get(name) or self.provide(kind).by_kind[kind].get(name)

    def visible(self, kind: str) -> Sequence[Component]:
        if kind not in self.lists:
            self.lists[kind] = self.select(kind)
        return self.lists[kind]

    def select(self, kind: str) -> Sequence[Component]:
        fixed = self.index.shown[kind]
        if self.request.caller.components is None:
            alike = group_alike(self.index, self.switches, kind)
            found = alike.passing(tuple(map(self.allows, alike.firsts)))
        else:
            found = tuple(filter(self.allows, fixed.values()))
        if not (provided := self.provide(kind).shown[kind].values()):
            return found
        return found + tuple(c for c in provided if c.name not in fixed and self.allows(c))

    def listed_tools(self) -> Sequence[Component]:
        """In search mode the rest are found by searching, and can still be called."""
        tools: Sequence[Any] = self.visible("tool")
        return [tool for tool in tools if tool.pinned] if self.server.searches else tools

    def find_resource(self, uri: str) -> tuple[Resource, dict[str, str]] | None:
        return self.match(self.index, uri) or self.match(self.provide("resource"), uri)

    def match(self, index: Index, uri: str) -> tuple[Resource, dict[str, str]] | None:
        return next((found for found in index.match(uri) if self.allows(found[0])), None)

    def provide(self, kind: str) -> Index:
        if kind not in self.provided:
            server = self.server
            entries: list[Entry] = []
            if server.providers or server.mounts:
                entries += server.provide(self.request, kind)
            if kind == "tool" and "job" not in self.index.kinds and self.may_hold_calls(entries):
                entries += map(Entry, server.get_builtins(has_jobs=True))
            self.provided[kind] = Index(entries) if entries else NOTHING
        return self.provided[kind]

    def may_hold_calls(self, provided: list[Entry]) -> bool:
        """Whether a call may wait for approval, as a job, though no declaration says so."""
        if not (provided or self.switches.settings):
            return False
        switched = (
            setting.approval and (home == self.server.name or bool(self.server.mounts))
            for (home, _key), setting in self.switches.settings.items()
        )
        return any(switched) or any(entry.shown.real.approval for entry in provided)

    def origins(self, component: Component) -> tuple[Origin, ...]:
        """The servers that a real component is mounted from, innermost first."""
        provided = self.provided.get(component.kind, NOTHING)
        return self.index.origins.get(component) or provided.origins.get(component, ())

    def wrappers(self, component: Component) -> tuple[Registry, ...]:
        """The mounted servers whose middleware runs around a real component, innermost first."""
        return self.index.sharers.get(component.key) or tuple(s for s, _ in self.origins(component))

    def homes(self, component: Component) -> list[tuple[str, str]]:
        """Each server whose switch bears on a real component, with its key there."""
        mounted = [(server.name, key) for server, key in reversed(self.origins(component))]
        return [(self.server.name, component.key), *mounted]

    def describe(self, component: Component) -> str:
        real = component.real
        homes = self.homes(real)
        if real.kind == "resource" and real.parent and real.parent.name == real.name:
            homes += self.homes(real.parent)
        reworded = (self.switches.get(*home).description for home in homes)
        return next(filter(None, reworded), "") or component.get_description()

    def settings_of(self, real: Component) -> list[Setting]:
        if not self.switches.settings:
            return []
        return [self.switches.get(*home) for home in self.homes(real)]

    def may_write(self, component: Component) -> bool:
        for home, _key in self.homes(component) if self.switches.settings else ():
            if self.switches.get(home, Switch.WRITES).enabled is False:
                return False
        return not self.request.caller.read_only

    def needs_approval(self, component: Component) -> bool:
        real = component.real
        return real.approval or any(setting.approval for setting in self.settings_of(real))

    def why_stopped(self, component: Component) -> str:
        """Say what keeps a call that is under way from writing, if a switch does."""
        if not all(map(self.is_on, lineage(component))):
            return f"The {component} was switched off"
        return "" if self.may_write(component.real) else "The server was made read-only"

    def why_hidden(self, component: Component) -> Any:
        """Return the reason, which is for operators and never for the caller; or None."""
        real = component.real
        if real not in self.reasons:
            # Reasons are compared with None, since testing one's truth would translate it.
            for rule in (self.broken_rule, self.beyond_token, self.unmet_condition):
                if (reason := rule(real)) is not None:
                    break
            self.reasons[real] = reason
        return self.reasons[real]

    def broken_rule(self, real: Component) -> Any:
        """What the switches, or a read-only token, have against it."""
        if not (self.switches.settings or real.parent or self.request.caller.read_only):
            return None if real.enabled else SWITCHED_OFF
        for member in lineage(real):
            if not self.is_on(member):
                return SWITCHED_OFF
            for setting in self.settings_of(member):
                if setting.groups and self.get_groups().isdisjoint(map(str, setting.groups)):
                    return NOT_IN_GROUP
        if not (real.read_only or real.forwards or self.may_write(real)):
            return TOKEN_READ_ONLY if self.request.caller.read_only else SERVER_READ_ONLY
        return None

    def beyond_token(self, real: Component) -> Any:
        caller = self.request.caller
        if caller.components is None or real.builtin:
            return None
        if any(member.key in caller.components for member in lineage(real)):
            return None
        operations = self.index.by_kind["operation"].values() if real.kind == "model" else ()
        is_named = any(op.parent is real and op.key in caller.components for op in operations)
        return None if is_named else NOT_IN_TOKEN

    def is_on(self, real: Component) -> bool:
        states = [each.enabled for each in self.settings_of(real) if each.enabled is not None]
        return all(states) if states else real.enabled

    def unmet_condition(self, real: Component) -> Any:
        """What it, or a parent, has against the user."""
        if real not in self.conditions:
            reason = self.ask_conditions(real)
            if reason is None and real.parent:
                reason = self.unmet_condition(real.parent.real)
            self.conditions[real] = reason
        return self.conditions[real]

    def ask_conditions(self, real: Component) -> Any:
        request, permission = self.request, real.permission
        if not request.caller.id and not all(s.allow_anonymous for s, _ in self.origins(real)):
            return NOT_SIGNED_IN
        if callable(permission):
            if (why := denial(permission, request)) is not None:
                return why
        elif permission is not None:
            names = permission if isinstance(permission, list | tuple | set) else [str(permission)]
            if not all(map(request.has_perm, names)):
                return NO_PERMISSION
        if not has_condition(real):
            return None
        why = denial(real.is_available, request)
        return UNAVAILABLE if why is NO_PERMISSION else why

    def get_groups(self) -> set[str]:
        return set(map(str, self.request.permissions.group_keys))


NOTHING = Index(())
