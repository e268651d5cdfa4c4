"""Components for the tests on real servers."""

import asyncio
import time

from django.contrib.auth.models import Group

from mcp_app import Context, ToolError, mcp


@mcp.tool(read_only=True)
def add(a: int, b: int) -> int:
    return a + b


@mcp.tool
async def nap(seconds: float, group: str = "", fail: bool = False) -> str:
    if group:
        await Group.objects.acreate(name=group)
    await asyncio.sleep(seconds)
    if fail:
        raise ToolError("Failed.")
    return "Rested."


@mcp.tool
def count(to: int, ctx: Context, pause: float = 0, group: str = "") -> int:
    for number in range(1, to + 1):
        ctx.progress(number, total=to)
        time.sleep(pause)
    if group:
        Group.objects.create(name=group)
    return to


@mcp.tool(timeout=0.2)
def stuck(seconds: float) -> None:
    time.sleep(seconds)
    Group.objects.create(name="stuck")


@mcp.tool
def groups() -> list[str]:
    return list(Group.objects.values_list("name", flat=True))


@mcp.tool
def confirm(ctx: Context) -> str:
    print("A stray line.")
    return ctx.elicit("Sure?").action


@mcp.resource("notes://{name}")
def note(name: str) -> str:
    return f"Note {name}."


@mcp.tool
def edit_note(name: str) -> None:
    mcp.resource_updated(f"notes://{name}")


@mcp.prompt
def greet(name: str) -> str:
    return f"Greet {name}."
