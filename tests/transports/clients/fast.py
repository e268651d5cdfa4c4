"""FastMCP's client: ``fast.py URL TOKEN``."""

import asyncio
import json
import sys

from fastmcp import Client


async def accept(message, response_type, params, context):
    return {}


async def main(url, token):
    async with Client(url, auth=token, elicitation_handler=accept) as client:
        seen = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in await client.list_tools()],
            "sum": (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text,
            "blocks": len((await client.call_tool("media")).content),
            "note": (await client.read_resource("notes://a"))[0].text,
            "prompt": (await client.get_prompt("greet", {"name": "a"})).messages[0].content.text,
            "answer": (await client.call_tool("confirm")).content[0].text,
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
