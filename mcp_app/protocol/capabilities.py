"""What a server says of itself. It follows registrations, and never switches or permissions."""

from typing import Any

from mcp_app.conf import VERSION
from mcp_app.core.registry import Registry
from mcp_app.protocol import tasks
from mcp_app.protocol.exchange import Exchange


def offers(server: Registry, *kinds: str) -> bool:
    return not server.index.kinds.isdisjoint(kinds)


def server_info(server: Registry) -> dict[str, str]:
    return {"name": server.title, "version": VERSION}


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
    instructions = {"instructions": server.instructions} if server.instructions else {}
    return {"capabilities": capabilities, **instructions}
