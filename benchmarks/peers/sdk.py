"""The official SDK: stateless, quiet, and answering in plain JSON unless it must stream."""

import django
from django.conf import settings
from mcp.server.mcpserver import Context, MCPServer

django.setup()

from benchmarks.host import work  # noqa: E402

server = MCPServer("peer", log_level="ERROR")

for tool in (work.add, work.add_async, work.get_order, work.list_orders):
    server.add_tool(tool)


@server.tool()
async def count(to: int, ctx: Context) -> dict[str, int]:
    """Count, reporting each step."""
    for step in range(1, to + 1):
        await ctx.report_progress(step, to)
    return {"sum": to}


for name in work.filler_names(besides=5):
    server.add_tool(work.filler, name=name, structured_output=False)

application = server.streamable_http_app(
    stateless_http=True, json_response=not settings.BENCH_STREAMS
)
