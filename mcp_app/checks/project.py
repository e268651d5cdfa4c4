"""The project's settings, database routers and URLs."""

from dataclasses import fields
from ipaddress import ip_network
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.urls import URLResolver, get_resolver

from mcp_app.auth.checks import ROUTE_MEND, route_fault
from mcp_app.auth.limits import read_rate
from mcp_app.conf import Settings, conf
from mcp_app.core.registry import served
from mcp_app.exceptions import did_you_mean
from mcp_app.runtime import tenants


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
def check_proxies(**kwargs: Any) -> list[CheckMessage]:
    proxies = conf.TRUSTED_PROXIES
    try:
        for proxy in proxies if isinstance(proxies, list | tuple) else ():
            ip_network(proxy.strip(), strict=False)
    except (ValueError, AttributeError):
        message = "MCP['TRUSTED_PROXIES'] has an entry that is not an address."
        return [Error(message, "Write each as '10.0.0.5' or '10.0.0.0/8'.", id="mcp_app.E601")]
    return []


@register("mcp")
def check_routers(**kwargs: Any) -> list[CheckMessage]:
    fault = tenants.parting()
    return [Error(*fault, id=tenants.PARTED)] if fault else []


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
