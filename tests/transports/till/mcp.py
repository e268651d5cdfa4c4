"""Components for a server that has no receivers of our signals, and persistent connections."""

import asyncio
import time

from django.contrib.auth.models import Group
from django.db import connection

from mcp_app import Context, mcp
from mcp_app.models import Token


@mcp.tool(read_only=True)
def seconds_to_live() -> float:
    """How long the connection that serves this call may still be used."""
    Group.objects.exists()
    return connection.close_at - time.monotonic()


@mcp.tool
async def resign(ctx: Context) -> str:
    await Token.objects.filter(user=ctx.user).adelete()
    await asyncio.sleep(0.01)
    return "Resigned."


@mcp.tool
async def greet(name: str) -> str:
    return f"Hello, {name}."
