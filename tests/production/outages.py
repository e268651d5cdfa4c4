"""Two web processes and two workers behind nginx, under mixed load, while each of them, then
Redis, then PostgreSQL is killed and started again.
"""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress
from time import monotonic

from tests.production.deployment import deployment, run_script
from tests.production.wire import BROKEN, LIST_CHANGED, TASKS, message, until

PROGRAMS = ("uvicorn", "daphne", "celery", "celery")
PATIENCE = 90
KINDS = ("echo", "write", "job", "question")


class Load:
    """Clients that go on whatever happens, and remember what was acknowledged."""

    def __init__(self, project, tokens):
        self.project, self.tokens = project, tokens
        self.done, self.failed = Counter(), Counter()
        self.acknowledged, self.jobs = set(), {}
        self.listeners = {}  # How many changes each open stream has heard.
        self.numbers = itertools.count()
        self.is_on = True

    async def keep(self, kind, user, pause):
        while self.is_on:
            with self.project.connect(self.tokens[user]) as wire, suppress(*BROKEN):
                async with asyncio.timeout(PATIENCE / 3):
                    while self.is_on and await self.try_once(kind, wire, user):
                        self.done[kind] += 1
                        await asyncio.sleep(pause)
            self.failed[kind] += self.is_on
            await asyncio.sleep(0.1)

    async def try_once(self, kind, wire, user):
        return await getattr(self, kind)(wire, user, f"{kind}-{next(self.numbers)}")

    async def echo(self, wire, user, key):
        reply = await wire.call("echo", text=key)
        assert reply.value in (None, f"user-{user} {key}"), "A reply went to the wrong caller."
        return reply.succeeded

    async def write(self, wire, user, key):
        return self.note(key, (await wire.call("record", key=key)).value)

    def note(self, key, value):
        assert value in (None, key), "A reply went to the wrong caller."
        if value:
            self.acknowledged.add(key)
        return bool(value)

    async def job(self, wire, user, key, seconds=0.1):
        # Only the first of these tools may be run again when its worker dies.
        name = "settle" if user < len(KINDS) else "settle_once"
        arguments = {"key": key, "seconds": seconds}
        reply = await wire.ask("tools/call", {"name": name, "arguments": arguments}, TASKS)
        if reply.succeeded:
            self.jobs[key] = name, user, reply.json["result"]["taskId"]
        return reply.succeeded

    async def question(self, wire, user, key):
        """In a session, with the question on one connection and its answer on another."""
        has_session = "Mcp-Session-Id" in wire.headers
        if not has_session and (await wire.initialize(elicitation={})).status != 200:
            return False
        await wire.send(message("tools/call", {"name": "confirm", "arguments": {"key": key}}))
        await wire.begin()
        if not wire.is_streaming:
            return False
        outcome = None
        async for event in wire.events():
            if "method" in event:
                assert event["params"]["message"] == key, "A question went to the wrong caller."
                if not await self.answer(wire, user, event):
                    return False
            else:
                outcome = event.get("result", {}).get("structuredContent", {}).get("result")
        return self.note(key, outcome)

    async def answer(self, wire, user, question):
        result = {"action": "accept", "content": {"key": question["params"]["message"]}}
        with self.project.connect(self.tokens[user]) as other:
            body = {"jsonrpc": "2.0", "id": question["id"], "result": result}
            return (await other.post(body, wire.headers)).status == 202

    async def listen(self, web):
        """Hold a stream on one web process, opening it again whenever it ends."""
        while True:
            with self.project.connect_directly(web, self.tokens[0]) as wire, suppress(*BROKEN):
                if (await wire.listen()).status == 200:
                    self.listeners[web.port] = 0
                    while await wire.next(None) == LIST_CHANGED:
                        self.listeners[web.port] += 1
            self.listeners.pop(web.port, None)
            await asyncio.sleep(0.1)

    async def occupy_workers(self):
        """Return once each worker is in the middle of a job, having written its row."""
        for user in (0, len(KINDS)) * 2:
            with self.project.connect(self.tokens[user]) as wire:
                assert await self.job(wire, user, f"job-{next(self.numbers)}", seconds=2)
        running = "SELECT count(*) FROM pg_locks WHERE relation = 'ledger_entry'::regclass"
        await until(lambda: self.project.sql(running)[0][0] > 2, "both workers are busy")

    async def is_served(self, kinds=KINDS):
        before = self.done.copy()
        await until(
            lambda: all(self.done[kind] > before[kind] + 2 for kind in kinds),
            "every kind of call succeeds",
            PATIENCE,
        )

    async def hears_a_switch(self, listeners):
        await until(lambda: len(self.listeners) == listeners, "the streams are open", PATIENCE)
        before = self.listeners.copy()
        await asyncio.to_thread(self.project.flip_switch)
        await until(
            lambda: all(self.listeners.get(port, 0) > heard for port, heard in before.items()),
            "the switch is heard",
        )


