"""What a server says of itself. It follows registrations, and never switches or permissions."""

from typing import Any

from mcp_app.conf import VERSION
from mcp_app.core.content import APP_TYPE
from mcp_app.core.registry import Registry
from mcp_app.protocol import skills, tasks
from mcp_app.protocol.exchange import Exchange

APPS = "io.modelcontextprotocol/ui"


def offers(server: Registry, *kinds: str) -> bool:
    return not server.index.kinds.isdisjoint(kinds)


def server_info(server: Registry) -> dict[str, str]:
    return {"name": server.title, "version": VERSION}


def extensions(server: Registry) -> dict[str, Any]:
    resources = server.index.by_kind["resource"].values()
    has_apps = any(getattr(resource, "mime_type", None) == APP_TYPE for resource in resources)
    return skills.extension(resources) | ({APPS: {"mimeTypes": [APP_TYPE]}} if has_apps else {})


def introduce(exchange: Exchange) -> dict[str, Any]:
    """The members that ``initialize`` and ``server/discover`` have in common."""
    server, live = exchange.server, exchange.can_listen
    capabilities: dict[str, Any] = {"logging": {}, **tasks.capabilities(exchange)}
    if offers(server, "tool"):
        capabilities["tools"] = {"listChanged": live}
    if offers(server, "resource"):
        capabilities["resources"] = {"listChanged": live, "subscribe": live}
    if offers(server, "prompt"):
        capabilities["prompts"] = {"listChanged": live}
    if offers(server, "resource", "prompt") and "completions" in exchange.revision.features:
        capabilities["completions"] = {}
    if found := extensions(server):
        capabilities["extensions"] = capabilities.get("extensions", {}) | found
    instructions = {"instructions": server.instructions} if server.instructions else {}
    return {"capabilities": capabilities, **instructions}
