"""Jobs that leave a trace: ``note`` names a file, and a write is a group of that name."""

import asyncio
import os
import time
from pathlib import Path

from celery import current_app
from celery.result import task_join_will_block
from django.contrib.auth.models import Group

from mcp_app import Context, mcp
from tests.jobs.works import app


def trace(note, event):
    with Path(note).open("a") as file:
        file.write(f"{event}\n")


@mcp.tool(task=True)
def count(to: int, ctx: Context, pause: float = 0) -> int:
    for step in range(1, to + 1):
        time.sleep(pause) if pause else None
        ctx.progress(step, to, f"at {time.time()}")
    return to


@mcp.tool(task=True)
async def count_async(to: int, ctx: Context) -> int:
    for step in range(1, to + 1):
        await asyncio.sleep(0.06)
        await ctx.progress(step, to)
    return await Group.objects.filter(name="none").acount() + to


@mcp.tool(task=True)
async def doze(note: str) -> None:
    trace(note, "start")
    try:
        await asyncio.sleep(60)
    finally:
        trace(note, "end")


def hold(note: str, ctx: Context, rows: int = 0, quiet: bool = False) -> str:
    """Write, then go on until the file ``note.go`` exists."""
    trace(note, "start")
    try:
        Group.objects.bulk_create([Group(name=f"{note[-80:]} {n:060}") for n in range(rows)])
        trace(note, "holding")
        step = 0
        while not Path(f"{note}.go").exists():
            time.sleep(0.02)
            if not quiet:
                ctx.progress(step := step + 1)
        ctx.progress(step + 1)
        trace(note, "passed")
    finally:
        trace(note, "end")
    return f"{ctx.user} on {os.getpid()}"


mcp.tool(task=True)(hold)
mcp.tool(task=True, name="hold_again", idempotent=True)(hold)
mcp.tool(task=True, name="hold_briefly", timeout=0.5)(hold)


@mcp.tool(task=True)
def write_late(note: str, ctx: Context) -> None:
    hold(note, ctx)
    Group.objects.create(name=note[-80:])


@mcp.tool(task=True)
def read_forever(note: str) -> None:
    trace(note, "start")
    try:
        while True:
            Group.objects.exists()
            time.sleep(0.02)
    finally:
        trace(note, "end")


@mcp.tool(task=True)
def confirm(ctx: Context) -> str:
    return "Yes." if ctx.elicit("Go on?") else "No."


@mcp.tool(task=True)
def surroundings() -> dict[str, str | bool]:
    return {"app": current_app.main, "join_blocks": task_join_will_block()}


@mcp.tool
def written(note: str) -> int:
    return Group.objects.filter(name__startswith=note[-80:]).count()


@mcp.celery_task
@app.task(bind=True, queue="reports")
def report(self, pages: int) -> int:
    """A task that the project had before."""
    for page in range(1, pages + 1):
        self.update_state(state="PROGRESS", meta={"current": page, "total": pages})
        time.sleep(0.1)
    return pages


@mcp.celery_task
@app.task(bind=True)
def try_later(self, note: str, seconds: float) -> None:
    trace(note, time.time())
    if not self.request.retries:
        raise self.retry(countdown=seconds)


@mcp.celery_task
@app.task(rate_limit="5/s")
def clock() -> float:
    return time.time()
