"""The authorization server's URLs. Each is answered with and without its last slash."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.urls import re_path
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables
from django.views.generic import RedirectView

from mcp_app.core.addresses import is_loopback, issuer_path, site_url
from mcp_app.pages.base import View, for_users, page
from mcp_app.pages.oauth.discovery import error, for_clients

BASE = re.escape(issuer_path()[1:])
METADATA = r"\.well-known/(?:oauth-authorization-server|openid-configuration)"


def step(name: str) -> View:
    """Return a view by name: the toolkit is slow to import, and every command reads the URLconf."""

    @sensitive_variables()
    def view(request: HttpRequest, **kwargs: Any) -> Any:
        site = urlsplit(site_url(request))
        if site.scheme == "https" or is_loopback(site.hostname) or settings.DEBUG:
            return import_string(f"mcp_app.pages.oauth.{name}")(request, **kwargs)
        detail = "Sign-in needs HTTPS. Set MCP['PUBLIC_URL'] to the server's https:// URL."
        if request.get_preferred_type(["application/json", "text/html"]) != "text/html":
            return error("invalid_request", detail, 403)
        cause = _("This site has no secure address for it. Tell whoever runs the site.")
        return page(request, "failure", 403, cause=cause, detail=detail)

    return view


def route(name: str, view: View) -> Any:
    return re_path(rf"^{BASE}/{name}/?$", view, name=name)


metadata = for_clients("GET", step("endpoints.server_metadata"))

urlpatterns = [
    route("authorize", for_users(step("consent.authorize"))),
    route("connections", RedirectView.as_view(pattern_name="mcp_app:account")),
    route("register", for_clients("POST", step("endpoints.register"))),
    route("token", for_clients("POST", step("endpoints.token"))),
    route("revoke", for_clients("POST", step("endpoints.revoke"))),
    # The standard address, which may hold the project's prefix; and the one under the issuer.
    re_path(rf"^{METADATA}/(?:.+/)?{BASE}/?$", metadata),
    re_path(rf"^{BASE}/{METADATA}/?$", metadata),
    # Older clients look only at the root, or under the endpoint's path.
    re_path(
        rf"^\.well-known/oauth-authorization-server(?:/{BASE.removesuffix('/oauth')})?/?$",
        metadata,
        {"is_shared": True},
    ),
]
