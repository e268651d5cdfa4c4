"""The official client against a running daphne."""

import asyncio
import json

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.live import Project

DECLARATIONS = """
from mcp_app import mcp
from tests.orm.trade.models import Product

writes = {"operations": ["create", "update", "delete"], "writable_fields": ["name", "price"]}
mcp.model(Product, fields=["id", "name", "price"], **writes)
"""
CHANGE = """
from tests.orm.trade.models import Product
Product.objects.get(name="Bell").delete()
"""


def test_a_client_writes_asks_reads_and_hears_of_another_processes_change(tmp_path):
    (tmp_path / "declared").mkdir()
    (tmp_path / "declared" / "__init__.py").touch()
    (tmp_path / "declared" / "mcp.py").write_text(DECLARATIONS)
    questions = []

    async def accept(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept", content={})

    async def converse(project, url):
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {project.token()}"}, timeout=60
        )
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, elicitation_callback=accept) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, {"model": "trade.product", **arguments})
                assert not result.is_error, result.content
                return result.structured_content

            for name, price in ("Anvil", 0.1), ("Bell", "0.20"):
                await call("create_record", values={"name": name, "price": price})
            totals = await call("aggregate_records", metrics={"worth": "sum(price)"})
            assert totals == {"rows": [{"worth": "0.30"}]}
            page = await call("query_records", limit=1)
            read = await client.read_resource("django://trade/product/1")
            assert page["rows"] == [json.loads(read.contents[0].text)]
            await call("delete_record", pk=1)
            async with client.listen(resource_subscriptions=["django://trade/product/2"]) as events:
                await asyncio.to_thread(project.shell, CHANGE)
                event = await asyncio.wait_for(anext(aiter(events)), 20)
            assert event.uri == "django://trade/product/2"

    with Project(tmp_path, apps=["tests.orm.trade", "declared"]) as project:
        asyncio.run(converse(project, project.serve("daphne").url))
    assert questions == ['Delete trade.product 1 "Anvil"?']
