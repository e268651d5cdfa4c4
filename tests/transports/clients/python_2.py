"""The official Python client 2.x: ``python_2.py URL TOKEN MODE``, where URL may be "stdio"."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


def transport(url, token):
    if url == "stdio":
        args = ["-m", "django", "mcp", "stdio", "--user", "root"]
        return stdio_client(
            StdioServerParameters(command=sys.executable, args=args, env=os.environ)
        )
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30)
    return streamable_http_client(url, http_client=http)


async def accept(context, params):
    return types.ElicitResult(action="accept")


async def main(url, token, mode):
    async with Client(transport(url, token), mode=mode, elicitation_callback=accept) as client:
        seen = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "sum": (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text,
            "blocks": len((await client.call_tool("media")).content),
            "note": (await client.read_resource("notes://a")).contents[0].text,
            "prompt": (await client.get_prompt("greet", {"name": "a"})).messages[0].content.text,
            "answer": (await client.call_tool("confirm")).content[0].text,
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
