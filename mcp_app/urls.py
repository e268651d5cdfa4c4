"""``path("", include("mcp_app.urls"))``: the endpoints under WSGI, users' pages, and sign-in."""

import re
from typing import Any

from django.apps import apps
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, include, re_path

from mcp_app.auth.scopes import RESOURCE_METADATA
from mcp_app.conf import conf
from mcp_app.core.addresses import account_path
from mcp_app.core.registry import Registry, served
from mcp_app.pages.account import account
from mcp_app.pages.oauth.discovery import for_clients, resource_metadata
from mcp_app.runtime.host import bearer_only


@bearer_only
def endpoint(request: HttpRequest, server: Registry) -> Any:
    # Every command reads the URLconf, and mcp-types is slow to import.
    from mcp_app.transports import view

    return view.endpoint(request, server)


app_name = "mcp_app"

# With and without the slash, since clients do not follow a redirect with their POST.
urlpatterns: list[URLPattern | URLResolver] = [
    *(
        re_path(rf"^{re.escape(server.path[1:])}/?$", endpoint, {"server": server}, name=name)
        for name, server in served.items()
        if server.path
    ),
    re_path(rf"^{re.escape(account_path()[1:])}$", account),
    re_path(rf"^{re.escape(account_path()[1:])}/", include("mcp_app.pages.urls")),
    re_path(
        rf"^{re.escape(RESOURCE_METADATA[1:])}(?:/(?P<path>.*))?$",
        for_clients("GET", resource_metadata),
    ),
]

if conf.OAUTH and apps.is_installed("oauth2_provider"):
    urlpatterns.append(re_path("", include(("mcp_app.pages.oauth.urls", "oauth"))))
