"""The specification's own JSON Schemas, closed so that a member of another revision fails too."""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema

REVISIONS = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
RESULTS = {
    "completion/complete": "CompleteResult",
    "initialize": "InitializeResult",
    "prompts/get": "GetPromptResult",
    "prompts/list": "ListPromptsResult",
    "resources/list": "ListResourcesResult",
    "resources/read": "ReadResourceResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "server/discover": "DiscoverResult",
    "subscriptions/listen": "SubscriptionsListenResult",
    "tools/call": "CallToolResult",
    "tools/list": "ListToolsResult",
}
# These hold a JSON Schema or free-form keys.
OPEN = ("inputSchema", "outputSchema", "requestedSchema", "_meta")


def close(node, name=""):
    if isinstance(node, list):
        return [close(item) for item in node]
    if not isinstance(node, dict) or name in OPEN or name.endswith(("Schema", "MetaObject")):
        return node
    closed = {key: close(value, key) for key, value in node.items()}
    if node.get("type") == "object" and node.get("properties"):
        closed.setdefault("additionalProperties", False)
    return closed


@cache
def validator(revision, name):
    path = Path(os.environ["MCP_TEST_DATA"], "mcp-schema", f"{revision}.json")
    schema = close(json.loads(path.read_text()))
    home = "$defs" if "$defs" in schema else "definitions"
    return jsonschema.validators.validator_for(schema)(schema | {"$ref": f"#/{home}/{name}"})


def validate(revision, method, message):
    """Check what a server sent during ``method``. Without the shared data, nothing is."""
    if not os.environ.get("MCP_TEST_DATA"):
        return
    is_old = revision < "2025-11-25"
    if "error" in message:
        # Old schemas have no form for an error whose request had no id that could be read.
        validator(revision, "JSONRPCMessage").validate({"id": 0} | message if is_old else message)
    elif "result" in message:
        validator(revision, "JSONRPCMessage").validate(message)
        result = message["result"]
        asks = result.get("resultType") == "input_required"
        name = "InputRequiredResult" if asks else RESULTS.get(method, "EmptyResult")
        validator(revision, name).validate(result)
    else:
        assert message["jsonrpc"] == "2.0"
        bare = {key: message[key] for key in message.keys() - {"jsonrpc", "id"}}
        name = "ServerRequest" if "id" in message else "ServerNotification"
        validator(revision, name).validate(bare if is_old else message)
