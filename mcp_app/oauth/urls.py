"""The authorization server's URLs. Each is answered with and without its last slash."""

import re
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest
from django.urls import re_path
from django.utils.module_loading import import_string

from mcp_app.auth.scopes import issuer_path
from mcp_app.oauth.discovery import View, for_clients
from mcp_app.oauth.replicas import reading_the_primary

BASE = re.escape(issuer_path()[1:])
METADATA = r"\.well-known/(?:oauth-authorization-server|openid-configuration)"


def lazy(name: str) -> View:
    """The toolkit's validator is slow to import, and every command reads the URLconf."""

    def view(request: HttpRequest, **kwargs: Any) -> Any:
        with reading_the_primary():
            return import_string(f"mcp_app.oauth.{name}")(request, **kwargs)

    vars(view).update(_non_atomic_requests=set(settings.DATABASES))
    return view


def route(name: str, view: View) -> Any:
    return re_path(rf"^{BASE}/{name}/?$", view, name=name)


metadata = for_clients("GET", lazy("endpoints.server_metadata"))

urlpatterns = [
    route("authorize", login_required(lazy("pages.authorize"))),
    route("connections", login_required(lazy("pages.connections"))),
    route("register", for_clients("POST", lazy("endpoints.register"))),
    route("token", for_clients("POST", lazy("endpoints.token"))),
    route("revoke", for_clients("POST", lazy("endpoints.revoke"))),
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
