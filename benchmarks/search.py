"""Search mode with 1,000 tools: the list's size, a search's time and its hits, beside FastMCP's."""

import asyncio
import json
import os
import statistics
import subprocess
import time

from benchmarks.search_sample import QUERIES, functions


def measure(listed, search):
    search("warm up")
    hits, seconds = 0, []
    for query, wanted in QUERIES.items():
        started = time.perf_counter()
        found = search(query)
        seconds.append(time.perf_counter() - started)
        hits += wanted in [tool["name"] for tool in found[:5]]
    size = len(json.dumps(listed, separators=(",", ":")))
    return [f"{size:,}", f"{statistics.median(seconds) * 1000:.1f}", f"{hits} of {len(QUERIES)}"]


def ours():
    import django
    from django.conf import settings

    settings.configure(
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "mcp_app"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        ALLOWED_HOSTS=["localhost"],
        MCP={"SEARCH": True, "ALLOW_ANONYMOUS": True, "AUDIT": False, "RATE_LIMIT": None},
    )
    django.setup()
    from django.core.management import call_command

    from mcp_app import mcp
    from mcp_app.testing import Client

    call_command("migrate", verbosity=0)
    for function in functions():
        mcp.tool(function)
    client = Client()
    listed = list(client.tools().values())
    return measure(listed, lambda query: client.call("search_tools", query=query).data["tools"])


def theirs():
    from fastmcp import Client, FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform

    server = FastMCP(tools=list(functions()), transforms=[BM25SearchTransform()])
    with asyncio.Runner() as runner:
        client = runner.run(Client(server).__aenter__())
        tools = runner.run(client.list_tools())

        def search(query):
            result = runner.run(client.call_tool("search_tools", {"query": query}))
            return result.structured_content["result"]

        row = measure([t.model_dump(by_alias=True, exclude_none=True) for t in tools], search)
        runner.run(client.__aexit__(None, None, None))
    print(json.dumps(row))


def main():
    from benchmarks.report import table
    from benchmarks.servers import peers_python

    command = [peers_python(), "-c", "from benchmarks.search import theirs; theirs()"]
    environment = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    peer = json.loads(subprocess.check_output(command, env=environment))
    header = ["1,000 tools, in-process client", "List, bytes", "Search, ms", "In the top five"]
    print(table(header, [["mcp_app", *ours()], ["FastMCP (BM25)", *peer]]))
