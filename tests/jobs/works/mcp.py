"""Jobs that leave a trace: ``note`` names a file, and a write is a group of that name."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from celery import current_app, signals
from django.contrib.auth.models import Group, User
from django.db import connections

from mcp_app import Context, mcp
from mcp_app.core.switches import set_switches
from mcp_app.models import Job, Switch, Token
from tests.jobs.works import app

mcp.model(
    Group,
    fields=["id", "name"],
    operations=["update"],
    writable_fields=["name"],
    approval=["update"],
)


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
mcp.tool(name="hold_if_approved", approval=True, idempotent=True)(hold)


def write_late(note: str, ctx: Context) -> None:
    hold(note, ctx)
    Group.objects.create(name=note[-80:])


def write_unawares(note: str) -> None:
    trace(note, "holding")
    try:
        while not Path(f"{note}.go").exists():
            time.sleep(0.02)
        Group.objects.create(name=note[-80:])
    finally:
        trace(note, "end")


mcp.tool(task=True)(write_late)
mcp.tool(task=True)(write_unawares)
mcp.tool(task=True, name="commit_unawares", atomic=False)(write_unawares)


@mcp.tool
def enrol(name: str) -> str:
    return Token.objects.issue(User.objects.create_user(name))[1]


@mcp.tool(read_only=True, atomic=False)
def withdraw(what: str, name: str, tool: str, back: bool = False) -> None:
    """As a project's own code would, from another thread, and telling no job."""

    def change():
        if what == "token":
            Token.objects.filter(user__username=name).delete()
        elif what == "user":
            User.objects.filter(username=name).update(is_active=back)
        else:
            key = f"tool:{tool}" if what == "tool" else Switch.WRITES
            set_switches("default", [key], enabled=back)
        connections.close_all()

    with ThreadPoolExecutor() as thread:
        thread.submit(change).result()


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


workers = []


@signals.worker_init.connect
def note_worker(sender, **details):
    workers.append(sender)


@mcp.tool(task=True)
def surroundings() -> dict[str, str | int]:
    return {"app": current_app.main, "workers": len(workers)}


@mcp.tool(task=True)
async def nap(note: str, seconds: float) -> None:
    trace(note, "start")
    await asyncio.sleep(seconds)
    await asyncio.to_thread(trace, note, "awake")  # Python refuses this once it is shutting down.
    await Group.objects.acreate(name=f"{note[-80:]} {uuid4()}")


@mcp.tool(read_only=True)
def state_of(name: str) -> str:
    return Job.objects.get(username=name).state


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
