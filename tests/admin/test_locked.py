"""Every action that writes, on a real server, while a job holds SQLite's write lock."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.admin.pages import COMPONENTS, ROOT, at
from tests.jobs.wire import Note, Wire, until
from tests.live import Project

TOKENS = f"{ROOT}token/"
BULK = {"index": 0, "_selected_action": 1}
WRITES = [
    (at("tool:count", "switch", "default"), {"enabled": 0}),
    (at("tool:count", "change", "default"), {"description": "Other words."}),
    (COMPONENTS, BULK | {"action": "switch_off", "_selected_action": "default:tool:count"}),
    (f"{TOKENS}add/", {"owner": "clerk"}),
    (f"{TOKENS}1/change/", {"name": "Other"}),
    (f"{TOKENS}2/revoke/", {}),
    (f"{TOKENS}1/delete/", {"post": "yes"}),
    (TOKENS, {"action": "revoke", "_selected_action": 2}),
    (TOKENS, {"action": "delete_selected", "_selected_action": 1, "post": "yes"}),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(folder / "db.sqlite3")}
    # A sync to a busy disk can take longer than this timeout.
    options = {"timeout": 0.2, "init_command": "PRAGMA synchronous = OFF"}
    settings = {"DATABASES": {"default": database | {"OPTIONS": options}}}
    with Project(folder, apps=["tests.jobs.works"], settings=settings) as site:
        site.web = site.serve("daphne")
        yield site
        assert "Traceback" not in site.web.log.read_text()


@pytest.fixture(scope="module")
def post(site):
    with httpx.Client(base_url=site.web.base, trust_env=False, timeout=20) as browser:

        def post(url, data):
            return browser.post(
                url, data=data, headers={"X-CSRFToken": browser.cookies["csrftoken"]}
            )

        browser.get("/admin/login/")
        assert post("/admin/login/", {"username": "root", "password": "root"}).is_redirect
        yield post


def history(site):
    with closing(sqlite3.connect(site.database)) as database:
        return database.execute("SELECT object_id, change_message FROM django_admin_log").fetchall()


def test_a_job_is_cancelled_and_the_rest_say_why_they_cannot_be_done(site, post, tmp_path):
    wire, holder = Wire(site.web, site.token()), Note(tmp_path / "holder")
    waiting = wire.submit("confirm")
    wire.settled(waiting)
    wire.submit("hold", note=holder.path, rows=1)
    holder.wait_for("holding")

    assert post(f"{ROOT}job/{waiting}/cancel/", {}).is_redirect
    assert wire.get(waiting)["status"] == "cancelled"
    for url, data in WRITES:
        page = post(url, data)
        assert (page.status_code, "write lock" in page.text) == (503, True), url
    with pytest.raises(AssertionError, match=r"^CommandError: Nothing was changed.*write lock"):
        site.manage("mcp", "disable", "count")

    holder.release()
    assert until(lambda: history(site)) == [(waiting, "Cancelled.")]
    assert wire.call("count", to=1)[1]["structuredContent"] == {"result": 1}


@pytest.mark.parametrize(
    ("key", "said"),
    [("server:writes", "read-only"), ("tool:hold", "switched off"), ("", "withdrawn")],
)
@pytest.mark.parametrize("by_command", [False, True])
def test_an_order_to_stop_gets_past_a_job_that_heeds_nothing(
    site, post, tmp_path, key, said, by_command
):
    root, note = Wire(site.web, site.token()), Note(tmp_path / "holder")
    own = Wire(site.web, root.call("enrol", name=tmp_path.name)[1]["content"][0]["text"])
    job = own.submit("hold", note=note.path, rows=1, quiet=True)
    note.wait_for("holding")
    with closing(sqlite3.connect(site.database)) as database:
        (token,) = database.execute("SELECT max(id) FROM mcp_app_token").fetchone()
    if not key:
        chosen = {"action": "revoke", "_selected_action": token}
        assert post(
            *(TOKENS, chosen) if by_command else (f"{TOKENS}{token}/revoke/", {})
        ).is_redirect
    elif by_command:
        site.manage("mcp", "disable", key)
    else:
        assert post(at(key, "switch", "default"), {"enabled": 0}).status_code < 400
    assert "end" not in note.events  # Its function knows nothing of this yet.
    note.release()
    note.wait_for("end")
    if key:
        post(at(key, "switch", "default"), {"enabled": 1})
        until(lambda: "result" in root.send("tools/call", {}, name="hold")[-1])
    with closing(sqlite3.connect(site.database)) as database:
        ended = "SELECT detail FROM mcp_app_job WHERE id = ? AND state = 'failed'"
        (detail,) = until(lambda: database.execute(ended, [job]).fetchone())
    assert said in detail and "undone" in detail
    assert root.written(note) == 0
