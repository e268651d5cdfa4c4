"""``with_mcp()`` for ``wsgi.py``: as ``mcp_app.urls``, without the trip through Django's stack."""

from collections.abc import Callable
from typing import Any

from django.core.handlers.wsgi import WSGIRequest
from django.db import close_old_connections

from mcp_app.runtime import mode, tenants


def with_mcp(application: Callable[..., Any]) -> Callable[..., Any]:
    """Serve every MCP server at its path, and pass all else to ``application``."""
    # These need the apps loaded, which the call that made ``application`` has just done.
    from mcp_app.core.registry import served
    from mcp_app.pages.fallback import wsgi_pages
    from mcp_app.transports.view import endpoint

    tenants.refuse_if_parted()
    application = wsgi_pages(application)
    servers = {server.path.rstrip("/"): server for server in served.values() if server.path}

    def router(environ: dict[str, Any], start_response: Callable[..., Any]) -> Any:
        server = servers.get(environ.get("PATH_INFO", "").rstrip("/"))
        if server is None:
            return application(environ, start_response)
        mode.serve()  # Not before, since a server may load the application and then fork.
        close_old_connections()  # Django does so before a request too.
        response = endpoint(WSGIRequest(environ), server)
        start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
        return response  # Closing it closes old connections, as for any request.

    return router
