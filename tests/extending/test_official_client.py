"""Providers, transforms, mounts, search mode and MCP Apps on daphne, in both eras."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from tests.live import Project
from tests.production.wire import in_loop

pytestmark = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("agency"), apps=["tests.extending.agency"]) as site:
        site.web = site.serve("daphne")
        yield site
        assert "Traceback" not in site.web.log.read_text()


@asynccontextmanager
async def connect(site, path, mode, **options):
    async def agree(context, question):
        return mcp.types.ElicitResult(action="accept")

    async def on_response(response):
        if response.request.method == "GET":
            listening.set()

    headers, listening = {"Authorization": f"Bearer {site.token()}"}, asyncio.Event()
    hooks = {"response": [on_response]}
    async with httpx2.AsyncClient(headers=headers, timeout=30, event_hooks=hooks) as http:
        transport = streamable_http_client(site.web.base + path, http_client=http)
        async with mcp.Client(
            transport, mode=mode, elicitation_callback=agree, **options
        ) as client:
            if mode == "legacy":
                await asyncio.wait_for(listening.wait(), 20)
            yield client


async def tools_of(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@in_loop
async def test_a_mounted_server_is_transformed_and_wrapped(site, mode):
    async with connect(site, "/mcp", mode) as client:
        tools = await tools_of(client)
        assert not {"desk_sign", "desk_unfinished"} & tools.keys()
        assert list(tools["sign"].input_schema["properties"]) == ["paper"]
        signed = await client.call_tool("sign", {"paper": "lease"})
        assert signed.content[0].text == "root signed the lease, debug=False"
        assert signed.meta["com.example/kind"] == "tool"
        assert (await client.call_tool("sign", {"paper": "lease", "clerk": "other"})).is_error
        assert not (await client.call_tool("query_records", {"model": "auth.group"})).is_error


@in_loop
async def test_what_providers_give_follows_the_rows(site, mode):
    heard = asyncio.Event()

    async def hear(message):
        if isinstance(message, mcp.types.ToolListChangedNotification):
            heard.set()

    async with connect(site, "/mcp", mode, message_handler=hear) as client:
        assert f"desk_audit_{mode}" not in await tools_of(client)
        if mode == "auto":
            async with client.listen(tools_list_changed=True) as events:
                await client.call_tool("desk_open_branch", {"city": mode})
                await asyncio.wait_for(anext(aiter(events)), 20)
        else:
            await client.call_tool("desk_open_branch", {"city": mode})
            await asyncio.wait_for(heard.wait(), 20)
        assert f"desk_audit_{mode}" in await tools_of(client)
        audited = await client.call_tool(f"desk_audit_{mode}", {"year": 2026})
        assert audited.structured_content == {"result": "root audited 2026"}

        prompt = mcp.types.PromptReference(name=f"desk_brief_{mode}")
        assert prompt.name in [each.name for each in (await client.list_prompts()).prompts]
        offered = await client.complete(prompt, {"name": "topic", "value": "st"})
        assert offered.completion.values == ["staff"]
        filled = await client.get_prompt(prompt.name, {"topic": "staff"})
        assert filled.messages[0].content.text == "On staff."
        templates = (await client.list_resource_templates()).resource_templates
        assert "desk://floor/{n}" in [template.uri_template for template in templates]
        for uri, text in {"desk://me": "root", "desk://floor/3": "Floor 3"}.items():
            assert (await client.read_resource(uri)).contents[0].text == text


@in_loop
async def test_a_tool_leads_to_its_page(site, mode):
    async with connect(site, "/mcp", mode) as client:
        uri = (await tools_of(client))["desk_chart"].meta["ui"]["resourceUri"]
        (listed,) = [each for each in (await client.list_resources()).resources if each.uri == uri]
        (page,) = (await client.read_resource(uri)).contents
        assert page.text.startswith("<!doctype html>")
        assert page.mime_type == listed.mime_type == "text/html;profile=mcp-app"
        assert page.meta == listed.meta == {"ui": {"prefersBorder": True}}


@in_loop
async def test_search_leads_to_questions_jobs_resources_and_prompts(site, mode):
    city, progress = f"{mode}_found", []

    async def report(*numbers):
        progress.append(numbers)

    async with connect(site, "/finder", mode) as client:

        async def find_and_call(query, **arguments):
            found = await client.call_tool("search_tools", {"query": query})
            named = {"name": found.structured_content["tools"][0]["name"], "arguments": arguments}
            called = await client.call_tool("call_tool", named, progress_callback=report)
            return called.structured_content

        assert not [name for name in await tools_of(client) if name.startswith("desk_")]
        assert "root signed" in (await find_and_call("signing papers", paper="lease"))["result"]
        assert await find_and_call("new office", city=city) == {"opened_by": "root"}
        assert progress == [(1, 1, None)]
        assert await find_and_call(f"audit {city}", year=1) == {"result": "root audited 1"}
        floor = await client.call_tool("read_resource", {"uri": "desk://floor/3"})
        assert "Floor 3" in floor.model_dump_json()
        named = {"name": f"desk_brief_{city}", "arguments": {"topic": "sales"}}
        assert (await client.call_tool("get_prompt", named)).content[0].text == "On sales."
