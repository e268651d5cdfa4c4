"""The host's own Celery worker over Redis, with no channel layer."""

import signal
from contextlib import ExitStack

import pytest
import redis

from tests.jobs.promises import Promises
from tests.jobs.wire import LEASE, Wire, project, start_worker
from tests.services import MariaDB, Postgres, Redis

pytestmark = pytest.mark.services

EXAMINE = (
    "from mcp_app.checks.health import examine_jobs; print([found.ok for found in examine_jobs()])"
)


class TestOnAWorker(Promises):
    @pytest.fixture(scope="class", params=[None, Postgres, MariaDB])
    @classmethod
    def wire(cls, request, tmp_path_factory):
        with ExitStack() as stack:
            url = request.param and stack.enter_context(request.param()).url
            broker = stack.enter_context(Redis()).url
            folder = tmp_path_factory.mktemp("worker")
            site = stack.enter_context(project(folder, broker=broker, database_url=url))
            web, worker = site.serve("uvicorn"), start_worker(site)
            yield Wire(web, site.token())
            assert "failed" not in web.log.read_text() + worker.log.read_text()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crash")
    with Redis() as broker, project(folder, broker=broker.url, JOB_LEASE=LEASE) as site:
        site.broker, site.web = broker, site.serve("uvicorn")
        yield site


@pytest.fixture
def wire(site):
    yield Wire(site.web, site.token())
    for running in site.running:
        if running is not site.web:
            running.kill()


def test_killing_the_worker_fails_a_job_or_runs_it_again(site, wire, note, other_note):
    worker = start_worker(site)
    failing = wire.submit("hold", note=note.path)
    note.wait_for("holding")
    again = wire.submit("hold_again", note=other_note.path, rows=1)
    other_note.wait_for("holding")
    worker.kill()
    assert "worker stopped" in wire.settled(failing)["error"]["message"]
    other_note.release()
    start_worker(site)
    assert wire.settled(again)["status"] == "completed"
    assert (note.events.count("start"), other_note.events.count("start")) == (1, 2)
    assert wire.written(other_note) == 1


def test_a_frozen_worker_loses_the_job_and_stops_when_it_wakes(site, wire, note):
    worker = start_worker(site, "--pool=threads")
    task_id = wire.submit("hold", note=note.path, quiet=True)
    note.wait_for("holding")
    worker.process.send_signal(signal.SIGSTOP)
    assert wire.settled(task_id)["status"] == "failed"
    worker.process.send_signal(signal.SIGCONT)
    note.release()
    note.wait_for("end")
    assert "passed" not in note.events


def test_a_job_outlives_its_broker_and_its_web_process(site, wire):
    task_id = wire.submit("count", to=1)
    queue = redis.from_url(site.broker.url)
    assert b'"content-type": "application/json"' in queue.lindex("celery", 0)
    site.web.kill()
    site.broker.kill()
    site.web = site.serve("uvicorn", site.web.port)
    assert "cannot reach its Celery broker" in wire.call("count", to=1)[1]["content"][0]["text"]
    assert wire.call("get_job")[1]["structuredContent"]["jobs"][0]["job_id"] == task_id
    assert site.shell(EXAMINE).strip() == "[False]"
    site.broker.start()
    start_worker(site, "--pool=solo")
    assert wire.settled(task_id)["status"] == "completed"
    assert site.shell(EXAMINE).strip() == "[True, True]"


def test_a_broker_that_hangs_gives_an_answer_too(site, wire):
    wire.cancel(wire.submit("count", to=1))
    site.broker.process.send_signal(signal.SIGSTOP)
    try:
        assert wire.call("count", to=1)[1]["isError"]
    finally:
        site.broker.process.send_signal(signal.SIGCONT)
    wire.cancel(wire.submit("count", to=1))


def test_a_celery_task_keeps_to_its_queue(site, wire):
    task_id = wire.submit("report", pages=1)
    assert redis.from_url(site.broker.url).llen("reports") >= 1
    start_worker(site, "--queues=reports")
    assert wire.settled(task_id)["result"]["structuredContent"] == {"result": 1}
    progress, _ = wire.call("report", pages=3)
    assert (progress[-1]["progress"], progress[-1]["total"]) == (3, 3)


def test_a_prefork_worker_interrupts_a_job_that_ignores_its_limit(site, wire, note):
    start_worker(site, "--concurrency=1")
    wire.call("count", to=1)  # So that no import counts against the limit.
    task_id = wire.submit("hold_briefly", note=note.path, rows=1, quiet=True)
    note.wait_for("end")
    assert "time limit" in wire.settled(task_id)["error"]["message"]
    assert wire.written(note) == 0
