"""Writes on a running server: under contention, when it is killed, and undone in a browser."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.admin.browser import new_page, signed_in
from tests.demo.users import OfficialClient, browser, submit
from tests.live import Project
from tests.orm.write.conftest import create, update
from tests.services import MariaDB, Postgres

pytestmark = pytest.mark.services

APPS = ["tests.orm.write", "tests.orm.write.stage"]
SERVICES = {"postgres": Postgres, "mariadb": MariaDB}


class Stage:
    def __init__(self, project):
        self.project = project
        self.server = project.serve("serve")

    def call(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"Authorization": f"Bearer {self.project.token()}", "Accept": "application/json"}
        result = httpx.post(self.server.url, json=message, headers=headers, timeout=90).json()
        return result["result"].get("structuredContent") or result["result"]["content"][0]["text"]

    def change(self, *changes, **options):
        return self.call("change_records", changes=changes, **options)

    def new_tally(self):
        return self.change(create("tally", count=0))["rows"][0]["pk"]

    def count(self, pk):
        return self.call("query_records", model="tally", filter={"id": pk})["rows"][0]["count"]

    def kill_at(self, trap):
        deadline = time.monotonic() + 60
        while not trap.exists():
            assert time.monotonic() < deadline, self.server.log.read_text()
            time.sleep(0.05)
        self.server.kill()
        self.server = self.project.serve("serve")


@pytest.fixture(scope="module", params=["sqlite", *SERVICES])
def stage(request, tmp_path_factory):
    with ExitStack() as stack:
        url = request.param in SERVICES and stack.enter_context(SERVICES[request.param]()).url
        settings = {"DEBUG": True, "MCP": {"RATE_LIMIT": None, "JOB_LEASE": 3}}
        folder = tmp_path_factory.mktemp("stage")
        yield Stage(
            stack.enter_context(Project(folder, apps=APPS, database_url=url, settings=settings))
        )


on_sqlite = pytest.mark.parametrize("stage", ["sqlite"], indirect=True)


def test_with_expect_no_update_is_lost(stage):
    def add_three(_):
        added = 0
        while added < 3:
            count = stage.count(pk)
            result = stage.change(
                update("tally", pk, count=count + 1) | {"expect": {"count": count}}
            )
            assert isinstance(result, dict) or "not as expected" in result
            added += isinstance(result, dict)

    pk = stage.new_tally()
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(add_three, range(5)))
    assert stage.count(pk) == 15


def test_a_key_sent_several_times_at_once_writes_once(stage):
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda _: stage.change(create("tally", count=-7), key="k"), range(4))
        )
    assert results == [results[0]] * 4
    assert len(stage.call("query_records", model="tally", filter={"count": -7})["rows"]) == 1


def test_a_batch_that_is_killed_half_way_leaves_nothing_and_its_key_free(stage, tmp_path):
    pk, trap = stage.new_tally(), tmp_path / "trap"
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(
            stage.change, update("tally", pk, count=5), create("tally", trap=str(trap)), key="kill"
        )
        stage.kill_at(trap)
    assert isinstance(call.exception(), httpx.TransportError)
    assert stage.count(pk) == 0
    assert stage.call("query_records", model="tally", filter={"trap": str(trap)})["rows"] == []
    assert stage.change(update("tally", pk, count=6), key="kill")["updated"] == {"studio.tally": 1}


def test_an_approved_batch_that_is_killed_leaves_nothing_and_does_not_run_again(stage, tmp_path):
    pk, trap = stage.new_tally(), tmp_path / "trap"
    changes = [update("tally", pk, count=5), create("score"), create("tally", trap=str(trap))]
    job = stage.change(*changes)["job_id"]
    with browser(stage.server.base, "root", "root") as session:
        submit(session, f"/mcp/account/approvals/{job}/", round=0, approve="")
    stage.kill_at(trap)
    trap.unlink()
    status = stage.call("get_job", job_id=job, wait=True)
    assert re.search("lost|failed|stopped", json.dumps(status)), status
    assert (stage.count(pk), trap.exists()) == (0, False)


@on_sqlite
def test_an_operator_undoes_a_change_in_chromium(stage):
    first, second = stage.new_tally(), stage.new_tally()
    with OfficialClient(stage.server.base, stage.project.token()) as client:
        for pk, count in (first, 1), (first, 2), (second, 3):
            client.data("update_record", model="tally", pk=pk, values={"count": count})

    def open_undo(pk, place):
        page.goto(f"/admin/mcp_app/auditentry/?record=studio.tally+{pk}")
        page.locator("#result_list tbody th a").nth(place).click()
        page.click("text=Undo…")

    with signed_in(stage.server.base, "root", "root") as context, new_page(context) as page:
        open_undo(first, 1)
        assert f"studio.tally {first} has been changed." in page.inner_text("#undo")
        assert not page.locator("#undo [type=submit]").count()
        open_undo(second, 0)
        assert "Only database rows come back." in page.inner_text("#undo")
        page.click("text=Yes, undo")
        page.wait_for_selector("text=The rows are back as they were.")
        assert "admin:undo" in page.inner_text("#result_list tbody tr")
    assert (stage.count(first), stage.count(second)) == (2, 0)
