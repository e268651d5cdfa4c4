"""``path("", include("mcp_app.urls"))``: the endpoints under WSGI."""

import re

from django.urls import re_path

from mcp_app.registry import served
from mcp_app.transports.view import endpoint

app_name = "mcp_app"

# With and without the slash, since clients do not follow a redirect with their POST.
urlpatterns = [
    re_path(rf"^{re.escape(server.path[1:])}/?$", endpoint, {"server": server}, name=name)
    for name, server in served.items()
    if server.path
]
