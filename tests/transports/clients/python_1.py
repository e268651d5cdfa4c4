"""Any 1.x of the official Python client: ``python_1.py URL TOKEN``."""

import asyncio
import sys

from mcp import ClientSession, types
from tour import accept, tour


def transport(url, headers):
    if url.endswith("/sse"):
        from mcp.client.sse import sse_client

        return sse_client(url, headers=headers)
    from mcp.client.streamable_http import streamablehttp_client

    return streamablehttp_client(url, headers=headers)


async def main(url, token):
    options = {"elicitation_callback": accept} if hasattr(types, "ElicitResult") else {}
    async with (
        transport(url, {"Authorization": f"Bearer {token}"}) as (read, write, *_),
        ClientSession(read, write, **options) as client,
    ):
        await tour(client, (await client.initialize()).protocolVersion)


asyncio.run(main(*sys.argv[1:]))
