import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_app import Server
from mcp_app.checks.servers import check_server
from mcp_app.core.switches import set_switches


@pytest.fixture
def server():
    server = Server("test", search=True)
    server.tool(lambda: "pong", name="ping", pinned=True)
    server.tool(lambda order: order, name="cancelOrder", description="Call off an order.")
    server.tool(lambda sku: sku, name="stock_level", description="Count what is in the warehouse.")
    server.tool(lambda: 1, name="delete_invoice", permission="auth.view_group")
    return server


def found(client, query):
    return [tool["name"] for tool in client.call("search_tools", query=query).data["tools"]]


def test_the_list_stays_small_with_a_thousand_tools(server, mcp_client):
    for number in range(1000):
        server.tool(lambda: 1, name=f"tool_{number}")
    tools = mcp_client.tools()
    assert set(tools) == {"ping", "search_tools", "call_tool"}
    assert len(json.dumps(tools)) < 3000
    assert "readOnlyHint" not in tools["call_tool"].get("annotations", {})
    assert not [message for message in check_server(server) if message.id == "mcp_app.W003"]
    server.options["SEARCH"] = False
    assert [message for message in check_server(server) if message.id == "mcp_app.W003"]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("I'd like this ORDER cancelled", "cancelOrder"),
        ("what do the warehouses hold?", "stock_level"),
        ("sku", "stock_level"),
    ],
)
def test_plain_language_finds_a_tool(mcp_client, query, best):
    assert found(mcp_client, query)[0] == best


def test_a_found_tool_comes_with_its_schema_and_can_be_called(mcp_client):
    (tool,) = mcp_client.call("search_tools", query="stock").data["tools"]
    assert tool["inputSchema"]["required"] == ["sku"]
    assert mcp_client.call("call_tool", name=tool["name"], arguments='{"sku": "a"}').text == "a"
    assert "Did you mean 'stock_level'" in mcp_client.call("call_tool", name="stock_levl").text
    assert mcp_client.call("call_tool", name="call_tool").is_error


def test_search_sees_only_what_the_caller_may_use(server, mcp_client, user, grant):
    assert found(mcp_client, "remove an invoice") == []
    grant(user, "auth.view_group")
    assert found(mcp_client, "remove an invoice") == ["delete_invoice"]
    set_switches(server.name, ["tool:delete_invoice"], description="Shred a bill.")
    assert found(mcp_client, "shredding") == ["delete_invoice"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(query=st.text() | st.sampled_from(['"', "a OR", "NEAR(", "name:*", "^-"]))
def test_a_query_is_only_ever_words(mcp_client, query):
    assert not mcp_client.call("search_tools", query=query).is_error
