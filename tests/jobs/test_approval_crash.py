"""``kill -9`` during an approved call, on each database."""

from contextlib import ExitStack

import httpx
import pytest

from tests.jobs.wire import LEASE, Wire, project, until
from tests.services import MariaDB, Postgres

pytestmark = pytest.mark.services


def approve(web, url):
    with httpx.Client(base_url=web.base, trust_env=False, timeout=30) as browser:
        browser.get("/admin/login/")
        for page, data in [
            ("/admin/login/", {"username": "root", "password": "root"}),
            (url, {"approve": "", "round": 0}),
        ]:
            headers = {"X-CSRFToken": browser.cookies["csrftoken"]}
            assert browser.post(page, data=data, headers=headers).is_redirect


@pytest.mark.parametrize("service", [None, Postgres, MariaDB])
def test_a_crash_leaves_all_of_an_approved_call_or_nothing(tmp_path, service, note, other_note):
    with ExitStack() as stack:
        url = service and stack.enter_context(service()).url
        site = stack.enter_context(project(tmp_path, database_url=url, JOB_LEASE=LEASE))
        wire = Wire(web := site.serve("uvicorn"), site.token("clerk"))
        cut, whole = (
            wire.call("hold_if_approved", note=each.path, rows=50)[1]["structuredContent"]
            for each in (note, other_note)
        )
        approve(web, cut["approval_url"])
        note.wait_for("holding")
        web.kill()
        web = site.serve("uvicorn", web.port)
        assert "worker stopped" in wire.settled(cut["job_id"])["error"]["message"]

        other_note.release()
        approve(web, whole["approval_url"])
        until(lambda: wire.written(other_note))
        web.kill()
        site.serve("uvicorn", web.port)
        assert wire.get(whole["job_id"])["status"] == "completed"
        assert (wire.written(note), wire.written(other_note)) == (0, 50)
        assert note.events.count("start") == other_note.events.count("start") == 1
