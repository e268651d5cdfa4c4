"""Jobs as guests: under the project's middleware, and in its database."""

import re
import time

import environ
import psycopg
import pytest
from django.db import transaction

from tests.jobs.wire import Wire, project, start_worker, until
from tests.production.wire import in_loop
from tests.services import Postgres, Redis
from tests.settings import MIDDLEWARE
from tests.tenants.test_layouts import ALL, CHAIN, USERS, Chain

pytestmark = pytest.mark.services


def in_transaction(get_response):
    """As django-reversion's middleware."""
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


def test_once_the_last_job_has_ended_the_database_is_left_alone(tmp_path):
    others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    sessions = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()"
    with Postgres() as service, psycopg.connect(service.url, autocommit=True) as watcher:
        lasting = {"default": environ.Env.db_url_config(service.url) | {"CONN_MAX_AGE": None}}
        with project(tmp_path, settings={"DATABASES": lasting}) as site:
            wire = Wire(site.serve("uvicorn"), site.token())
            assert wire.call("count", to=3, pause=0.1)[1]["structuredContent"] == {"result": 3}
            # Waiting for a person is no reason to poll, either.
            assert "job_id" in wire.call("hold_if_approved", note="")[1]["structuredContent"]
            until(lambda: watcher.execute(others).fetchone() == (1,))
            before = watcher.execute(sessions).fetchone()
            time.sleep(3)
            assert watcher.execute(others).fetchone() == (1,)
            assert watcher.execute(sessions).fetchone() == before


@pytest.mark.parametrize("per_tenant", [ALL, USERS], ids=["own tables", "shared tables"])
@in_loop
async def test_a_celery_worker_runs_each_job_in_its_tenant(tmp_path, per_tenant):
    with Postgres() as database, Redis() as broker:
        settings = {"PER_TENANT": per_tenant, "SCHEMA_PREFIX": "chain"}
        settings["MIDDLEWARE"] = [*MIDDLEWARE, f"{CHAIN}.tenancy.middleware"]
        settings |= {"ROOT_URLCONF": f"{CHAIN}.site", "CELERY_BROKER_URL": broker.url}
        apps = [CHAIN, "tests.jobs.works"]
        with Chain(tmp_path, apps=apps, settings=settings, database_url=database.url) as chain:
            chain.shell(f"from {CHAIN} import site; site.install()")
            chain.web, worker = chain.serve("uvicorn"), start_worker(chain, "-c1", "-linfo")
            _, tokens = await chain.sign_up()
            for tenant in ("east", "west", "east"):
                reply = await chain.call(tenant, tokens[tenant], "notes_later")
                assert reply.value == [f"note of {tenant}"]
            assert len(re.findall(r"run_job\S* received", worker.log.read_text())) == 3
