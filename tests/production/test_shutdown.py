import pytest

from tests.jobs import wire as jobs
from tests.production.hosts import Ledger
from tests.production.wire import Wire, in_loop, stateless, until


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Ledger(tmp_path_factory.mktemp("shutdown")) as project:
        yield project


@pytest.mark.parametrize("server", ["daphne", "uvicorn", "gunicorn"])
@in_loop
async def test_a_server_stops_despite_open_streams_and_writes_its_audit_log(project, server):
    web = project.serve(server)
    with Wire(web.url, project.token()) as listener:
        if server != "gunicorn":
            assert (await listener.listen()).status == 200
        with Wire(web.url, project.token()) as wire:
            for _ in range(20):
                assert (await wire.call("echo", text=server)).succeeded
        web.process.terminate()
        web.process.wait(20)
    logged = "SELECT count(*) FROM mcp_app_auditentry WHERE arguments LIKE %s"
    assert project.sql(logged, f"%{server}%") == [(20,)]
    assert "Traceback" not in web.log.read_text()


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    with jobs.project(tmp_path_factory.mktemp("grace"), JOB_THREADS=2, JOB_GRACE=5) as site:
        site.next = site.serve("uvicorn")
        yield site


@pytest.mark.services
@pytest.mark.parametrize("server", ["daphne", "uvicorn", "gunicorn"])
def test_a_rolling_restart_fails_no_job(works, server, tmp_path):
    note, web = jobs.Note(tmp_path / "note"), works.serve(server)
    old, new = jobs.Wire(web, works.token()), jobs.Wire(works.next, works.token())
    tasks = [old.submit("nap", note=note.path, seconds=2) for _ in range(3)]
    old.http.close()
    note.wait_for("start", times=2)
    web.process.terminate()
    web.process.wait(20)
    assert note.events.count("awake") == 2  # The third had not begun.
    assert not any(new.settled(task)["result"]["isError"] for task in tasks)
    assert (new.written(note), note.events.count("start")) == (3, 3)
    assert "Traceback" not in web.log.read_text()


@pytest.mark.services
@pytest.mark.parametrize("server", ["daphne", "uvicorn"])
def test_a_job_that_outlasts_the_grace_period_is_ended(works, server, tmp_path):
    note, web = jobs.Note(tmp_path / "note"), works.serve(server)
    task = jobs.Wire(web, works.token()).submit("hold", note=note.path, rows=1, quiet=True)
    note.wait_for("holding")
    web.process.terminate()
    web.process.wait(20)
    new = jobs.Wire(works.next, works.token())
    assert "shut down" in new.get(task)["error"]["message"]
    assert new.written(note) == 0


@pytest.mark.services
@in_loop
async def test_daphne_finishes_a_job_whose_call_is_still_waiting(works, tmp_path):
    note, web = jobs.Note(tmp_path / "note"), works.serve("daphne")
    with Wire(web.url, works.token()) as wire:
        call = {"name": "nap", "arguments": {"note": note.path, "seconds": 1}}
        await wire.send(*stateless("tools/call", call))
        await until(lambda: "start" in note.events, "the job has begun")
        web.process.terminate()
        web.process.wait(20)
    assert jobs.Wire(works.next, works.token()).written(note) == 1