def run(layer, seconds):
    """``seconds`` is how long each outage lasts, at least."""
    with deployment(
        layer, JOB_LEASE=4, MAX_JOBS_PER_USER=1000, RATE_LIMIT="9000/minute"
    ) as project:
        project.manage("mcp", "disable", "spare")
        tokens = project.make_users(2 * len(KINDS))
        processes = [project.run(program) for program in PROGRAMS]
        for process in processes:
            process.wait_until_ready()
        return asyncio.run(endure(project, Load(project, tokens), processes, seconds))


async def endure(project, load, processes, seconds):
    figures = {}
    async with asyncio.TaskGroup() as group:
        listeners = [group.create_task(load.listen(web)) for web in processes[:2]]
        for user, kind in enumerate(KINDS * 2):
            group.create_task(load.keep(kind, user, 0.5 if kind == "job" else 0.05))
        await load.is_served()
        for place, program in enumerate(PROGRAMS):
            await replace_process(load, processes, place, program, seconds)
        ended = []
        supervisor = group.create_task(supervise_workers(project, processes, ended))
        for service in (project.redis, project.postgres):
            name = f"seconds to recover once {type(service).__name__} is back"
            figures[name] = await restart_service(load, service, seconds)
        load.is_on = False
        for task in (*listeners, supervisor):
            task.cancel()
    figures["workers that Celery ended"] = len(ended)
    failed_jobs = await check_jobs(load)
    rows = dict(project.sql("SELECT key, count(*) FROM ledger_entry GROUP BY key"))
    assert not (lost := load.acknowledged - rows.keys()), f"Lost: {lost}"
    assert not (doubled := {key for key in rows if rows[key] > 1}), f"Doubled: {doubled}"
    assert not failed_jobs & rows.keys(), "A job that failed left its writes."
    assert "FAILED" not in project.manage("mcp", "doctor")
    for process in processes:
        assert process.process.poll() is None, f"{process.log.name}:\n{process.log.read_text()}"
    return figures | {
        "succeeded": dict(load.done),
        "refused or cut off": dict(load.failed),
        "acknowledged writes and jobs, each done once": len(load.acknowledged),
        "done once, but not acknowledged": len(rows.keys() - load.acknowledged),
        "jobs that were reported as failed, and undone": len(failed_jobs),
    }


async def replace_process(load, processes, place, program, seconds):
    if program == "celery":
        await load.occupy_workers()
    processes[place].kill()
    await until(lambda: processes[place].port not in load.listeners, "its stream has ended")
    await load.hears_a_switch(listeners=2 if program == "celery" else 1)
    await asyncio.gather(load.is_served(), asyncio.sleep(seconds))
    processes[place] = await asyncio.to_thread(load.project.run(program).wait_until_ready)
    await load.is_served()


async def restart_service(load, service, seconds):
    if service is load.project.postgres:
        await load.occupy_workers()
    await asyncio.to_thread(service.kill)
    if service is load.project.redis:
        await load.hears_a_switch(listeners=2)
        await load.is_served(set(KINDS) - {"job"})
    await asyncio.sleep(seconds)
    await asyncio.to_thread(service.start)
    began = monotonic()
    await load.is_served()
    await load.hears_a_switch(listeners=2)
    return monotonic() - began


async def supervise_workers(project, processes, ended):
    """Celery's own code crashes a worker that holds prefetched messages when Redis goes away.

    The manual's supervisor restarts it. Any other exit fails the run.
    """
    while True:
        for place, process in enumerate(processes):
            cause = process.log.read_text().partition("Unrecoverable error")[2].partition("\n[")[0]
            if "/kombu/" in cause and "/mcp_app/" not in cause:
                ended.append(process)
                processes[place] = project.run("celery")
        await asyncio.sleep(0.2)


async def check_jobs(load):
    """Wait until every job has ended, and return those that say they failed."""
    deadline, failed = monotonic() + PATIENCE, set()
    for key, (name, user, task) in load.jobs.items():
        with load.project.connect(load.tokens[user]) as wire:
            while True:
                reply = await wire.ask("tasks/get", {"taskId": task}, TASKS)
                state = reply.json["result"] if reply.status == 200 else {"status": "working"}
                if state["status"] != "working":
                    break
                assert monotonic() < deadline, f"{key} never finished."
                await asyncio.sleep(0.2)
        value = state.get("result", {}).get("structuredContent", {}).get("result")
        if not load.note(key, value):
            assert name == "settle_once", state
            failed.add(key)
    return failed


if __name__ == "__main__":
    run_script(run, layer="pubsub", seconds=10.0)
