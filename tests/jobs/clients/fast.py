"""Run by FastMCP, which speaks the tasks extension."""

import asyncio
import sys

from fastmcp import Client
from fastmcp_tasks import call_tool_task

url, token, note = sys.argv[1:]


async def accept(message, response_type, params, context):
    return {}


async def main():
    async with Client(url, auth=token, elicitation_handler=accept) as client:
        assert (await client.call_tool("count", {"to": 3})).structured_content == {"result": 3}
        assert (await client.call_tool("confirm")).content[0].text == "Yes."
        task = await call_tool_task(client, "hold", {"note": note})
        while not (await task.status()).status_message.isdigit():
            await asyncio.sleep(0.02)
        await task.cancel()
        assert (await task.status()).status == "cancelled"


asyncio.run(main())
