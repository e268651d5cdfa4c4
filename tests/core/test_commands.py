import io
import json

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command

from mcp_app import Server
from mcp_app.core.registry import served
from mcp_app.testing import Client


@pytest.fixture
def server():
    server = Server("commands", path="/commands")
    server.tool(lambda a, b: a + b, name="add")
    yield server
    del served["commands"]


@pytest.fixture
def manage(server, user):
    def manage(*arguments):
        call_command("mcp", *arguments, "--server", server.name, stdout=(output := io.StringIO()))
        return output.getvalue()

    return manage


def test_token_prints_only_a_token_that_works(manage, server):
    (token,) = manage("token", "Clerk").splitlines()
    assert list(Client(token=token, server=server).tools()) == ["add"]
    assert (
        Client(token=manage("token", "clerk", "--read-only").strip(), server=server).tools() == {}
    )


def test_call_obeys_the_switches(manage):
    assert manage("call", "add", '{"a": 1, "b": 2}', "--user", "clerk") == "3\n"
    manage("disable", "ADD")
    assert manage("list").split() == ["tool", "off", "add"]
    with pytest.raises(CommandError, match="Unknown tool"):
        manage("call", "add", "--user", "clerk")
    manage("enable", "tool:add")
    assert manage("list").split() == ["tool", "on", "add"]


def test_what_belongs_to_a_model_that_is_off_is_listed_as_off(manage, server):
    server.model(Group, fields=["name"])
    manage("disable", "auth.group")
    states = {line.split()[1] for line in manage("list").splitlines() if "auth.group" in line}
    assert states == {"off"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["token", "clerc"], "Did you mean 'clerk'"),
        (["disable", "ad"], "Did you mean 'add'"),
        (["call", "add", "[1]", "--user", "clerk"], "JSON object"),
        (["call", "add", "--user", "clerk"], "required"),
    ],
)
def test_mistakes_name_their_cause(manage, arguments, words):
    with pytest.raises(CommandError, match=words):
        manage(*arguments)


@pytest.mark.parametrize(
    "public_url", ["https://example.com/shop/", "https://example.com/shop/mcp"]
)
def test_config_names_the_public_url(manage, configure, public_url):
    configure(PUBLIC_URL=public_url)
    entry = json.loads(manage("config", "cursor"))["mcpServers"]["commands"]
    assert entry["url"] == "https://example.com/shop/commands"
