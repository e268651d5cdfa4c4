"""What must reach neither the audit log, nor a job's row, nor a client's form."""

import pydantic
import pytest
from django import forms

from mcp_app import Context, ProtocolError
from mcp_app.models import AuditEntry
from mcp_app.runtime.request import MCPRequest
from mcp_app.testing import Client


def logged():
    return str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize(
    "value",
    [
        {"userPin": "hunter2"},
        {"name": "password", "value": "hunter2"},
        [["Authorization", "hunter2"]],
        ["--password", "hunter2"],
        "postgres://shop:hunter2@db/shop",
        "https://example.com/hook?a=1&access_token=hunter2",
        "Bearer hunter2",
        "DB_PASSWORD = hunter2",
    ],
)
def test_a_secret_is_redacted_in_any_usual_shape(server, mcp_client, value):
    server.tool(lambda value, note: None, name="take")
    mcp_client.call("take", value=value, note="Ask for a new password")
    assert "hunter2" not in logged() and "Ask for a new password" in logged()


def test_an_unknown_uri_is_recorded_without_its_password(server, mcp_client):
    server.resource("a:b", name="b")(lambda: "")
    with pytest.raises(ProtocolError):
        mcp_client.read("db://shop:hunter2@host/orders")
    assert "hunter2" not in logged() and "host/orders" in logged()


def test_a_snapshot_holds_no_credentials():
    headers = {"x-jwt-assertion": "hunter2", "x-tenant": "ours"}
    request = MCPRequest(path="/", header_map=headers, query_string="api_key=hunter2&shop=a+b")
    restored = MCPRequest.restore(request.snapshot())
    assert (restored.header_map, restored.GET.dict()) == ({"x-tenant": "ours"}, {"shop": "a b"})


class SignIn(forms.Form):
    word = forms.CharField(widget=forms.PasswordInput)


@pytest.mark.parametrize("schema", [SignIn, pydantic.SecretStr])
def test_a_form_never_asks_for_a_password(server, user, schema):
    @server.tool
    def sign_in(ctx: Context):
        ctx.elicit("Sign in.", schema)

    client = Client(user, server=server, answers=[False])
    assert client.call("sign_in").is_error and not client.questions


def test_the_page_that_takes_a_secret_has_a_whole_url(server, user):
    @server.tool
    def sign_in(ctx: Context):
        ctx.elicit("Sign in.", url="/connect/")

    client = Client(user, server=server, answers=[True])
    client.call("sign_in")
    assert client.questions[0]["params"]["url"] == "http://localhost/connect/"
