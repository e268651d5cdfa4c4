"""The official client, against a server in another process."""

import asyncio

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client


class OfficialClient:
    def __init__(self, url, token):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"}

    def ask(self, method, *arguments):
        async def ask():
            async with (
                httpx2.AsyncClient(headers=self.headers, timeout=60) as http,
                mcp.Client(streamable_http_client(self.url, http_client=http)) as client,
            ):
                return await getattr(client, method)(*arguments)

        return asyncio.run(ask())

    def tools(self):
        return {tool.name: tool for tool in self.ask("list_tools").tools}

    def call(self, name, /, **arguments):
        return self.ask("call_tool", name, arguments)


def text(result):
    return "\n".join(block.text for block in result.content)
