import os
from pathlib import Path

import pytest
from django.contrib.auth.models import Permission
from hypothesis import settings as hypothesis_settings

from mcp_app import Server
from mcp_app.runtime import mode, scheduler
from mcp_app.testing import Client

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

pytest_plugins = ["tests.serving"]


@pytest.fixture(autouse=True)
def no_threads_left():
    yield
    scheduler.stop()
    mode.override.set(None)  # Django's test client leaves it set.


@pytest.fixture
def server():
    return Server("test")


@pytest.fixture
def user(django_user_model):
    return django_user_model.objects.create_user("clerk")


@pytest.fixture
def mcp_client(server, user):
    return Client(user, server=server)


@pytest.fixture
def grant(db):
    def grant(user, *names):
        for app_label, codename in (name.split(".") for name in names):
            found = Permission.objects.get(content_type__app_label=app_label, codename=codename)
            user.user_permissions.add(found)

    return grant


@pytest.fixture
def configure(settings):
    """Change keys of the MCP setting for one test."""

    def configure(**keys):
        settings.MCP = settings.MCP | keys

    return configure


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("MCP_TEST_DATA"):
        pytest.skip("MCP_TEST_DATA is not set.")
    return Path(os.environ["MCP_TEST_DATA"])
