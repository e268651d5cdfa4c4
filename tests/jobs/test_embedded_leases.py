"""The embedded worker's promises that take a lease or two to show."""

import time

import pytest

from tests.jobs.wire import LEASE, Wire, project, until

pytestmark = pytest.mark.services


@pytest.fixture
def site(tmp_path):
    with project(tmp_path, JOB_THREADS=2, JOB_LEASE=LEASE) as site:
        yield site


def test_a_big_silent_writer_keeps_its_lease_and_fails_no_one(site, note, other_note):
    wire = Wire(web := site.serve("daphne"), site.token())
    waiting = wire.submit("write_late", note=other_note.path)
    other_note.wait_for("holding")
    task_id = wire.submit("hold", note=note.path, rows=15_000, quiet=True)
    note.wait_for("holding")
    other_note.release()  # It now has to wait for the lock, for longer than SQLite would.
    time.sleep(LEASE + 2.5)
    assert wire.get(task_id)["status"] == wire.get(waiting)["status"] == "working"
    until(lambda: "atomic=False" in web.log.read_text())
    note.release()
    assert wire.settled(task_id)["status"] == wire.settled(waiting)["status"] == "completed"
    assert (wire.written(note), wire.written(other_note)) == (15_000, 1)
    log = web.log.read_text()
    assert log.count("has held SQLite's write lock") == 1 and "'hold' has held" in log
    assert "Traceback" not in log and "failed" not in log


def test_killing_the_web_process_loses_no_job(site, note, other_note):
    wire = Wire(web := site.serve("uvicorn"), site.token())
    again = wire.submit("hold_again", note=other_note.path)
    running = wire.submit("hold", note=note.path)
    note.wait_for("holding")
    other_note.wait_for("holding")
    queued = wire.submit("count", to=2)
    web.kill()
    other_note.release()
    wire = Wire(site.serve("gunicorn"), site.token())
    assert wire.settled(queued)["status"] == wire.settled(again)["status"] == "completed"
    assert "worker stopped" in wire.settled(running)["error"]["message"]
    assert (note.events.count("start"), other_note.events.count("start")) == (1, 2)
    assert wire.call("count", to=3, pause=0.1)[0][-1]["progress"] == 3


def test_daphne_runs_what_was_queued_before_any_request(site, note, other_note):
    wire = Wire(web := site.serve("uvicorn"), site.token())
    for _ in range(2):
        wire.submit("hold", note=other_note.path)
    other_note.wait_for("holding", times=2)
    wire.submit("hold", note=note.path)
    web.kill()
    site.serve("daphne")
    note.wait_for("holding")
