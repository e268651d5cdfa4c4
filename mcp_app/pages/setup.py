"""The text that connects each client to each server."""

from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from mcp_app.auth.scopes import issuers_for
from mcp_app.core import addresses
from mcp_app.core.registry import served

WHERE = {
    "claude-code": _("Run this in a terminal."),
    "claude-desktop": _("Add this to claude_desktop_config.json. It needs Node.js."),
    "codex": _("Add this to ~/.codex/config.toml."),
    "gemini-cli": _("Run this in a terminal."),
    "cursor": _("Add this to ~/.cursor/mcp.json."),
    "vscode": _("Add this to mcp.json (the command “MCP: Open User Configuration”)."),
}


def endpoints(request: HttpRequest, secret: str = "") -> list[dict[str, Any]]:
    """Without a secret, the text has the client sign in where it can, and else a placeholder."""
    found = []
    for server in served.values():
        url = addresses.endpoint_url(server, request)
        token = secret or ("" if issuers_for(server) else addresses.NO_TOKEN)
        clients = [
            (name, WHERE[client], addresses.client_setup(client, server, url, token))
            for client, name in addresses.CLIENTS.items()
        ]
        needs_token = token == addresses.NO_TOKEN
        found.append({"server": server, "url": url, "clients": clients, "needs_token": needs_token})
    return found
