"""Each server's components, taken together. Each component also checks its own declaration."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.contrib.auth import get_permission_codename
from django.core.checks import CheckMessage, Error, Warning, register

from mcp_app.core.components import Component, Resource
from mcp_app.core.registry import Registry, served
from mcp_app.exceptions import did_you_mean
from mcp_app.orm.checks import check_keys

MOST_TOOLS = 100


@register("mcp")
def check_servers(**kwargs: Any) -> list[CheckMessage]:
    paths = Counter(server.path for server in served.values())
    return [
        Error(f"Two servers have the path {path!r}.", "Give each its own.", id="mcp_app.E003")
        for path, count in paths.items()
        if count > 1
    ] + [message for server in served.values() for message in check_server(server)]


def check_server(server: Registry) -> Iterator[CheckMessage]:
    index = server.index
    for component in index.conflicts:
        mend = "Remove one declaration, or give it a name of its own with name=."
        yield Error("Two components have this name.", mend, obj=component, id="mcp_app.E004")
    listed = sum(tool.enabled for tool in index.by_kind["tool"].values())
    if listed > MOST_TOOLS and not server.searches:
        yield Warning(
            f"The server {server.name!r} lists {listed} tools; clients cap them at 40 to 128.",
            "Set MCP['SEARCH'] = True, or Server(search=True), and pin the few that matter most.",
            id="mcp_app.W003",
        )
    uris = Counter(c.uri for c in index if isinstance(c, Resource))
    for uri in (uri for uri, count in uris.items() if count > 1):
        yield Error(f"Two resources have the URI {uri!r}.", "Change one.", id="mcp_app.E005")
    permissions = known_permissions()
    for component in index:
        yield from check_permission(component, permissions)
        yield from component.check()
    yield from check_keys(index.by_kind["model"])
    for shown in index.shown["tool"].values():
        if shown.name != shown.real.name:
            yield from shown.check()


def known_permissions() -> set[str]:
    return {
        f"{options.app_label}.{codename}"
        for options in (model._meta for model in apps.get_models())
        for codename in (
            *(get_permission_codename(action, options) for action in options.default_permissions),
            *(codename for codename, _ in options.permissions),
        )
    }


def check_permission(component: Component, known: set[str]) -> Iterator[CheckMessage]:
    permission = component.permission
    if permission is None or callable(permission):
        return
    names = [permission] if isinstance(permission, str) else permission
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        mend = (
            "Pass a name such as 'shop.view_order', a list of names, or a function of the request."
        )
        yield Error("Its permission is of the wrong kind.", mend, obj=component, id="mcp_app.E006")
        return
    for name in set(names) - known:
        # Only a warning: a custom backend may know it.
        yield Warning(
            f"No model defines its permission {name!r}, so only superusers may have it.",
            did_you_mean(name, known).strip() or "Write it as 'app_label.codename'.",
            obj=component,
            id="mcp_app.W002",
        )
