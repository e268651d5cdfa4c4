"""Any 1.x of the official Python client: ``python_1.py URL TOKEN``."""

import asyncio
import json
import sys

from mcp import ClientSession, types


def transport(url, headers):
    if url.endswith("/sse"):
        from mcp.client.sse import sse_client

        return sse_client(url, headers=headers)
    from mcp.client.streamable_http import streamablehttp_client

    return streamablehttp_client(url, headers=headers)


async def accept(context, params):
    return types.ElicitResult(action="accept")


async def main(url, token):
    options = {"elicitation_callback": accept} if hasattr(types, "ElicitResult") else {}
    async with (
        transport(url, {"Authorization": f"Bearer {token}"}) as (read, write, *_),
        ClientSession(read, write, **options) as client,
    ):
        seen = {
            "revision": (await client.initialize()).protocolVersion,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "sum": (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text,
            "blocks": len((await client.call_tool("media")).content),
            "note": (await client.read_resource("notes://a")).contents[0].text,
            "prompt": (await client.get_prompt("greet", {"name": "a"})).messages[0].content.text,
            "answer": (await client.call_tool("confirm")).content[0].text,
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
