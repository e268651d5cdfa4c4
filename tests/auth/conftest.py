import runpy
from importlib.util import find_spec
from unittest.mock import patch

import pytest
from django.contrib.auth.views import LoginView
from django.urls import include, path

from mcp_app import Server
from mcp_app.core import registry
from tests.auth.flows import Flow
from tests.auth.tools import declare


@pytest.fixture
def servers(db):
    """A default server, and a further one below its path."""
    with patch.dict(registry.served, clear=True), patch.dict(registry.servers):
        made = Server("default"), Server("staff", path="/mcp/staff")
        for server in made:
            declare(server)
        yield made


@pytest.fixture
def route(servers, settings):
    """Build the URLconf afresh, since it depends on the settings and the servers."""

    def route(before=(), after=()):
        ours = include((runpy.run_path(find_spec("mcp_app.urls").origin)["urlpatterns"], "mcp_app"))
        login = path("accounts/login/", LoginView.as_view())
        settings.ROOT_URLCONF = (*before, path("", ours), login, *after)

    return route


@pytest.fixture
def oauth(route, configure):
    configure(OAUTH=True, NAME="Shop", REGISTRATION_RATE_LIMIT=None)
    route()


@pytest.fixture
def flow(oauth, user):
    return Flow(user)
