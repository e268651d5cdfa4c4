"""Who is calling, and how often they may."""

from mcp_app.auth.callers import authenticate, caller_for
from mcp_app.auth.limits import count_request

__all__ = ["authenticate", "caller_for", "count_request"]
