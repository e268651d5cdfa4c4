import logging
import threading
from pathlib import Path

import pytest
from django.db import DataError, OperationalError

from mcp_app import chores
from mcp_app.runtime import mode, scheduler, tenants


@pytest.fixture
def batch_of(monkeypatch):
    """A batch that holds its items as in a serving process, until a test writes them."""
    monkeypatch.setattr(scheduler, "batches", [])
    monkeypatch.setattr(scheduler, "housekeeping", [])
    mode.begin()

    def batch_of(write, items, **options):
        batch = scheduler.Batch(write, 60, **options)
        for item in items:
            batch.add(item)
        return batch

    return batch_of


class Table(list):
    is_down = False

    def write(self, items):
        if self.is_down:
            raise OperationalError
        if None in items:
            raise DataError
        self.extend(items)


def test_items_outlast_an_outage_that_is_logged_once(batch_of, caplog):
    table = Table()
    batch, table.is_down = batch_of(table.write, range(5)), True
    run = batch.flush, tenants.NONE
    for _ in range(3):
        scheduler.slow.perform(run)
    assert scheduler.failing() == [f"{__name__}.Table.write"]
    table.is_down = False
    scheduler.slow.perform(run)
    assert table == [0, 1, 2, 3, 4]
    assert [record.levelno for record in caplog.records] == [logging.ERROR, logging.WARNING]
    assert {record.name for record in caplog.records} == {"mcp_app.background"}


def test_an_item_that_cannot_be_written_does_not_hold_up_the_rest(batch_of):
    table = Table()
    batch_of(table.write, [1, 2, None, 3, 4, 5, None]).flush()
    assert table == [1, 2, 3, 4, 5]


def test_a_full_batch_drops_its_oldest_and_says_so(batch_of, caplog):
    table = Table()
    batch_of(table.write, range(12_003), limit=12_000).flush()
    assert table == list(range(3, 12_003))
    assert "dropped 3 items" in caplog.text


def test_stopping_writes_what_waits_and_ends_the_thread(batch_of):
    table = Table()
    batch_of(table.write, range(3))
    thread = scheduler.slow.thread
    assert table == []
    scheduler.stop()
    assert table == [0, 1, 2]
    assert not thread.is_alive()


def test_a_chore_that_failed_is_soon_tried_again(monkeypatch):
    tries = threading.Semaphore(0)

    def fail():
        tries.release()
        raise OperationalError

    monkeypatch.setattr(scheduler, "RETRY", 0.01)
    mode.begin()
    scheduler.schedule(fail)
    assert all(tries.acquire(timeout=10) for _ in range(3))


def test_a_process_that_does_not_serve_puts_nothing_off(monkeypatch):
    monkeypatch.setattr(scheduler, "batches", [])
    table = Table()
    scheduler.Batch(table.write, 60).add(1)
    scheduler.schedule(table.clear)
    assert (table, scheduler.slow.thread) == ([1], None)


def test_every_batch_is_listed_with_the_chores():
    listed = Path(chores.__file__).read_text()
    names = [scheduler.name_of(batch.write).removeprefix("mcp_app.") for batch in scheduler.batches]
    assert names
    assert [name for name in names if name not in listed] == []
