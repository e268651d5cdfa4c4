"""Every limit, on one server whose memory is capped."""

import asyncio
import json
import resource
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.production.hosts import Ledger, status
from tests.production.wire import Wire, in_loop, message, stateless, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Caps and reads another process.")

MEGABYTE = 1024 * 1024
THREADS = 8
MCP = {
    "THREADS": THREADS,
    "MAX_QUEUE": 200,
    "MAX_STREAMS": 110,
    "MAX_SESSIONS_PER_USER": 5,
    "TRUSTED_PROXIES": ["127.0.0.1"],
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Ledger(tmp_path_factory.mktemp("limits"), settings={"MCP": MCP}) as project:
        project.unused_tokens = project.make_users(40)
        project.web = project.serve("uvicorn")
        resource.prlimit(project.web.process.pid, resource.RLIMIT_DATA, (512 * MEGABYTE,) * 2)
        yield project
        assert "MemoryError" not in project.web.log.read_text()
        assert status(project.web, "VmHWM") < 400 * 1024


@pytest.fixture
def connect(project):
    """Connect as the test's first user, or its second, and so on."""
    tokens = {}

    def connect(user=0, **options):
        tokens[user] = tokens.get(user) or project.unused_tokens.pop()
        return Wire(project.web.url, options.pop("token", tokens[user]), **options)

    return connect


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


def entered(gate):
    marks = Path(f"{gate}.entered")
    return len(marks.read_text()) if marks.exists() else 0


async def call_once(wire, name, **arguments):
    with wire:
        return await wire.call(name, **arguments)


async def is_served(wire):
    return (await asyncio.wait_for(call_once(wire, "echo", text="."), 20)).succeeded


@in_loop
async def test_a_large_body_is_refused_before_it_is_sent(connect):
    with connect() as wire:
        await wire.send(b"", {"Content-Length": 10_000 * MEGABYTE})
        reply = await wire.begin()
    assert reply.status == 413
    assert b"4194304 bytes" in reply.body


@in_loop
async def test_deep_json_is_refused(connect):
    for depth in (100, 1_000_000):
        with connect() as wire:
            reply = await wire.post(b"[" * depth + b"]" * depth)
        assert reply.status == 400
        assert b"deep" in reply.body


@in_loop
async def test_a_long_batch_is_refused(connect):
    with connect() as wire:
        await wire.initialize("2025-03-26")
        assert len((await wire.post([message("ping", {}) for _ in range(50)])).json) == 50
        reply = await wire.post([message("ping", {}) for _ in range(51)])
    assert reply.status == 413
    assert b"50" in reply.body


@in_loop
async def test_a_large_result_is_refused(connect):
    reply = await call_once(connect(), "large", size=5 * MEGABYTE)
    assert b"over the limit of 4194304" in reply.body


@in_loop
async def test_a_call_that_runs_too_long_is_ended(connect):
    assert b"Ask for less" in (await call_once(connect(), "endless")).body


@in_loop
async def test_one_users_calls_are_limited_and_anothers_are_not(connect):
    with connect() as wire:
        replies = [await wire.call("echo", text=".") for _ in range(602)]
    assert [reply.status for reply in replies] == [200] * 600 + [429] * 2
    assert 1 <= int(replies[-1].headers["retry-after"]) <= 60
    assert b"600/minute" in replies[-1].body
    assert await is_served(connect(1))


@in_loop
async def test_failed_sign_ins_are_limited_for_each_address_behind_the_proxy(connect):
    guesser, other = ({"X-Forwarded-For": f"192.0.2.{n}"} for n in (1, 2))
    with connect(token="mcp_wrong", headers=guesser) as wire:
        statuses = [(await wire.call("echo", text=".")).status for _ in range(61)]
    assert statuses == [401] * 60 + [429]
    assert (await call_once(connect(token="mcp_wrong", headers=other), "fail")).status == 401
    assert await is_served(connect(headers=guesser))


@in_loop
async def test_streams_are_limited_until_one_closes(connect):
    with ExitStack() as stack:
        wires = [stack.enter_context(connect()) for _ in range(101)]
        assert [(await wire.listen()).status for wire in wires] == [200] * 100 + [429]
        others = [stack.enter_context(connect(1)) for _ in range(11)]
        assert [(await wire.listen()).status for wire in others] == [200] * 10 + [503]
        wires[0].close()
        async with asyncio.timeout(20):
            while (await wires[-1].listen()).status != 200:
                await asyncio.sleep(0.1)


@in_loop
async def test_subscriptions_are_limited(connect):
    with connect() as wire:
        reply = await wire.listen(*(f"django://ledger/entry/{n}" for n in range(1001)))
    assert b"at most 1000" in reply.body


@in_loop
async def test_a_users_oldest_sessions_end(connect):
    with ExitStack() as stack:
        wires = [stack.enter_context(connect()) for _ in range(7)]
        for wire in wires:
            await wire.initialize()
        await asyncio.sleep(0.6)  # Sessions are cached for half a second.
        statuses = [(await wire.post(message("ping", {}))).status for wire in wires]
    assert statuses == [404] * 2 + [200] * 5


@pytest.mark.parametrize(
    ("tools", "users"),
    [(["slow"], 4), (["slow_later"], 4), (["slow", "also_slow", "slow_later"], 1)],
    ids=["slow tool", "slow async tool", "greedy user"],
)
@in_loop
async def test_slow_calls_leave_threads_for_others(connect, gate, tools, users):
    calls = asyncio.gather(
        *(call_once(connect(n % users), tools[n % len(tools)], gate=str(gate)) for n in range(40))
    )
    await until(lambda: entered(gate) >= THREADS // 2, "the calls have started")
    assert await is_served(connect("bystander"))
    assert entered(gate) == THREADS // 2
    gate.touch()
    assert all(reply.succeeded for reply in await calls)
    assert entered(gate) == 40


@in_loop
async def test_large_calls_cannot_pile_up_behind_a_slow_tool(connect, gate):
    body, headers = stateless(
        "tools/call",
        {"name": "slow", "arguments": {"gate": str(gate), "padding": "x" * 3 * MEGABYTE}},
    )
    body, at_once, replies = json.dumps(body).encode(), asyncio.Semaphore(10), []

    async def call():
        async with at_once:
            with connect() as wire:
                replies.append(await wire.post(body, headers))

    calls = asyncio.gather(*(call() for _ in range(150)))  # More than the server's memory holds.
    await until(lambda: len(replies) >= 143, "most are refused", timeout=50)
    assert {(reply.status, reply.headers["retry-after"]) for reply in replies} == {(429, "1")}
    assert await is_served(connect("bystander"))
    gate.touch()
    await calls
    assert all(reply.succeeded for reply in replies[143:])


@in_loop
async def test_with_every_thread_busy_a_full_queue_refuses_at_once(connect, gate):
    calls = []
    for tool, share in {"slow": 4, "also_slow": 2, "slow_too": 1, "slow_later": 1}.items():
        for _ in range(share):
            calls.append(asyncio.create_task(call_once(connect(tool), tool, gate=str(gate))))
        await until(lambda: entered(gate) == len(calls), "the calls have started")
    queued = [asyncio.create_task(call_once(connect(), "echo", text=".")) for _ in range(201)]
    refusal = await next(asyncio.as_completed(queued, timeout=20))
    assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
    gate.touch()
    assert sum(reply.succeeded for reply in await asyncio.gather(*calls, *queued)) > 100


@in_loop
async def test_a_reader_that_stalls_costs_little_and_delays_nobody(connect, project):
    params = {"name": "chatter", "arguments": {"megabytes": 600}, "_meta": {"progressToken": 1}}
    finished = "SELECT 1 FROM mcp_app_auditentry WHERE component = 'tool:chatter'"
    with connect() as wire:
        await wire.send(*stateless("tools/call", params))
        await wire.begin()
        assert await is_served(connect("bystander"))
        await until(lambda: project.sql(finished), "the call has ended")
        events = [event async for event in wire.events()]
    assert 0 < len(events) < 200
    assert not events[-1]["result"].get("isError")
