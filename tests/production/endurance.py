"""Memory, threads, files and database connections stay flat over a long run of mixed calls."""

import asyncio
from time import monotonic

from tests.production.deployment import deployment, run_script
from tests.production.hosts import count_files, cpu_seconds, status
from tests.production.wire import until

CLIENTS = 16
STAGES = 5
MOST_GROWTH_KB = 8 * 1024


def run(calls, server):
    # The limit is out of reach, but every call is counted against it, and audited.
    with deployment(RATE_LIMIT="60000/minute") as project:
        tokens = project.make_users(CLIENTS)
        web = project.run(server).wait_until_ready()
        return asyncio.run(measure(project, web, tokens, calls // STAGES // CLIENTS))


async def measure(project, web, tokens, each):
    async def work(user, stage):
        with project.connect_directly(web, tokens[user]) as wire:
            for number in range(stage * each, (stage + 1) * each):
                await make_call(wire, f"user-{user}", number)

    began, used, samples = monotonic(), cpu_seconds(web), []
    for stage in range(STAGES):
        await asyncio.gather(*(work(user, stage) for user in range(CLIENTS)))
        samples.append(
            (
                status(web, "VmRSS"),
                status(web, "Threads"),
                count_files(web),
                project.count_connections(),
            )
        )
    seconds, calls = monotonic() - began, each * STAGES * CLIENTS
    memory, threads, files, connections = zip(*samples, strict=True)
    figures = {
        "calls": calls,
        "seconds": seconds,
        "µs of the server's CPU for each": (cpu_seconds(web) - used) / calls * 1e6,
        "KB of memory after each fifth": memory,
        "threads": threads,
        "open files": files,
        "database connections": connections,
    }
    assert memory[-1] - memory[1] < MOST_GROWTH_KB, figures
    # Both pools grow as far as the clients need, and no further.
    assert max(threads) < CLIENTS + 20 and max(connections) < CLIENTS + 10, figures
    assert max(files) < 3 * CLIENTS + 40, figures
    audited = "SELECT count(*) FROM mcp_app_auditentry"
    await until(lambda: project.sql(audited) == [(calls,)], "every call is in the audit log")
    return figures


async def make_call(wire, user, number):
    text = f"{user}/{number}"
    match number % 20:
        case 0:
            assert (await wire.call("record", key=text)).value == text
        case 1:
            assert (await wire.call("query_records", model="ledger.entry", limit=5)).succeeded
        case 2:
            assert b"Failed." in (await wire.call("fail")).body
        case 3:
            assert (await wire.call("echo_later", text=text)).value == f"{user} {text}"
        case _:
            assert (await wire.call("echo", text=text)).value == f"{user} {text}"


if __name__ == "__main__":
    run_script(run, calls=200_000, server="uvicorn")
