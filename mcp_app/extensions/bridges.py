"""Built-in tools that lead to other components: for search mode, and for clients that know only
tools. Those that act point the call at the real component, which passes the gate itself.
"""

from collections.abc import Callable
from typing import Annotated, Any

from annotated_types import Interval

from mcp_app import auth
from mcp_app.core.components import Component, Resource, Tool
from mcp_app.core.context import Call, Context
from mcp_app.exceptions import Forbidden, ToolError, did_you_mean, quote
from mcp_app.extensions.search import search
from mcp_app.functions import FunctionTool
from mcp_app.runtime.request import MCPRequest


class Bridge(FunctionTool):
    """Its function sets ``component`` and ``arguments`` on the call, and returns nothing."""

    forwards = True

    def forward(self, call: Call) -> None:
        self.source(**self.signature.bind(call))


def builtin(
    function: Callable[..., Any], kind: type[FunctionTool] = FunctionTool, **more: Any
) -> Tool:
    options = {"read_only": True, "builtin": True, "pinned": True, **more}
    return kind(name=function.__name__, source=function, **options)


def find(request: MCPRequest, kind: str, name: str, finder: str) -> Component:
    component = request.gate.get(kind, name)
    if component is None:
        auth.offer_step_up(request.gate.server, request, kind, name)
        hint = did_you_mean(name, (c.name for c in request.gate.visible(kind)))
        raise Forbidden(f"Unknown {kind} {quote(name)}.{hint or f' Find one with {finder}.'}")
    return component


def summary(request: MCPRequest, component: Any, **members: Any) -> dict[str, Any]:
    return {"name": component.name, "description": request.gate.describe(component), **members}


def search_tools(ctx: Context, query: str, limit: Annotated[int, Interval(ge=1, le=25)] = 5) -> Any:
    """Find tools by saying what you want to do, in plain words. Run one with call_tool."""
    found = search(ctx.request.gate, query, limit)
    tools = [
        summary(ctx.request, t, inputSchema=t.input_schema, readOnly=t.read_only) for t in found
    ]
    return {"tools": tools} if tools else {"tools": [], "hint": "Try other or fewer words."}


def call_tool(ctx: Context, name: str, arguments: dict[str, Any] = {}) -> None:  # noqa: B006
    """Run a tool that search_tools found, with arguments that fit its inputSchema."""
    tool = find(ctx.request, "tool", name, "search_tools")
    if isinstance(tool.real, Bridge) and tool.real.source is call_tool:
        raise ToolError("Give the name of the tool to run, not call_tool's own.")
    ctx.call.component, ctx.call.arguments = tool, arguments


def list_resources(ctx: Context) -> Any:
    """List the resources that read_resource can read. Fill in any {variable} in a URI."""
    resources = [c for c in ctx.request.gate.visible("resource") if isinstance(c, Resource)]
    return {"resources": [summary(ctx.request, r, uri=r.uri) for r in resources]}


def read_resource(ctx: Context, uri: str) -> None:
    """Read a resource by its URI."""
    found = ctx.request.gate.find_resource(uri)
    if found is None:
        raise Forbidden(f"Unknown resource {quote(uri)}. Find one with list_resources.")
    ctx.call.component, ctx.call.arguments, ctx.call.uri = found[0], dict(found[1]), uri


def list_prompts(ctx: Context) -> Any:
    """List the prompts that get_prompt can fill in."""
    prompts: Any = ctx.request.gate.visible("prompt")
    return {"prompts": [summary(ctx.request, p, arguments=p.input_schema) for p in prompts]}


def get_prompt(ctx: Context, name: str, arguments: dict[str, Any] = {}) -> None:  # noqa: B006
    """Get a prompt's text, with its arguments filled in."""
    ctx.call.component = find(ctx.request, "prompt", name, "list_prompts")
    ctx.call.arguments = arguments


BRIDGES = {
    "search": [builtin(search_tools), builtin(call_tool, Bridge, read_only=False)],
    "resource": [builtin(list_resources), builtin(read_resource, Bridge)],
    "prompt": [builtin(list_prompts), builtin(get_prompt, Bridge)],
}
