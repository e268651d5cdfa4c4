"""The official client, 1.x or 2.x, driven from outside so that it can run in any environment.

Each line on standard input is ``[method, *arguments]``, and is answered with a line of JSON.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version

import mcp
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connect_1(url, headers, changed):
    import httpx

    listening = asyncio.Event()

    async def on_response(response):
        if response.request.method == "GET" and response.is_success:
            listening.set()

    async def on_message(message):
        if isinstance(getattr(message, "root", None), mcp.types.ToolListChangedNotification):
            changed.set()

    async with (
        httpx.AsyncClient(
            headers=headers, timeout=60, event_hooks={"response": [on_response]}
        ) as c,
        streamable_http_client(url, http_client=c) as (read, write, _),
        mcp.ClientSession(read, write, message_handler=on_message) as session,
    ):
        hello = await session.initialize()
        await asyncio.wait_for(listening.wait(), 20)
        yield session, hello.protocolVersion


@asynccontextmanager
async def connect_2(url, headers, changed):
    import httpx2

    async def relay(events):
        async for _ in events:
            changed.set()

    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
        client.listen(tools_list_changed=True) as events,
    ):
        task = asyncio.create_task(relay(events))
        yield client, client.protocol_version
        task.cancel()


async def perform(client, changed, method, *arguments):
    if method == "wait_for_list_changed":
        await asyncio.wait_for(changed.wait(), 10)
        changed.clear()
        return {}
    progress = []

    async def on_progress(*report):
        progress.append(report)

    options = {"progress_callback": on_progress} if method == "call_tool" else {}
    result = await getattr(client, method)(*arguments, **options)
    return {**result.model_dump(mode="json", by_alias=True), "progress": progress}


async def main(url, token):
    connect = connect_1 if version("mcp").startswith("1.") else connect_2
    changed = asyncio.Event()
    async with connect(url, {"Authorization": f"Bearer {token}"}, changed) as (client, revision):
        print(json.dumps({"revision": revision}), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                answer = await perform(client, changed, *json.loads(line))
            except Exception as error:
                answer = {"raised": repr(error)}
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
