"""What idle streams cost one process, and how soon a switch or a revocation reaches them."""

import asyncio
import gc
import resource
from contextlib import ExitStack
from time import monotonic

from tests.production.deployment import deployment, run_script
from tests.production.hosts import cpu_seconds, status
from tests.production.wire import LIST_CHANGED

DEACTIVATED = 5
AT_ONCE = 50


def run(streams, users, server, idle):
    """``idle`` is how many seconds the streams are left alone."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with deployment() as project:
        project.manage("mcp", "disable", "spare")
        tokens = project.make_users(users)
        web = project.run(server).wait_until_ready()
        wires = [project.connect_directly(web, tokens[n % users]) for n in range(streams)]
        return asyncio.run(measure(project, web, wires, users, idle))


async def measure(project, web, wires, users, idle):
    with ExitStack() as stack:
        for wire in wires:
            stack.enter_context(wire)
        figures = await open_all(project, web, wires)
        used = cpu_seconds(web)
        await asyncio.sleep(idle)
        figures["share of a core while idle"] = (cpu_seconds(web) - used) / idle

        hearing = asyncio.gather(*(wire.next(None) for wire in wires))
        await asyncio.sleep(0.5)
        project.flip_switch()
        began, used = monotonic(), cpu_seconds(web)
        assert set(await asyncio.wait_for(hearing, 30)) == {LIST_CHANGED}
        figures["seconds for a switch to reach all"] = monotonic() - began
        figures["seconds of the server's CPU in that"] = cpu_seconds(web) - used

        # After the first, each comes just after the server has looked, which is the worst time.
        waits = []
        for number in range(DEACTIVATED):
            project.sql(f"UPDATE auth_user SET is_active = false WHERE username = 'user-{number}'")
            began = monotonic()
            assert {await wire.next() for wire in wires[number::users]} == {None}
            waits.append(monotonic() - began)
        figures["seconds to end a deactivated user's, at worst"] = max(waits)

    # All of them leaving at once must not turn calls away.
    with project.connect_directly(web, project.token()) as wire:
        for _ in range(20):
            assert (await wire.call("echo", text=".")).succeeded
    return figures


async def open_all(project, web, wires):
    async def listen(some):
        for wire in some:
            assert (await wire.listen()).status == 200

    async def open_some(some):
        await asyncio.gather(*(listen(some[n::AT_ONCE]) for n in range(AT_ONCE)))

    # The first few pay for imports, threads and connections that the rest share.
    first = len(wires) // 10
    await open_some(wires[:first])
    before, used = status(web, "VmRSS"), cpu_seconds(web)
    await open_some(wires[first:])
    opening = (cpu_seconds(web) - used) / (len(wires) - first) * 1000
    await asyncio.sleep(0.5)
    each = (status(web, "VmRSS") - before) / (len(wires) - first)
    threads, connections = status(web, "Threads"), project.count_connections()
    assert each < 50, f"Each stream takes {each:.0f} KB."
    assert threads < 50, f"{threads} threads."
    assert connections <= 40, f"{connections} connections."
    return {
        "ms of the server's CPU to open one": opening,
        "KB for each stream": each,
        "threads": threads,
        "database connections": connections,
    }


if __name__ == "__main__":
    gc.disable()  # The client's own pauses would count as the server's.
    figures = run_script(run, streams=10_000, users=10_000, server="uvicorn", idle=15)
    assert all(figure < 1 for name, figure in figures.items() if name.startswith("seconds"))
