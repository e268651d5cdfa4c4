"""The official Python client 2.x: ``python_2.py URL TOKEN MODE``, where URL may be "stdio"."""

import asyncio
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from tour import accept, tour


def transport(url, token):
    if url == "stdio":
        args = ["-m", "django", "mcp", "stdio", "--user", "root"]
        return stdio_client(
            StdioServerParameters(command=sys.executable, args=args, env=os.environ)
        )
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30)
    return streamable_http_client(url, http_client=http)


async def main(url, token, mode):
    async with Client(transport(url, token), mode=mode, elicitation_callback=accept) as client:
        await tour(client, client.protocol_version)


asyncio.run(main(*sys.argv[1:]))
