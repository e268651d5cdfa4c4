"""Components for the tests on real servers."""

import asyncio
import os
import subprocess
import sys
import time
from importlib import import_module
from typing import Literal

from django.contrib.auth.models import Group
from django.db import transaction
from django.dispatch import receiver

from mcp_app import Audio, Context, File, Image, Link, ToolError, mcp
from mcp_app.signals import call_finished

if os.environ.get("DESK_IS_NOISY"):
    print("A stray line, on import.", flush=True)

if os.environ.get("DESK_IS_IMPATIENT"):
    import_module("mcp_app.transports.consumer").STALLED_READER_SECONDS = 0.3

ICONS = [{"src": "https://example.com/icon.png"}]
ended = []


@receiver(call_finished)
def note_ending(call, outcome, **kwargs):
    if group := call.arguments.get("group"):
        ended.append([group, outcome])


@mcp.tool
def endings() -> list[list[str]]:
    """How each call that was given a group ended in this process."""
    return ended


@mcp.tool
def groups() -> list[str]:
    return list(Group.objects.values_list("name", flat=True))


@mcp.tool(read_only=True, title="Add", icons=ICONS, meta={"example.com/cost": 0})
def add(a: int, b: int) -> int:
    return a + b


@mcp.tool
def media():
    return ["Text.", Image(b"png"), Audio(b"wav"), File("a,b", "a.csv"), Link("notes://a")]


@mcp.tool
async def nap(seconds: float, ctx: Context, group: str = "", fail: bool = False) -> str:
    if group:
        await Group.objects.acreate(name=group)
    await ctx.progress(0)
    await asyncio.sleep(seconds)
    if fail:
        raise ToolError("Failed.")
    return "Rested."


@mcp.tool
def count(to: int, ctx: Context, pause: float = 0, group: str = "") -> int:
    for number in range(1, to + 1):
        ctx.progress(number, total=to, message="Counting.")
        time.sleep(pause)
    if group:
        Group.objects.create(name=group)
    return to


@mcp.tool
def chatter(ctx: Context, times: int = 1, size: int = 1, pause: float = 0, group: str = "") -> None:
    for _ in range(times):
        for level in ("debug", "info", "error"):
            ctx.log("x" * size, level, logger="desk")
        time.sleep(pause)


@mcp.tool
async def step_out(ctx: Context) -> str:
    ctx.close_stream()
    await asyncio.sleep(0.2)
    return "Back."


@mcp.tool(timeout=0.2)
def stuck(seconds: float, group: str) -> None:
    time.sleep(seconds)
    Group.objects.create(name=group)


@mcp.tool(timeout=0.2)
async def oversleep() -> None:
    await asyncio.sleep(60)


@mcp.tool(timeout=0.5)
def slow_to_commit(group: str) -> str:
    Group.objects.create(name=group)
    transaction.on_commit(lambda: time.sleep(1.8))
    return "Saved."


@mcp.tool
def leave() -> None:
    sys.exit("A secret.")


@mcp.tool
async def leave_async() -> None:
    sys.exit("A secret.")


@mcp.tool
def pay(ctx: Context, group: str) -> str:
    Group.objects.create(name=group)
    return "Paid." if ctx.elicit("Pay 10?") and ctx.elicit("Sure?") else "Declined."


@mcp.tool
def tip(ctx: Context, group: str) -> str:
    ctx.elicit("Tip 1?")
    time.sleep(0.2)  # So that copies of a request are all under way at once.
    Group.objects.create(name=f"{group} {time.monotonic_ns()}")
    return "Tipped."


@mcp.tool
async def confirm(ctx: Context) -> str:
    return (await ctx.elicit("Sure?")).action


@mcp.tool
def noisy() -> str:
    print("A stray line, in a call.")
    subprocess.run(["sh", "-c", "echo A stray line, from a child.; cat"], check=True)
    return "Quiet."


@mcp.tool
def plug(name: str) -> None:
    mcp.add_tool(add, name=name)


@mcp.tool
def unplug(name: str) -> None:
    mcp.remove_tool(name)


@mcp.resource("notes://index", title="Index", icons=ICONS, meta={"example.com/cost": 0})
def index() -> bytes:
    return b"\0"


@mcp.resource("notes://{name}", title="Note", icons=ICONS)
def note(name: str) -> str:
    return f"Note {name}."


@mcp.tool
def edit_note(name: str) -> None:
    mcp.resource_updated(f"notes://{name}")


@mcp.prompt(title="Greet", icons=ICONS)
def greet(name: str, tone: Literal["warm", "wry", "cold"] = "warm"):
    return f"Greet {name}."


@mcp.prompt
def describe():
    return media()
