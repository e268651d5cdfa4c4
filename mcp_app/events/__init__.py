"""How processes tell each other things: rows carry the news, and the channel layer only wakes."""

from mcp_app.events.hubs import hub

__all__ = ["hub"]
