import sys
import threading
from functools import partial
from queue import SimpleQueue

import pytest
from django.db import connections
from django.db.backends.signals import connection_created
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.runtime import executor
from mcp_app.runtime.executor import Pool
from mcp_app.runtime.turns import Turn, Turns


@pytest.fixture
def blocked(configure):
    """A pool of one thread, which is busy until ``pool.gate`` is set."""
    configure(THREADS=1, MAX_QUEUE=3)
    pool, started = Pool("test", lambda: 1), threading.Event()
    pool.gate = threading.Event()
    pool.submit(lambda: (started.set(), pool.gate.wait(30)))
    assert started.wait(10)
    return pool


def drain(pool):
    done = threading.Event()
    pool.submit(done.set)
    pool.gate.set()
    assert done.wait(10)


def test_it_is_full_while_too_many_jobs_wait(blocked):
    for _ in range(3):
        assert not blocked.is_full
        blocked.submit(int)
    assert blocked.is_full
    drain(blocked)
    assert not blocked.is_full


def test_a_job_that_exits_does_not_cost_the_thread(blocked, caplog):
    blocked.submit(sys.exit)
    drain(blocked)
    assert "SystemExit" in caplog.text


def test_jobs_that_block_delay_no_other():
    pool, together = Pool("test", lambda: 8), threading.Barrier(9, timeout=10)
    for _ in range(8):
        pool.submit(int)
        pool.submit(together.wait)
    together.wait()
    assert not together.broken


def test_a_full_line_refuses_its_owner_and_not_a_newcomer(configure):
    configure(THREADS=2, MAX_QUEUE=10)
    turns = Turns()
    taken = [turns.take(Turn("greedy", "slow", print)) for _ in range(6)]
    assert taken == [True] + [False] * 5
    with pytest.raises(Refusal) as refused:
        turns.take(Turn("greedy", "other", print))
    assert refused.value.status == 429
    assert turns.take(Turn("newcomer", "other", print))


def test_waiting_users_take_it_in_turns(configure):
    configure(THREADS=2)
    turns, order = Turns(), []
    line = [Turn(user, "slow", None) for user in "aaaab"]
    for turn in line:
        turn.start = partial(order.append, turn)
        turns.take(turn)
    turns.end(line[0])
    for turn in order:
        turns.end(turn)
    assert [turn.user for turn in order] == list("abaa")


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from("xyz")) | st.integers(0, 99),
        min_size=40,
        max_size=150,
    )
)
def test_nobody_has_over_half_and_nobody_waits_without_need(steps):
    turns, open_turns = Turns(), []
    for step in [("a", "x")] * 15 + steps:
        if isinstance(step, tuple):
            open_turns.append(turn := Turn(*step, lambda: None))
            turns.take(turn)
        elif open_turns:
            turns.end(open_turns.pop(step % len(open_turns)))
        running = [turn for turn in open_turns if turn in turns.running]
        free = conf.THREADS - len(running)
        for turn in open_turns:
            held = max(
                sum(other.user == turn.user for other in running),
                sum(other.component == turn.component for other in running),
            )
            assert held <= conf.THREADS // 2
            assert turn in running or held >= free
    for turn in open_turns:
        turns.end(turn)
    assert not (turns.lines or turns.running or turns.places.held)


def test_a_users_queries_run_a_few_at_a_time_and_hold_up_nothing_else(monkeypatch):
    monkeypatch.setattr("mcp_app.runtime.turns.LINGERING", 0)
    turns, started = Turns(), []
    line = [Turn("a", n % 2, partial(started.append, n), is_query=True) for n in range(40)]
    assert sum(map(turns.take, line)) == conf.MAX_QUERIES_PER_USER
    assert turns.take(Turn("b", 0, print, is_query=True)) and turns.take(Turn("a", "own", print))
    turns.end(line[0])
    assert len(started) == 1


def test_a_query_behind_a_quick_one_keeps_its_thread(configure, monkeypatch):
    configure(MAX_QUERIES_PER_USER=1)
    monkeypatch.setattr("mcp_app.runtime.turns.LINGERING", 10)
    turns, started = Turns(), []
    first, second = (Turn("a", 0, partial(started.append, n), is_query=True) for n in range(2))
    turns.take(first)
    threading.Timer(0.01, turns.end, [first]).start()
    assert turns.take(second) and turns.running == {second} and not started


def test_an_idle_pool_closes_its_connections_and_starts_again(monkeypatch):
    monkeypatch.setattr(executor, "IDLE_SECONDS", 0.01)
    pool, closed = Pool("test", lambda: 2), SimpleQueue()

    def work():
        connection = connections["other"]
        connection.close = partial(closed.put, threading.current_thread())
        connection_created.send(None, connection=connection)

    for _ in range(2):
        pool.submit(work)
        assert not closed.get(timeout=10).is_alive()
