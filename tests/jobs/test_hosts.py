"""Jobs under middleware that wraps each request in a transaction, as django-reversion's does."""

import pytest
from django.db import transaction

from tests.jobs.wire import Wire, project
from tests.settings import MIDDLEWARE

pytestmark = pytest.mark.services


def in_transaction(get_response):
    return transaction.atomic(get_response)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    # With this lease, a job whose message came before its row would not be sent again in time.
    settings = {"MIDDLEWARE": [*MIDDLEWARE, f"{__name__}.in_transaction"]}
    with project(tmp_path_factory.mktemp("atomic"), settings=settings, JOB_LEASE=600) as site:
        yield site
        assert not any("Traceback" in running.log.read_text() for running in site.running)


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn"])
def test_a_job_runs_in_the_background_once_its_row_is_committed(site, server, note):
    wire = Wire(site.serve(server), site.token())
    task_id = wire.submit("hold", note=note.path, rows=1)
    note.wait_for("holding")
    note.release()
    assert wire.settled(task_id)["status"] == "completed" and wire.written(note) == 1

    wire.meta = {}  # With no progress to send, WSGI runs the call on the view's own thread.
    wire.http.headers["Accept"] = "application/json, text/event-stream"
    assert wire.call("count", to=2)[1]["structuredContent"] == {"result": 2}
    wire.http.headers["Accept"] = "application/json"
    answer = wire.call("count", to=2)[1]["structuredContent"]
    assert ("job_id" in answer) == (server == "gunicorn")  # Waiting would keep it from starting.
    while "job_id" in answer:
        answer = wire.call("get_job", job_id=answer["job_id"])[1]["structuredContent"]
    assert answer == {"result": 2}
