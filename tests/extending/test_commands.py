"""The commands beside mounts, and the switch and the limit that only they and the admin set."""

import io

import pytest
from django.core.management import CommandError, call_command

from mcp_app import Server
from mcp_app.core.registry import served
from mcp_app.core.switches import set_switches
from mcp_app.models import Token


@pytest.fixture
def server(db):
    yield Server("outer", path="/outer")
    del served["outer"]


def manage(*arguments):
    call_command("mcp", *arguments, "--server", "outer", stdout=(output := io.StringIO()))
    return output.getvalue()


def test_the_list_heeds_a_switch_at_a_mounted_components_home(server):
    inner = Server("inner")
    inner.tool(lambda: 1, name="closed")
    inner.tool(lambda: 1, name="opened", enabled=False)
    server.mount(inner, prefix="in")
    set_switches("inner", ["tool:closed"], enabled=False)
    set_switches("inner", ["tool:opened"], enabled=True)
    assert manage("list").split() == ["tool", "off", "in_closed", "tool", "on", "in_opened"]


def test_a_server_is_made_read_only_without_the_admin(server, mcp_client):
    server.tool(lambda: 1, name="write")
    server.tool(lambda: 1, name="read", read_only=True)
    manage("disable", "server:writes")
    assert list(mcp_client.tools()) == ["read"]
    assert "server    off writes" in manage("list")
    manage("enable", "server:writes")
    assert list(mcp_client.tools()) == ["write", "read"]


@pytest.mark.parametrize("days", ["0", "-1", "nan", "1e9"])
def test_a_token_that_could_never_work_is_not_made(server, user, days):
    with pytest.raises(CommandError, match="--days"):
        manage("token", "clerk", "--days", days)
    assert not Token.objects.exists()
