"""Every extension point at once: ``mcp`` lists it all, and ``finder`` offers it by search."""

from django.contrib.auth.models import Group

from mcp_app import Context, Server, ToolError, mcp
from mcp_app.extensions import (
    fill,
    hide,
    make_prompt,
    make_resource,
    make_tool,
    rename,
    without_tags,
)

desk = Server("desk")
mcp.mount(desk, prefix="desk")
mcp.transform(rename(desk_sign="sign"), without_tags("beta"))
desk.transform(fill(clerk=lambda request: request.user.username), hide("debug"))

finder = Server("finder", path="/finder", search=True)
finder.mount(desk, prefix="desk")
finder.offer_as_tools()

desk.model(Group, fields=["id", "name"])
desk.tool(lambda: None, name="unfinished", tags={"beta"})


@desk.middleware
def stamp(get_response):
    def middleware(call):
        result = get_response(call)
        result.meta = {"com.example/kind": call.component.kind}
        return result

    return middleware


@desk.tool
async def sign(paper: str, clerk: str, ctx: Context, debug: bool = False) -> str:
    """Sign a paper."""
    if not await ctx.elicit(f"Sign the {paper}?"):
        raise ToolError("Not signed.")
    return f"{clerk} signed the {paper}, {debug=}"


@desk.tool(task=True)
def open_branch(city: str, clerk: str, ctx: Context) -> dict[str, str]:
    """Open a branch office."""
    Group.objects.create(name=city)
    ctx.progress(1, 1)
    for kind in ("tool", "resource", "prompt"):
        desk.list_changed(kind)
    return {"opened_by": clerk}


@desk.provider("tool")
def audits(request):
    for city in Group.objects.values_list("name", flat=True):

        def audit(year: int, clerk: str) -> str:
            return f"{clerk} audited {year}"

        yield make_tool(audit, name=f"audit_{city}", description=f"Audit {city}.", task=True)


@desk.provider("prompt")
def briefings(request):
    for city in Group.objects.values_list("name", flat=True):
        topics = {"topic": ["sales", "staff"]}
        yield make_prompt(lambda topic: f"On {topic}.", name=f"brief_{city}", completions=topics)


@desk.provider("resource")
def pages(request):
    yield make_resource("desk://me", lambda: request.user.username, name="me")
    yield make_resource("desk://floor/{n}", lambda n: f"Floor {n}", name="floor")


@desk.resource(
    "ui://desk/chart", mime_type="text/html;profile=mcp-app", meta={"ui": {"prefersBorder": True}}
)
def chart_page() -> str:
    return "<!doctype html><canvas></canvas>"


@desk.tool(read_only=True, meta={"ui": {"resourceUri": "ui://desk/chart"}})
def chart() -> dict[str, int]:
    """Draw the sales by month."""
    return {"January": 12}
