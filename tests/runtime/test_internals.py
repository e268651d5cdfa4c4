"""What we assume of the undocumented names in ``runtime/internals.py``."""

import asyncio
import pkgutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.contrib.auth.models import Group
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, connections, transaction
from django.db.backends.signals import connection_created

from mcp_app.runtime import internals

on_its_own = pytest.mark.django_db(transaction=True)


def test_every_name_is_there():
    for path in internals.PRIVATE:
        pkgutil.resolve_name(path)
    internals.verify()


def test_a_name_that_has_gone_is_reported(monkeypatch):
    monkeypatch.setitem(internals.PRIVATE, "django.db.transaction:Atomic", ["durable", "eternal"])
    with pytest.raises(ImproperlyConfigured, match=r"relies on eternal in django\.db"):
        internals.verify()


@on_its_own
def test_commit_hooks_follow_savepoints_and_can_be_taken():
    ran = []
    first, dropped, last = (lambda n=n: ran.append(n) for n in range(3))
    with transaction.atomic():
        transaction.on_commit(first)
        with suppress(KeyError), transaction.atomic():
            transaction.on_commit(dropped)
            assert internals.is_pending(connection, dropped)
            raise KeyError
        transaction.on_commit(last)
        assert internals.commit_hooks(connection) == [first, last]
        assert internals.take_commit_hooks(connection, 1) == [last]
    assert ran == [0]


@on_its_own
def test_blocks_can_be_counted_and_told_durable():
    with transaction.atomic(durable=True):
        assert internals.has_one_block(connection)
        with transaction.atomic():
            assert internals.is_durable(connection) and not internals.has_one_block(connection)
    with transaction.atomic():
        assert not internals.is_durable(connection)


@on_its_own
@pytest.mark.parametrize("commits", [True, False])
def test_a_block_can_outlast_the_one_around_it(commits):
    ours = transaction.atomic()
    with transaction.atomic():
        ours.__enter__()
        internals.make_outermost(connection)
        Group.objects.create(name="a")
    transaction.set_rollback(not commits)
    ours.__exit__(None, None, None)
    assert (Group.objects.exists(), connection.in_atomic_block) == (commits, False)


@pytest.fixture
def other(django_db_blocker, tmp_path):
    other = connections["other"].copy("spare")
    other.settings_dict["NAME"] = tmp_path / "db"
    with django_db_blocker.unblock():
        yield other
        other.close()


def test_a_lasting_block_is_not_taken_for_a_forgotten_one(other):
    connections[other.alias] = other
    try:
        with internals.LastingAtomic(other):
            other.close_if_unusable_or_obsolete()
            assert not other.closed_in_transaction
        with transaction.atomic(other.alias):
            other.close_if_unusable_or_obsolete()
            assert other.closed_in_transaction
    finally:
        del connections[other.alias]


def test_setting_up_lasts_until_the_connection_is_made(other):
    seen = []

    def receive(connection, **kwargs):
        seen.append(set_up := internals.SetUp(connection))
        seen.append(set_up.is_under_way)

    connection_created.connect(receive)
    other.ensure_connection()
    assert seen[1] and not seen[0].is_under_way


def test_a_thread_finds_its_way_back_to_a_loop():
    async def which():
        return asyncio.get_running_loop()

    def work(loop):
        internals.return_to(loop)
        return async_to_sync(which)()

    async def main():
        with ThreadPoolExecutor(1) as executor:
            loop = asyncio.get_running_loop()
            assert await loop.run_in_executor(executor, work, loop) is loop

    asyncio.run(main())


def test_a_task_can_choose_where_its_synchronous_work_runs():
    async def main():
        with ThreadPoolExecutor(1, "chosen") as executor:
            internals.send_sync_work_to(executor)
            assert internals.executor_of_sync_work() is executor
            return await sync_to_async(threading.current_thread)()

    assert asyncio.run(main()).name.startswith("chosen")


def test_a_coroutine_can_reach_the_thread_that_waits_for_it():
    async def which():
        return internals.executor_of_sync_work().submit(threading.current_thread).result()

    assert async_to_sync(which)() is threading.current_thread()


def test_what_is_read_of_a_queryset(django_user_model):
    rows = django_user_model.objects.all()
    assert [internals.pinned_database(qs) for qs in (rows, rows.using("other"))] == [None, "other"]
    assert [internals.gives_values(qs) for qs in (rows, rows.values())] == [False, True]
    flat = rows.values_list("pk", flat=True)
    assert internals.iterable_of(flat).__name__ == "FlatValuesListIterable"
