from unittest.mock import patch

import pytest

from mcp_app import Server
from mcp_app.core.registry import served
from tests import urls  # noqa: F401 - it must be built from the real servers.


@pytest.fixture
def server(db):
    """The only server that the admin sees."""
    with patch.dict(served, clear=True):
        yield Server("desk", path="/desk")


@pytest.fixture
def operator(django_user_model):
    return django_user_model.objects.create_user("operator", is_staff=True)


@pytest.fixture
def staff_client(client, operator, grant):
    """Sign in as a member of staff who has just these permissions of ours."""

    def sign_in(*codenames):
        operator.user_permissions.clear()
        grant(operator, *(f"mcp_app.{codename}" for codename in codenames))
        client.force_login(operator)
        return client

    return sign_in
