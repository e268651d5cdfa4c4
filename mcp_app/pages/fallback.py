"""The pages for a project that calls ``with_mcp()`` and has not included ``mcp_app.urls``.

They go through the project's middleware like any page, with our URLs ahead of its own.
"""

from functools import cache
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.urls import include, path

from mcp_app.auth.checks import route_fault
from mcp_app.core.addresses import account_path


@cache
def urlconf() -> tuple[Any, ...]:
    roots = filter(None, ["mcp_app.urls", getattr(settings, "ROOT_URLCONF", None)])
    return tuple(path("", include(root)) for root in roots)


class ASGIPages(ASGIHandler):
    async def get_response_async(self, request: Any) -> Any:
        request.urlconf = urlconf()
        return await super().get_response_async(request)


class WSGIPages(WSGIHandler):
    def get_response(self, request: Any) -> Any:
        request.urlconf = urlconf()
        return super().get_response(request)


@cache
def handler(kind: type[ASGIPages | WSGIPages]) -> Any:
    """Return an application for the pages, or None if the project's own has them."""
    return kind() if route_fault(f"{account_path()}/") else None


def is_page(path: str) -> bool:
    return f"{path}/".startswith(f"{account_path()}/")


def asgi_pages(application: Any) -> Any:
    async def route(scope: Any, receive: Any, send: Any) -> None:
        prefix = (settings.FORCE_SCRIPT_NAME or scope.get("root_path", "")).rstrip("/")
        is_ours = scope["type"] == "http" and is_page(scope["path"].removeprefix(prefix))
        await ((is_ours and handler(ASGIPages)) or application)(scope, receive, send)

    return route


def wsgi_pages(application: Any) -> Any:
    def route(environ: Any, start_response: Any) -> Any:
        is_ours = is_page(environ.get("PATH_INFO", ""))
        return ((is_ours and handler(WSGIPages)) or application)(environ, start_response)

    return route
