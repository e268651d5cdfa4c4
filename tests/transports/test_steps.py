"""What happens around and between the steps of a request, on real servers."""

import time

import pytest

from tests.live import Project
from tests.transports.wire import STATELESS, Wire, eventually, text_of

MAX_AGE = 0.5


@pytest.fixture(scope="module")
def till(tmp_path_factory):
    folder = tmp_path_factory.mktemp("till")
    database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": str(folder / "db.sqlite3"),
        "CONN_MAX_AGE": MAX_AGE,
    }
    settings = {"DATABASES": {"default": database}}
    with Project(folder, apps=["tests.transports.till"], settings=settings) as project:
        yield project


@pytest.fixture(scope="module")
def uvicorn(till):
    return till.serve("uvicorn")


@pytest.mark.parametrize("server", ["uvicorn", "wrapped"])
def test_a_connection_that_aged_while_idle_is_not_used(till, uvicorn, server):
    running = uvicorn if server == "uvicorn" else till.serve(server)
    wire = Wire(running.url, till.token(), STATELESS)
    for _ in range(20):  # So that each of the server's threads has a connection.
        wire.call("seconds_to_live")
    time.sleep(MAX_AGE + 0.5)
    assert float(wire.call("seconds_to_live")) > -0.4


def test_an_async_call_that_has_committed_is_answered_though_its_token_is_gone(till, uvicorn):
    wire = Wire(uvicorn.url, till.token("clerk"), STATELESS)
    assert wire.call("resign") == "Resigned."
    eventually(lambda: wire.post(wire.message("tools/list")).status_code == 401)


def test_an_async_call_is_audited(till, uvicorn):
    wire = Wire(uvicorn.url, till.token(), STATELESS)
    result = wire.request("tools/call", name="greet", arguments={"name": "shop"})
    assert text_of(result) == "Hello, shop."
    entries = "AuditEntry.objects.filter(component='tool:greet').values_list('username', 'outcome')"
    code = f"from mcp_app.models import AuditEntry; print(list({entries}))"
    eventually(lambda: till.shell(code).strip() == "[('root', 'ok')]")
