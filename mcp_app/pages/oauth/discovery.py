"""The documents by which a client finds out where and how to sign in."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import Resolver404, get_resolver

from mcp_app.auth.scopes import issuers_for
from mcp_app.core.addresses import endpoint_url
from mcp_app.core.registry import DEFAULT, Registry, served
from mcp_app.pages.base import View
from mcp_app.runtime.host import bearer_only

# No cookie counts at these endpoints, so any page may call them.
CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, MCP-Protocol-Version",
    "Access-Control-Expose-Headers": "Retry-After, WWW-Authenticate",
}


def for_clients(method: str, view: View) -> View:
    """Make a view an endpoint for programs: open to any origin, with no login, CSRF or cache."""

    def endpoint(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        response: HttpResponseBase
        if request.method == "OPTIONS":
            response = HttpResponse(status=204)
        elif request.method != method:
            response = error("invalid_request", f"Use {method}.", 405, Allow=method)
        else:
            response = view(request, **kwargs)
        for name, value in {**CORS_HEADERS, "Cache-Control": "no-store"}.items():
            response[name] = value
        return response

    return bearer_only(endpoint)


def error(code: str, description: str, status: int = 400, **headers: str) -> JsonResponse:
    body = {"error": code, "error_description": description}
    return JsonResponse(body, status=status, headers=headers)


def hosts_answer(request: HttpRequest) -> HttpResponseBase | None:
    """The host may publish a document of its own at a shared address, listed after our URLs."""
    for pattern in get_resolver(getattr(request, "urlconf", None)).url_patterns:
        try:
            match = pattern.resolve(request.path_info[1:])
        except Resolver404:
            continue
        # A catch-all for pages has no such document.
        if match and "mcp_app" not in match.app_names and "well-known" in match.route:
            response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
            return response
    return None


def server_at(path: str, request: HttpRequest) -> Registry | None:
    """Clients put the endpoint's path after the well-known name, with or without our prefix."""
    for server in served.values():
        public = endpoint_url(server, request).partition("://")[2].partition("/")[2]
        if path.strip("/") in (public.strip("/"), str(server.path).strip("/")):
            return server
    return None


def resource_metadata(request: HttpRequest, path: str = "") -> HttpResponseBase:
    """RFC 9728."""
    server = server_at(path, request)
    if not (server and issuers_for(server)) and (answer := hosts_answer(request)):
        return answer
    if not path.strip("/"):
        server = served[DEFAULT]
    if server is None or not (issuers := issuers_for(server)):
        raise Http404("No MCP server with OAuth sign-in has this path.")
    document = {
        "resource": endpoint_url(server, request),
        "resource_name": server.title,
        "authorization_servers": [issuer.get_issuer(request) for issuer in issuers],
        "scopes_supported": issuers[0].scopes,
        "bearer_methods_supported": ["header"],
    }
    return JsonResponse(document)
