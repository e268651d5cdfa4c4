import pytest

from mcp_app.testing import Client
from tests.jobs.wire import TASKS, Note


@pytest.fixture
def note(tmp_path):
    yield (note := Note(tmp_path / "note"))
    note.release()


@pytest.fixture
def other_note(tmp_path):
    yield (note := Note(tmp_path / "other"))
    note.release()


@pytest.fixture
def task_client(server, user):
    return Client(user, server=server, capabilities=TASKS)


@pytest.fixture
def no_worker(monkeypatch):
    """Leave jobs queued. Calling this runs one."""
    from mcp_app.jobs import queueing

    run = queueing.send
    monkeypatch.setattr(queueing, "send", lambda *args: True)
    return lambda job_id: run(queueing.Job.objects.get(pk=job_id))
