"""The text that connects each client to each server."""

from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from mcp_app.core import addresses
from mcp_app.core.registry import served

WHERE = {
    "claude-code": _("Run this in a terminal."),
    "claude-desktop": _("Add this to claude_desktop_config.json. It needs Node.js."),
    "cursor": _("Add this to ~/.cursor/mcp.json."),
    "vscode": _("Add this to mcp.json (the command “MCP: Open User Configuration”)."),
}


def connections(request: HttpRequest, token: str = addresses.NO_TOKEN) -> list[dict[str, Any]]:
    found = []
    for server in served.values():
        url = addresses.endpoint_url(server, request)
        clients = [
            (name, WHERE[client], addresses.client_setup(client, server, url, token))
            for client, name in addresses.CLIENTS.items()
        ]
        found.append({"server": server, "url": url, "clients": clients})
    return found
