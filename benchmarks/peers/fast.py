"""FastMCP: stateless, and answering in plain JSON unless it must stream."""

import django
from django.conf import settings
from fastmcp import Context, FastMCP

django.setup()

from benchmarks.host import work  # noqa: E402

server = FastMCP("peer", dereference_schemas=False)

server.tool(work.add, run_in_thread=False)
for tool in (work.add_async, work.get_order, work.list_orders):
    server.tool(tool)


@server.tool
async def count(to: int, ctx: Context) -> dict[str, int]:
    """Count, reporting each step."""
    for step in range(1, to + 1):
        await ctx.report_progress(step, to)
    return {"sum": to}


for name in work.filler_names(besides=5):
    server.tool(work.filler, name=name, output_schema=None)

application = server.http_app(stateless_http=True, json_response=not settings.BENCH_STREAMS)
