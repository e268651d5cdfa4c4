"""System checks of the settings and servers. Each component checks its own declaration."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_permission_codename, get_user_model
from django.core.checks import CheckMessage, Error, Warning, register
from django.db import router
from django.urls import URLResolver, get_resolver

from mcp_app.auth.checks import ROUTE_MEND, route_fault
from mcp_app.auth.limits import read_rate
from mcp_app.components import Component, Resource
from mcp_app.conf import Settings, conf
from mcp_app.exceptions import did_you_mean
from mcp_app.orm.checks import check_keys
from mcp_app.registry import Registry, served

MOST_TOOLS = 100


@register("mcp")
def check_settings(**kwargs: Any) -> list[CheckMessage]:
    defaults = {field.name: field.default for field in fields(Settings)}
    messages: list[CheckMessage] = []
    for key, value in getattr(settings, "MCP", {}).items():
        if key not in defaults:
            hint = did_you_mean(key, defaults).strip() or "Remove it."
            messages.append(Error(f"MCP[{key!r}] is not a setting.", hint, id="mcp_app.E001"))
        elif wanted := wanted_for(key, value, defaults[key]):
            message = f"MCP[{key!r}] has a value of the wrong kind."
            messages.append(Error(message, f"Make it {wanted}.", id="mcp_app.E002"))
    return messages


def wanted_for(key: str, value: Any, default: Any) -> str | None:
    """Return what the value should be, if it is not that."""
    if key.endswith("RATE_LIMIT") and value is not None:
        try:
            read_rate(value)
        except (ValueError, TypeError):
            return "a rate such as '600/minute', or None"
    elif key == "PUBLIC_URL" and value:
        if urlsplit(value).scheme not in ("http", "https"):
            return f"a whole URL such as 'https://example.com{conf.PATH}'"
    elif isinstance(default, bool):
        return None if isinstance(value, bool) else "True or False"
    elif isinstance(default, int | float):
        return None if isinstance(value, int | float) and value > 0 else "a number above zero"
    elif isinstance(default, tuple) or key == "AUTHENTICATORS":
        return None if isinstance(value, list | tuple | type(default)) else "a list"
    return None


@register("mcp")
def check_servers(**kwargs: Any) -> list[CheckMessage]:
    paths = Counter(server.path for server in served.values())
    return [
        Error(f"Two servers have the path {path!r}.", "Give each its own.", id="mcp_app.E003")
        for path, count in paths.items()
        if count > 1
    ] + [message for server in served.values() for message in check_server(server)]


@register("mcp")
def check_routers(**kwargs: Any) -> list[CheckMessage]:
    users = router.db_for_write(get_user_model())
    if all(router.db_for_write(m) == users for m in apps.get_app_config("mcp_app").get_models()):
        return []
    message = f"Users are in the database {users!r}, and the tables that refer to them are not."
    mend = f"Have your router send the app 'mcp_app' to {users!r}, as it does the user model."
    return [Error(message, mend, id="mcp_app.E008")]


@register("mcp")
def check_urls(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None) or not includes_ours(get_resolver()):
        return []
    return [
        Warning(f"Under WSGI, clients cannot connect: {fault}.", ROUTE_MEND, id="mcp_app.W004")
        for server in served.values()
        if server.path and (fault := route_fault(server.path))
    ]


def includes_ours(resolver: URLResolver) -> bool:
    return resolver.app_name == "mcp_app" or any(
        includes_ours(inner) for inner in resolver.url_patterns if isinstance(inner, URLResolver)
    )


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
