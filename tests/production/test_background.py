import logging
import threading

import pytest
from django.db import DataError, OperationalError

from mcp_app.runtime import scheduler


@pytest.fixture
def batch_of(monkeypatch):
    """A batch that holds its items as in a serving process, with no thread to write them."""
    monkeypatch.setattr(scheduler.writer, "chores", [])
    monkeypatch.setattr(scheduler, "batches", [])

    def batch_of(write, items, **options):
        batch = scheduler.Batch(write, 60, **options)
        with monkeypatch.context() as serving:
            serving.setattr(scheduler, "running", True)
            for item in items:
                batch.add(item)
        return batch

    return batch_of


class Table(list):
    is_down = False

    def write(self, items):
        if self.is_down:
            raise OperationalError("password=hunter2")
        if None in items:
            raise DataError
        self.extend(items)


def test_items_outlast_an_outage_that_is_logged_once(batch_of, caplog):
    table = Table()
    batch, table.is_down = batch_of(table.write, range(5)), True
    for _ in range(3):
        batch.chore.run()
    table.is_down = False
    batch.chore.run()
    assert table == [0, 1, 2, 3, 4]
    assert [record.levelno for record in caplog.records] == [logging.ERROR, logging.WARNING]
    assert {record.name for record in caplog.records} == {"mcp_app.background"}
    assert "hunter2" not in caplog.text


def test_an_item_that_cannot_be_written_does_not_hold_up_the_rest(batch_of):
    table = Table()
    batch_of(table.write, [1, 2, None, 3, 4, 5, None]).flush()
    assert table == [1, 2, 3, 4, 5]


def test_a_full_batch_drops_its_oldest_and_says_so(batch_of, caplog):
    table = Table()
    batch_of(table.write, range(12_003), limit=12_000).flush()
    assert table == list(range(3, 12_003))
    assert "dropped 3 items" in caplog.text


def test_a_rare_chore_that_failed_is_soon_tried_again(monkeypatch):
    tries = threading.Semaphore(0)

    def fail():
        tries.release()
        raise OperationalError

    monkeypatch.setattr(scheduler, "RETRY", 0.01)
    monkeypatch.setattr(scheduler, "batches", [])
    monkeypatch.setattr(scheduler.started, "receivers", [])
    monkeypatch.setattr(scheduler.reader, "chores", [])
    monkeypatch.setattr(scheduler.writer, "chores", [])
    scheduler.writer.every(3600, fail)
    scheduler.start()
    assert all(tries.acquire(timeout=10) for _ in range(3))
    scheduler.stop()
    assert not scheduler.writer.thread.is_alive()
