import pytest

from tests.production.hosts import Ledger
from tests.production.wire import Wire, in_loop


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
