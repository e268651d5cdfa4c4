"""Which hosts and web pages may reach the endpoint."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.http.request import split_domain_port

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal, quote
from mcp_app.runtime.request import MCPRequest

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
EXPOSED_HEADERS = "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After"


@lru_cache(maxsize=256)
def allowed_host(host: str | None, forwarded_host: str | None) -> str:
    """Django's own check against ``ALLOWED_HOSTS``, made once for each spelling."""
    headers = {"host": host, "x-forwarded-host": forwarded_host}
    given = {name: value for name, value in headers.items() if value is not None}
    try:
        return MCPRequest(path="/", header_map=given).get_host()
    except DisallowedHost:
        raise Refusal(400, f"The Host header {quote(host)} is not in ALLOWED_HOSTS.") from None


@lru_cache(maxsize=1)
def requires_https() -> bool:
    return bool(settings.SECURE_SSL_REDIRECT)


@receiver(setting_changed)
def forget(**kwargs: Any) -> None:
    allowed_host.cache_clear()
    requires_https.cache_clear()


def check(request: MCPRequest) -> dict[str, str]:
    """Raise ``Refusal``, or return the CORS headers for the reply."""
    headers = request.header_map
    host = allowed_host(headers.get("host"), headers.get("x-forwarded-host"))
    if requires_https() and not request.is_secure():
        raise Refusal(403, "This server requires HTTPS. Use its https:// URL.")
    origin = headers.get("origin")
    if origin is None:
        return {}
    if not is_allowed(origin.lower(), host.lower()):
        raise Refusal(403, f"The Origin {quote(origin)} is not in MCP['ALLOWED_ORIGINS'].")
    return {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Expose-Headers": EXPOSED_HEADERS,
        "Vary": "Origin",
    }


def is_allowed(origin: str, host: str) -> bool:
    listed = [
        urlsplit(url.strip().lower()) for url in (conf.PUBLIC_URL or "", *conf.ALLOWED_ORIGINS)
    ]
    if any(origin == f"{url.scheme}://{url.netloc}" for url in listed if url.netloc):
        return True
    scheme, _, authority = origin.partition("://")
    if scheme not in ("http", "https"):
        return False
    if split_domain_port(host)[0] in LOOPBACK:  # Local tools such as Inspector have their own port.
        return split_domain_port(authority)[0] in LOOPBACK
    # Where any Host is accepted, a page that rebinds its own name to us would match it.
    return authority == host and "*" not in settings.ALLOWED_HOSTS


def preflight_headers(request: MCPRequest) -> dict[str, str]:
    asked = request.header_map.get("access-control-request-headers", "")
    return {
        "Access-Control-Allow-Methods": "GET, POST, DELETE",
        "Access-Control-Allow-Headers": asked if asked.isascii() and asked.isprintable() else "",
        "Access-Control-Max-Age": "3600",
    }
