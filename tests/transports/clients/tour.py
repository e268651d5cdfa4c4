"""What is asked of every version of the official Python client."""

import json

from mcp import types


async def accept(context, params):
    return types.ElicitResult(action="accept")


async def tour(client, revision):
    seen = {
        "revision": revision,
        "tools": [tool.name for tool in (await client.list_tools()).tools],
        "sum": (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text,
        "blocks": len((await client.call_tool("media")).content),
        "note": (await client.read_resource("notes://a")).contents[0].text,
        "prompt": (await client.get_prompt("greet", {"name": "a"})).messages[0].content.text,
        "answer": (await client.call_tool("confirm")).content[0].text,
    }
    print(json.dumps(seen))
