from django.conf import settings

from benchmarks.host import work
from benchmarks.host.models import Order
from benchmarks.host.sample import FIELDS
from mcp_app import Context, ModelResource, mcp

mcp.add_tool(work.add, permission=settings.BENCH_PERMISSION)
mcp.add_tool(work.add_async)


@mcp.tool
async def count(to: int, ctx: Context) -> dict[str, int]:
    """Count, reporting each step."""
    for step in range(1, to + 1):
        await ctx.progress(step, to)
    return {"sum": to}


@mcp.model(Order)
class OrderResource(ModelResource):
    fields = FIELDS

    def get_queryset(self, request):
        return work.current_orders(request)

    if settings.BENCH_PUBLIC_ROWS:  # As the peers' are.

        def has_view_permission(self, request):
            return True


# A caller with a token is listed the model's tools besides.
for name in work.filler_names(besides=3):
    mcp.add_tool(work.filler, name=name, permission=settings.BENCH_PERMISSION)
