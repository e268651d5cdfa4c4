import pytest
from celery import Celery, current_task

from mcp_app.models import Job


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
        rebuild.update_state(state="PROGRESS", meta={"percent": 90})
        return self.request.id

    tool = mcp_client.tools()["rebuild"]
    assert (tool["description"], tool["inputSchema"]["required"]) == (rebuild.__doc__, ["pages"])
    assert mcp_client.call("rebuild", pages="4").text == Job.objects.get().pk
    reports = [(p["progress"], p.get("total"), p.get("message")) for p in mcp_client.progress]
    assert reports == [(1, 4, "one"), (2, None, "SAVING"), (90, 100, None)]
    rebuild.apply([4], task_id="the host's own")
    assert app.AsyncResult("the host's own").info == {"percent": 90}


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
    assert "hunter2" not in result.text + caplog.text
    assert failed == ([] if succeeds else [OSError])
