"""The gate: what one request may list and use. Forbidden looks the same as unknown."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import filterfalse
from typing import Any

from asgiref.sync import async_to_sync
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpResponseBase
from django.utils.translation import gettext_lazy as _

from mcp_app.core.components import Component, Resource
from mcp_app.core.index import Index, Origin
from mcp_app.core.registry import Registry
from mcp_app.core.switches import switchboard
from mcp_app.exceptions import Refusal, ToolError, log_failure
from mcp_app.models import Switch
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

# In the place of a verdict: the rules allow it, and each request must ask its conditions.
VARIES = object()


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
        if answer is True:
            return None
        if isinstance(answer, Awaitable):
            answer = async_to_sync(awaited)(answer)
        # A view's decorator, a method that was not called and a 403 response are all true.
        if callable(answer) or isinstance(answer, HttpResponseBase):
            raise TypeError("A permission must return True or False.")
        return None if answer else NO_PERMISSION
    except (Refusal, OperationalError, InterfaceError):
        raise
    except (PermissionDenied, Http404, ToolError):
        return NO_PERMISSION
    except Exception as error:
        reference = log_failure(logger, "A permission, which must return True or False,", error)
        return _("Its permission's code failed (reference %s).") % reference


class Gate:
    def __init__(self, server: Registry, request: MCPRequest):
        self.server = server
        self.request = request
        self.index = server.index
        self.switches = switchboard.current()
        # What providers gave for this request, by kind.
        self.provided: dict[str, Index] = {}
        # A verdict that rests only on these and on the caller lasts as long as they do.
        memo = request.caller.memo
        self.verdicts: dict[Any, Any] = memo.setdefault((self.index, self.switches), {})
        # The answers that may differ for the next request, and how often one has been used.
        self.answers: dict[Component, Any] = {}
        self.variations = 0

    def allows(self, component: Component) -> bool:
        return self.why_hidden(component) is None

    def get(self, kind: str, name: str) -> Component | None:
        found = self.index.shown[kind].get(name) or self.provide(kind).shown[kind].get(name)
        return found if found and self.why_hidden(found) is None else None

    def declared(self, kind: str, name: str) -> Component | None:
        return self.index.by_kind[kind].get(name) or self.provide(kind).by_kind[kind].get(name)

    def visible(self, kind: str) -> Sequence[Component]:
        fixed = self.index.shown[kind]
        if kind not in self.verdicts:
            verdicts = {component: self.verdict(component) for component in fixed.values()}
            self.verdicts[kind] = (
                tuple(c for c, verdict in verdicts.items() if verdict is None or verdict is VARIES),
                [c for c, verdict in verdicts.items() if verdict is VARIES],
            )
        passing, varying = self.verdicts[kind]
        if varying and (hidden := tuple(filterfalse(self.allows, varying))):
            if hidden not in self.verdicts:
                self.verdicts[hidden] = tuple(filterfalse(set(hidden).__contains__, passing))
            passing = self.verdicts[hidden]
        found: tuple[Component, ...] = passing
        if provided := self.provide(kind).shown[kind].values():
            found += tuple(c for c in provided if c.name not in fixed and self.allows(c))
        return found

    def listed_tools(self) -> Sequence[Component]:
        """In search mode the rest are found by searching, and can still be called."""
        tools: Sequence[Any] = self.visible("tool")
        return [tool for tool in tools if tool.pinned] if self.server.searches else tools

    def find_resource(self, uri: str) -> tuple[Resource, dict[str, str]] | None:
        return self.match(self.index, uri) or self.match(self.provide("resource"), uri)

    def match(self, index: Index, uri: str) -> tuple[Resource, dict[str, str]] | None:
        return next((found for found in index.match(uri) if self.allows(found[0])), None)

    def provide(self, kind: str) -> Index:
        if not (self.server.providers or self.server.mounts):
            return NOTHING
        self.variations += 1
        if kind not in self.provided:
            self.provided[kind] = Index(self.server.provide(self.request, kind))
        return self.provided[kind]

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
        reworded = (self.switches.get(*home).description for home in self.homes(component.real))
        return next(filter(None, reworded), "") or component.get_description()

    def may_write(self, component: Component) -> bool:
        switches = [self.switches.get(home, Switch.WRITES) for home, _ in self.homes(component)]
        return not self.request.caller.read_only and all(s.enabled is not False for s in switches)

    def needs_approval(self, component: Component) -> bool:
        switches = (self.switches.get(*home) for home in self.homes(component.real))
        return component.real.approval or any(switch.approval for switch in switches)

    def why_hidden(self, component: Component) -> Any:
        """Return the reason, which is for operators and never for the caller; or None."""
        verdict = self.verdict(component)
        return self.unmet_condition(component) if verdict is VARIES else verdict

    def verdict(self, component: Component) -> Any:
        """As ``why_hidden()``, or ``VARIES`` if the next request may get another answer."""
        if component not in self.verdicts:
            reason = self.broken_rule(component)
            if reason is None:
                before = self.variations
                reason = self.unmet_condition(component)
                reason = reason if self.variations == before else VARIES
            self.verdicts[component] = reason
        return self.verdicts[component]

    def broken_rule(self, component: Component) -> Any:
        caller, family = self.request.caller, list(lineage(component))
        real = family[0]
        for member in family:
            for rule in (self.operators_rule, self.declared_rule):
                if (reason := rule(member)) is not None:
                    return reason
        if not (real.read_only or real.forwards or self.may_write(real)):
            return TOKEN_READ_ONLY if caller.read_only else SERVER_READ_ONLY
        if caller.components is None or real.builtin:
            return None
        return None if any(member.key in caller.components for member in family) else NOT_IN_TOKEN

    def operators_rule(self, component: Component) -> Any:
        settings = [self.switches.get(*home) for home in self.homes(component)]
        states = [setting.enabled for setting in settings if setting.enabled is not None]
        if not all(states or [component.enabled]):
            return SWITCHED_OFF
        for setting in settings:
            if setting.groups and self.get_groups().isdisjoint(map(str, setting.groups)):
                return NOT_IN_GROUP
        return None

    def declared_rule(self, component: Component) -> Any:
        is_anonymous = not self.request.caller.id
        if is_anonymous and not all(s.allow_anonymous for s, _ in self.origins(component)):
            return NOT_SIGNED_IN
        names = component.permission
        if names is None or callable(names):
            return None
        names = names if isinstance(names, list | tuple | set) else [str(names)]
        return None if all(map(self.request.has_perm, names)) else NO_PERMISSION

    def unmet_condition(self, component: Component) -> Any:
        real = component.real
        if real.varies or callable(real.permission):
            self.variations += 1
            if real not in self.answers:
                self.answers[real] = self.ask_conditions(real)
            reason = self.answers[real]
        else:
            reason = self.ask_conditions(real)
        return self.unmet_condition(real.parent) if reason is None and real.parent else reason

    def ask_conditions(self, real: Component) -> Any:
        if callable(real.permission) and (why := denial(real.permission, self.request)):
            return why
        why = denial(real.is_available, self.request)
        return UNAVAILABLE if why is NO_PERMISSION else why

    def get_groups(self) -> set[str]:
        if "groups" not in self.verdicts:
            groups = getattr(self.request.user, "groups", None)
            keys = groups.values_list("pk", flat=True) if groups is not None else ()
            self.verdicts["groups"] = set(map(str, keys))
        found: set[str] = self.verdicts["groups"]
        return found


NOTHING = Index(())
