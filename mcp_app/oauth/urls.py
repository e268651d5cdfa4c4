"""The authorization server's URLs. Each is answered with and without its last slash."""

import re

from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.urls import re_path

from mcp_app.auth.scopes import issuer_path
from mcp_app.oauth import endpoints, pages, retention  # noqa: F401 (it registers its chore)

BASE = re.escape(issuer_path()[1:])
METADATA = r"\.well-known/(?:oauth-authorization-server|openid-configuration)"

urlpatterns = [
    re_path(rf"^{BASE}/register/?$", endpoints.register, name="register"),
    re_path(rf"^{BASE}/token/?$", endpoints.token, name="token"),
    re_path(rf"^{BASE}/revoke/?$", endpoints.revoke, name="revoke"),
    *(
        re_path(
            rf"^{BASE}/{view.__name__}/?$",
            transaction.non_atomic_requests(login_required(view)),
            name=view.__name__,
        )
        for view in (pages.authorize, pages.connections)
    ),
    # The standard address, which may hold the project's prefix; and the one under the issuer.
    re_path(rf"^{METADATA}/(?:.+/)?{BASE}/?$", endpoints.server_metadata),
    re_path(rf"^{BASE}/{METADATA}/?$", endpoints.server_metadata),
    # Older clients look only at the root, or under the endpoint's path.
    re_path(
        rf"^\.well-known/oauth-authorization-server(?:/{BASE.removesuffix('/oauth')})?/?$",
        endpoints.server_metadata,
        {"is_shared": True},
    ),
]
