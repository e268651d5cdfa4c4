from datetime import UTC, date, datetime, timedelta

import pytest
from celery import Celery, current_task, signals
from celery.exceptions import Ignore, Reject
from django.contrib.auth.models import Group

from mcp_app.jobs import brokers
from mcp_app.jobs.celery_tasks import celery_tool
from mcp_app.models import Job
from mcp_app.runtime.tenants import Tenant


@pytest.fixture
def app():
    return Celery("host", set_as_current=False, fixups=[], backend="cache+memory://")


def test_update_state_is_progress_and_is_otherwise_unchanged(app, server, mcp_client):
    @server.celery_task
    @app.task(bind=True, shared=False)
    def rebuild(self, pages: int) -> str:
        """Rebuild the index."""
        self.update_state(state="PROGRESS", meta={"current": 1, "total": pages, "status": "one"})
        current_task.update_state(state="SAVING")
        self.update_state(state="PROGRESS", meta={"percent": 90})
        return self.request.id

    tool = mcp_client.tools()["rebuild"]
    assert (tool["description"], tool["inputSchema"]["required"]) == (rebuild.__doc__, ["pages"])
    assert mcp_client.call("rebuild", pages="4").text == Job.objects.get().pk
    reports = [(p["progress"], p.get("total"), p.get("message")) for p in mcp_client.progress]
    assert reports == [(1, 4, "one"), (2, None, "SAVING"), (90, 100, None)]
    rebuild.apply([4], task_id="the host's own")
    assert app.AsyncResult("the host's own").info == {"percent": 90}


def test_the_projects_task_is_left_as_it_was(app, server, mcp_client):
    @app.task(bind=True, shared=False, autoretry_for=[OSError])
    def rebuild(self) -> None:
        self.update_state(state="SAVING")

    rebuild.apply()  # Celery fills in some of a task's attributes at their first use.
    assert rebuild.request.id is None
    task = app.tasks[rebuild.name]
    before = dict(vars(task)), dict(vars(type(task))), dict(app.tasks)
    server.celery_task(rebuild)
    assert not mcp_client.call("rebuild").is_error
    assert (vars(task), vars(type(task)), app.tasks) == before


@pytest.mark.parametrize("fails", [False, True])
def test_hooks_and_signals_are_those_of_a_run_by_celery(app, server, mcp_client, fails):
    heard = []

    class Hooked(app.Task):
        def before_start(self, *details):
            heard.append("before_start")

        def on_success(self, *details):
            heard.append("on_success")

        def on_failure(self, *details):
            heard.append("on_failure")

        def after_return(self, state, *details):
            heard.append(f"after_return {state}")

    @server.celery_task
    @app.task(base=Hooked, bind=True, shared=False)
    def work(self, fails: bool) -> None:
        heard.append((self.name, self.request.kwargs, self.request.called_directly))
        if fails:
            raise OSError

    def hear(signal, **details):
        heard.append((signal.name, sorted(details.keys() - {"runtime"})))  # Not in Celery 5.5.

    sent = [signals.task_prerun, signals.task_success, signals.task_failure, signals.task_postrun]
    for signal in sent:
        signal.connect(hear, sender=app.tasks[work.name])
    work.apply(kwargs={"fails": fails})
    by_celery = heard.copy()
    heard.clear()
    mcp_client.call("work", fails=fails)
    assert heard == by_celery and len(heard) == 7


@pytest.mark.parametrize(("failures", "succeeds"), [(2, True), (3, False)])
def test_a_retry_is_another_run(app, server, mcp_client, caplog, failures, succeeds):
    failed = []

    @server.celery_task
    @app.task(bind=True, shared=False, autoretry_for=[OSError], max_retries=2)
    def flaky(self, failures: int) -> int:
        if self.request.retries < failures:
            raise OSError("hunter2")
        return self.request.retries

    flaky.on_failure = lambda error, *more: failed.append(type(error))
    result = mcp_client.call("flaky", failures=failures)
    assert (not result.is_error, Job.objects.get().runs) == (succeeds, 3)
    assert "hunter2" not in result.text
    assert ("OSError: hunter2" in caplog.text) != succeeds
    assert failed == ([] if succeeds else [OSError])


@pytest.mark.parametrize("throw", [True, False])
@pytest.mark.parametrize("by_position", [True, False])
def test_a_retry_has_the_arguments_that_it_asked_for(app, server, mcp_client, throw, by_position):
    seen, retried = [], []

    @server.celery_task
    @app.task(bind=True, shared=False)
    def post(self, day: date) -> str:
        seen.append(day)
        if len(seen) == 1:
            later = day + timedelta(days=1)
            given = {"args": [later], "kwargs": {}} if by_position else {"kwargs": {"day": later}}
            return self.retry(**given, throw=throw)
        if len(seen) == 2:
            naive = datetime.now(UTC).replace(tzinfo=None)
            return self.retry(eta=naive, throw=throw)
        return f"after {self.request.retries}"

    post.on_retry = lambda *details: retried.append(details[1])
    assert mcp_client.call("post", day="2026-03-01").text == "after 2"
    assert [day.day for day in seen] == [1, 2, 2]
    assert (Job.objects.get().runs, retried) == (3, [Job.objects.get().pk] * 2)


@pytest.mark.parametrize("signal", [Ignore, Reject])
def test_a_task_that_gives_up_has_failed(app, server, mcp_client, signal):
    @server.celery_task
    @app.task(shared=False)
    def quit_early():
        raise signal("hunter2")

    result = mcp_client.call("quit_early")
    assert (result.is_error, Job.objects.get().state) == (True, "failed")
    assert signal.__name__ in result.text and "hunter2" not in result.text


@pytest.mark.parametrize(("options", "kept"), [({"task": True}, 1), ({"atomic": True}, 0)])
def test_a_task_commits_as_it_goes_unless_it_is_atomic(app, server, mcp_client, options, kept):
    @app.task(shared=False)
    def half():
        Group.objects.create(name="half")
        raise OSError

    server.celery_task(half, **options)
    assert mcp_client.call("half").is_error
    assert Group.objects.count() == kept


@pytest.mark.filterwarnings("ignore::celery.exceptions.CDeprecationWarning")  # For priority.
def test_a_message_follows_the_projects_routes(app):
    @app.task(shared=False, name="reports.rebuild", priority=7, time_limit=40)
    def rebuild(): ...

    app.conf.broker_write_url = "memory://"
    app.conf.task_routes = {"reports.*": {"queue": "slow"}, "mcp_app.run_job": {"queue": "mcp"}}
    brokers.publish(app, own := Job(), celery_tool(rebuild), Tenant())
    brokers.publish(app, plain := Job(), None, Tenant())
    with app.connection_for_write() as connection:
        slow, usual = (connection.default_channel.basic_get(name) for name in ("slow", "mcp"))
    assert (slow.payload[0], usual.payload[0]) == ([own.pk, None], [plain.pk, None])
    assert (slow.properties["priority"], slow.headers["timelimit"]) == (7, [55, 42])


@pytest.mark.parametrize("eager", [True, False])
def test_an_eager_app_is_not_used(app, monkeypatch, eager):
    app.conf.update(broker_write_url="redis://", task_always_eager=eager)
    monkeypatch.setattr("celery._state.default_app", app)
    assert brokers.host_app() is (None if eager else app)
