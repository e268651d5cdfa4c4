"""No broker, and SQLite as startproject leaves it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import environ
import pytest

from tests.jobs.promises import Promises
from tests.jobs.wire import Note, Wire, project, until
from tests.services import Postgres


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with project(tmp_path_factory.mktemp("embedded"), JOB_THREADS=2) as site:
        site.web = site.serve("daphne")
        yield site
        assert "Traceback" not in site.web.log.read_text()
        assert "failed" not in site.web.log.read_text()


@pytest.fixture
def wire(site):
    return Wire(site.web, site.token())


class TestEmbedded(Promises):
    paced = 10  # More than a worker waits for, so some go back to the queue.


@pytest.mark.parametrize("tool", ["read_forever", "doze"])
def test_cancel_stops_a_job_that_has_no_ctx(wire, note, tool):
    task_id = wire.submit(tool, note=note.path)
    note.wait_for("start")
    wire.cancel(task_id)
    note.wait_for("end")


def test_leaving_a_plain_call_cancels_its_job(wire, note):
    with wire.stream("tools/call", {}, name="hold", arguments={"note": note.path}) as messages:
        next(messages)
    note.wait_for("end")


def test_a_listen_stream_tells_its_owner_only(site, wire, note):
    task_id = wire.submit("hold", note=note.path)
    wanted = {"taskIds": [task_id, "0" * 32]}
    stranger = Wire(site.web, site.token("clerk"))
    with stranger.stream("subscriptions/listen", notifications=wanted) as messages:
        assert next(messages)["params"]["notifications"] == {}
    assert wire.send("subscriptions/listen", {}, notifications=wanted)[0]["error"]["code"] == -32021
    with wire.stream("subscriptions/listen", notifications=wanted) as messages:
        assert next(messages)["params"]["notifications"] == {"taskIds": [task_id]}
        next(m for m in messages if m["params"]["statusMessage"].isdigit())
        note.release()
        last = next(m for m in messages if m["params"]["status"] != "working")
    assert last["method"] == "notifications/tasks"
    assert last["params"]["result"] == wire.get(task_id)["result"]


def test_racing_requests_cannot_pass_the_cap(site):
    wire = Wire(site.web, site.token("clerk"))
    with ThreadPoolExecutor(10) as threads:
        calls = threads.map(lambda _: wire.send("tools/call", name="confirm"), range(30))
        assert sum("taskId" in replies[-1]["result"] for replies in calls) == 20


def test_the_worker_leaves_the_hosts_celery_alone(wire):
    found = wire.call("surroundings")[1]["structuredContent"]
    assert found == {"app": "works", "workers": 0}


def test_a_celery_task_needs_no_broker(wire):
    assert wire.call("report", pages=2)[0][-1]["progress"] == 2


def test_a_process_that_starts_does_not_run_a_delayed_retry(site, wire, note):
    task_id = wire.submit("try_later", note=note.path, seconds=600)
    until(lambda: note.events and wire.get(task_id)["statusMessage"] != "Running.")
    second = Wire(web := site.serve("uvicorn"), site.token())
    second.call("count", to=2, pause=0.1)  # Its queue has got past what it found at its start.
    web.stop()
    assert (len(note.events), wire.get(task_id)["status"]) == (1, "working")
    wire.cancel(task_id)


def test_a_retry_runs_once_its_delay_is_over(wire, note):
    assert not wire.call("try_later", note=note.path, seconds=0.3)[1]["isError"]
    first, second = map(float, note.events)
    assert second >= first + 0.3


def test_declaring_and_checking_a_job_imports_no_celery(site):
    code = """
import sys, django
django.setup()
from django.core.management import call_command
from mcp_app import mcp
mcp.tool(name="slow", task=True)(lambda: None)
call_command("check")
assert "get_job" in mcp.index.by_kind["tool"] and "celery" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], env=site.env | {"LIVE_APPS": "[]"}, check=True)


@pytest.mark.parametrize("ends_session", [False, True])
def test_another_process_cancels_a_call_whose_job_holds_the_lock(site, wire, note, ends_session):
    other = site.serve("daphne")
    opening = {"protocolVersion": "2025-06-18", "capabilities": {}}
    opening["clientInfo"] = {"name": "test", "version": "1"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening}
    session = {"Mcp-Session-Id": wire.http.post(wire.url, json=message).headers["Mcp-Session-Id"]}

    def cancel(request_id):
        notice = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
        notice["params"] = {"requestId": request_id}
        if ends_session and request_id == 2:
            assert wire.http.delete(other.url, headers=session).status_code == 200
        else:
            assert wire.http.post(other.url, json=notice, headers=session).status_code == 202
        return wire.call("get_job")[1]["structuredContent"]["jobs"][0]["job_status"]

    call = {"name": "hold", "arguments": {"note": note.path, "rows": 1}}
    message |= {"id": 2, "method": "tools/call", "params": call}
    with ThreadPoolExecutor() as pool:
        pool.submit(wire.http.post, wire.url, json=message, headers=session)
        note.wait_for("holding")
        states = [cancel(3), cancel(2)]
        note.release()
    note.wait_for("end")
    assert (states, wire.written(note)) == (["running", "cancelled"], 0)


@pytest.mark.services
def test_jobs_that_fill_the_connection_pool_can_still_commit(tmp_path):
    with Postgres() as postgres:
        pool = {"pool": {"min_size": 2, "timeout": 3}}
        database = environ.Env.db_url_config(postgres.url) | {"OPTIONS": pool}
        with project(tmp_path, settings={"DATABASES": {"default": database}}) as site:
            note, wire = Note(tmp_path / "note"), Wire(site.serve("uvicorn"), site.token())
            tasks = [wire.submit("nap", note=note.path, seconds=0.5) for _ in range(2)]
            assert not any(wire.settled(task)["result"]["isError"] for task in tasks)
