import asyncio
import os
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.environments import environment
from tests.jobs.wire import project

pytestmark = pytest.mark.services

CLIENTS = Path(__file__).parent / "clients"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with project(tmp_path_factory.mktemp("clients"), JOB_WAIT=1) as site:
        site.web = site.serve("daphne")
        yield site


@pytest.mark.parametrize(
    ("script", "name", "requirement"),
    [("sdk_1.py", "mcp-1.30", "mcp==1.30.*"), ("fast.py", "fastmcp", "fastmcp[tasks]>=4,<5")],
)
def test_a_client_with_tasks(site, note, script, name, requirement):
    command = [environment(name, requirement), CLIENTS / script, site.web.url, site.token()]
    variables = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    done = subprocess.run([*command, note.path], env=variables, capture_output=True, timeout=90)
    assert done.returncode == 0, done.stderr.decode()


def test_the_official_client_gets_progress_then_a_handle_then_the_result(site):
    progress = []

    async def hear(done, total, message):
        progress.append(done)

    async def accept(context, params):
        return types.ElicitResult(action="accept", content={})

    async def converse():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {site.token()}"}, timeout=30)
        transport = streamable_http_client(site.web.url, http_client=http)
        async with Client(transport, elicitation_callback=accept) as client:
            result = await client.call_tool("confirm")
            while handle := result.structured_content.get("job_id"):
                result = await client.call_tool("get_job", {"job_id": handle})
            assert result.content[0].text == "Yes."
            result = await client.call_tool("count", {"to": 12, "pause": 0.1})
            assert "job_id" in result.structured_content
            while handle := result.structured_content.get("job_id"):
                arguments = {"job_id": handle}
                result = await client.call_tool("get_job", arguments, progress_callback=hear)
            assert result.structured_content == {"result": 12}

    asyncio.run(converse())
    assert progress[-1] == 12
