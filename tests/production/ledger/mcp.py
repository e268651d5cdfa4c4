"""Components for the tests of deployments."""

import asyncio
import time
from pathlib import Path

from asgiref.sync import sync_to_async
from django import forms

from mcp_app import Context, ToolError, mcp
from tests.production.ledger.models import Entry

mcp.model(Entry, fields=["id"])


@mcp.tool(read_only=True)
def echo(text: str, ctx: Context) -> str:
    return f"{ctx.user} {text}"


@mcp.tool(read_only=True)
async def echo_later(text: str, ctx: Context) -> str:
    await asyncio.sleep(0)
    return f"{ctx.user} {text}"


@mcp.tool(read_only=True)
def fail() -> None:
    raise ToolError("Failed.")


@mcp.tool
def record(key: str) -> str:
    return Entry.objects.create(key=key).key


class KeyForm(forms.Form):
    key = forms.CharField()


@mcp.tool
def confirm(key: str, ctx: Context) -> str:
    return Entry.objects.create(**ctx.elicit(key, KeyForm).data).key


@mcp.tool(task=True, idempotent=True)
@mcp.tool(task=True, name="settle_once")
def settle(key: str, seconds: float = 0) -> str:
    Entry.objects.create(key=key)
    time.sleep(seconds)
    return key


@mcp.tool(read_only=True, permission="ledger.view_entry")
def balance() -> int:
    return Entry.objects.count()


@mcp.tool(read_only=True)
def spare() -> None:
    """Is switched on and off."""


def hold(gate: str) -> None:
    """Keep the thread until a file exists, leaving a mark for each call that got one."""
    with open(f"{gate}.entered", "a") as marks:
        marks.write(".")
    deadline = time.monotonic() + 60
    while not Path(gate).exists() and time.monotonic() < deadline:
        time.sleep(0.05)


@mcp.tool(read_only=True)
@mcp.tool(read_only=True, name="also_slow")
@mcp.tool(read_only=True, name="slow_too")
def slow(gate: str, padding: str = "") -> None:
    hold(gate)


@mcp.tool(read_only=True)
async def slow_later(gate: str) -> None:
    await sync_to_async(hold)(gate)


@mcp.tool(read_only=True, timeout=0.2)
async def endless() -> None:
    await asyncio.sleep(60)


@mcp.tool(read_only=True)
def large(size: int) -> str:
    return "x" * size


@mcp.tool(read_only=True)
def chatter(megabytes: int, ctx: Context) -> None:
    for step in range(megabytes * 10):
        ctx.progress(step + 1, message="x" * 100_000)
