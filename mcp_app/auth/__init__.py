"""Who is calling, and how often they may."""

from mcp_app.auth.callers import authenticate
from mcp_app.auth.limits import count_request
from mcp_app.auth.references import caller_for
from mcp_app.auth.scopes import offer_step_up
from mcp_app.runtime.request import Caller

__all__ = ["Caller", "authenticate", "caller_for", "count_request", "offer_step_up"]
