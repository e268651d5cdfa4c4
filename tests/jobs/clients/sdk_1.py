"""Run by the official SDK 1.30, which speaks 2025-11-25 and its tasks."""

import asyncio
import sys

import httpx
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client

url, token, note = sys.argv[1:]
heard = []


async def hear(message):
    if isinstance(message, types.ServerNotification):
        heard.append(message.root)


async def accept(context, params):
    return types.ElicitResult(action="accept", content={})


async def use_tasks(tasks):
    arguments = {"to": 5, "pause": 0.1}
    task = (await tasks.call_tool_as_task("count", arguments, meta={"progressToken": "t"})).task
    result = await tasks.get_task_result(task.taskId, types.CallToolResult)
    assert result.structuredContent == {"result": 5}
    assert (await tasks.get_task(task.taskId)).status == "completed"
    assert task.taskId in [each.taskId for each in (await tasks.list_tasks()).tasks]
    while not any(getattr(each.params, "status", "") == "completed" for each in heard):
        await asyncio.sleep(0.02)
    progress = [each.params.progress for each in heard if each.method == "notifications/progress"]
    assert progress == sorted(set(progress)) and progress[-1] == 5, progress

    task = (await tasks.call_tool_as_task("confirm")).task
    result = await tasks.get_task_result(task.taskId, types.CallToolResult)
    assert result.content[0].text == "Yes."

    task = (await tasks.call_tool_as_task("hold", {"note": note})).task
    assert (await tasks.cancel_task(task.taskId)).status == "cancelled"


async def finish(session, result):
    while job_id := result.structuredContent.get("job_id"):
        result = await session.call_tool("get_job", {"job_id": job_id})
    return result


async def use_plain_calls(session):
    assert (await finish(session, await session.call_tool("confirm"))).content[0].text == "Yes."
    # The client holds the handle to the tool's output schema.
    handle = await session.call_tool("count", {"to": 6, "pause": 0.2})
    assert "job_id" in handle.structuredContent
    assert (await finish(session, handle)).structuredContent == {"result": 6}


async def main():
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30)
    async with (
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(read, write, message_handler=hear, elicitation_callback=accept) as session,
    ):
        assert (await session.initialize()).capabilities.tasks.cancel is not None
        await use_tasks(session.experimental)
        await use_plain_calls(session)


asyncio.run(main())
