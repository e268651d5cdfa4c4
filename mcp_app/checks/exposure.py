"""Who can reach what, as lines of text. Each is one fact, so more lines mean wider access."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model

from mcp_app import orm
from mcp_app.core.components import Component, Resource, Tool
from mcp_app.core.gate import Gate, lineage
from mcp_app.core.registry import Provider, Registry
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import expand
from mcp_app.orm.policy.scopes import ModelComponent
from mcp_app.orm.write import rights
from mcp_app.runtime import host
from mcp_app.runtime.request import Caller, MCPRequest

# What a resource overrides to decide who gets which rows.
HOOKS = [name for name in dir(orm.ModelResource) if name.startswith(("get_queryset", "has_"))]


def request_of(server: Registry, user: Any) -> MCPRequest:
    request = MCPRequest.local(server.path or "/")
    request.caller = Caller(user=user)
    return request


def name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


def audience(server: Registry, component: Component) -> str:
    needs = []
    for member in lineage(component):
        permission = member.permission or ()
        if callable(permission):
            needs.append(f"{name_of(permission)}()")
        else:
            needs += [permission] if isinstance(permission, str) else sorted(permission)
        if member.kind == "model" and not permission:
            needs.append("its view permission")
    servers = [server, *(origin for origin, _ in server.index.origins.get(component, ()))]
    who = "anyone" if all(each.allow_anonymous for each in servers) else "any user"
    return f"{who} with {' and '.join(needs)}" if needs else who


def model_facts(resource: orm.ModelResource, request: MCPRequest) -> Iterator[str]:
    hooks = {name: getattr(resource, name) for name in HOOKS}
    for name, hook in hooks.items():
        is_stock = getattr(hook, "__func__", None) is getattr(orm.ModelResource, name)
        yield f"{name} is {'the default' if is_stock else name_of(hook)}"
    getters = [("shows", resource.get_fields)]
    if "create" in resource.operations:
        getters.append(("sets", resource.get_writable_fields))
    if "update" in resource.operations:
        getters.append(("sets", resource.get_changeable_fields))
    for verb, getter in getters:
        names = [f"what {name_of(getter)} says"]
        with suppress(Exception):  # The hook may need a user that is in the database.
            if verb == "shows":
                names = expand(resource.model, getter(request), resource.exclude)
            else:
                is_update = getter == resource.get_changeable_fields
                names = list(rights.find_writable(resource.model, (*getter(request),), is_update))
        yield from (f"{verb} {name}" for name in names)


def facts(server: Registry, component: Component, request: MCPRequest) -> Iterator[str]:
    yield f"is declared for {audience(server, component)}"
    if all(member.enabled for member in lineage(component)):
        yield "starts switched on"
    if not component.read_only:
        yield "may write"
    if isinstance(component, Resource):
        yield f"is at {component.uri}"
    elif isinstance(component, Tool):
        shown: Any = server.index.appearance(component)
        yield from (f"takes {name}" for name in shown.input_schema.get("properties", ()))
    elif isinstance(component, ModelComponent):
        yield from model_facts(component.resource, request)


def providers(server: Registry) -> list[tuple[str, Provider]]:
    return server.providers + [found for inner, _ in server.mounts for found in providers(inner)]


def declared(server: Registry) -> list[str]:
    """What the code allows at most, whatever the database holds."""
    superuser = get_user_model()()
    # A user model may have these as properties, which cannot be set.
    superuser.__dict__.update(is_active=True, is_staff=True, is_superuser=True)
    request = request_of(server, superuser)
    lines = [
        f"{server.name} {component.key} {fact}"
        for component in server.index
        if not component.builtin
        for fact in facts(server, component, request)
    ]
    lines += [f"{server.name} provides {kind}s by {name_of(p)}" for kind, p in providers(server)]
    return sorted(set(lines))


def fields_reached(request: MCPRequest, component: Component) -> Iterator[str]:
    access = Access(request)
    scope = access.named(component.name)
    for member in access.members(scope):
        yield f"shows {member.name}{' masked' * member.is_masked}"
    for fields in rights.writes_by_operation(request, scope).values():
        yield from (f"sets {name}" for name in fields)


def reached(server: Registry, user: Any) -> list[str]:
    """What one user reaches now."""
    request = request_of(server, user)

    def lines() -> Iterator[str]:
        request.gate = gate = Gate(server, request)
        for kind in ("model", "operation", "tool", "resource", "prompt"):
            for component in gate.visible(kind):
                start = f"{server.name} {component.real.key}"
                yield f"{start} is open to {user.get_username()}"
                if kind == "model":
                    yield from (f"{start} {fact}" for fact in fields_reached(request, component))

    return host.run(request, lambda: None, lambda: sorted(set(lines())))
