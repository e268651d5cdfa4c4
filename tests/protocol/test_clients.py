"""Schemas and arguments as real clients need and send them."""

import json
from typing import Any

import jsonschema
import pytest

from mcp_app.testing import Client
from mcp_app.transports.blocking import Driver


def test_what_a_client_adds_is_dropped_and_a_misspelling_is_not(server, mcp_client):
    @server.tool
    def find(session_id: str = "", action: str = ""):
        return f"{session_id}/{action}"

    server.tool(lambda: "pong", name="ping")
    added = {"toolCallId": "call_1", "chatInput": "Hello", "sessionId": "n8n", "action": "send"}
    assert mcp_client.call("ping", added).text == "pong"
    assert mcp_client.call("find", added, session_id="own").text == "own/send"
    assert "Did you mean 'session_id'?" in mcp_client.call("find", sessionId="own").text
    assert mcp_client.call("ping", action="send").is_error
    assert mcp_client.call("ping", toolCallId="call_1", where={}).is_error


def test_every_array_has_items_and_free_objects_stay_open(server, mcp_client):
    @server.tool
    def plot(pairs: list[tuple[int, str]], options: dict, rest: list, any: Any) -> tuple[int, int]:
        return pairs[0][0], len(options)

    tool = mcp_client.tools()["plot"]
    properties = tool["inputSchema"]["properties"]
    assert properties["pairs"]["items"]["items"] == {
        "anyOf": [{"type": "integer"}, {"type": "string"}]
    }
    assert properties["options"]["additionalProperties"] is True
    assert properties["rest"]["items"] == {}
    arguments = {"pairs": [[2, "a"]], "options": {"a": 1}, "rest": [None], "any": 1}
    jsonschema.validate(arguments, tool["inputSchema"])
    jsonschema.validate(mcp_client.call("plot", arguments).data, tool["outputSchema"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(arguments | {"pairs": [["a", 2]]}, tool["inputSchema"])


def test_a_raw_schema_is_served_untouched(server, mcp_client):
    raw = {"type": "object", "properties": {"rows": {"type": "array"}}}
    server.tool(lambda **arguments: None, name="load", input_schema=raw)
    assert mcp_client.tools()["load"]["inputSchema"] == raw


def test_a_batch_stops_running_once_its_reply_is_large(server, user, configure):
    configure(MAX_RESULT_BYTES=1000)
    ran = []
    server.tool(lambda: ran.append(1) or "x" * 300, name="large")
    client = Client(user, server=server, revision="2025-03-26")
    client.initialize()
    exchange = client.open({"id": 0}, {})
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "large"}}
    exchange.request._body = json.dumps([call | {"id": n} for n in range(10)]).encode()
    (piece,) = Driver(exchange).pieces()
    replies = json.loads(piece.body)
    assert [reply["id"] for reply in replies] == list(range(10))
    assert 0 < len(ran) == sum("result" in reply for reply in replies) < 5
    assert "was not run" in replies[-1]["error"]["message"]
