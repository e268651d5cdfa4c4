"""The approval page and the admin's pages for jobs, in Chromium."""

import json

import pytest

from tests.admin.browser import new_page, signed_in
from tests.jobs.wire import Wire, project

pytestmark = pytest.mark.services

JOBS = "/admin/mcp_app/job/"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with_static_files = {"DEBUG": True}
    with project(tmp_path_factory.mktemp("pages"), settings=with_static_files) as site:
        site.web = site.serve("serve")
        yield site
        assert "Traceback" not in site.web.log.read_text()


@pytest.fixture(scope="module")
def browser(site):
    with signed_in(site.web.base, "root", "root") as context:
        yield context


@pytest.fixture
def page(browser):
    with new_page(browser) as page:
        yield page


@pytest.fixture
def wire(site):
    return Wire(site.web, site.token("clerk"))


def test_approving_and_rejecting(page, wire, note):
    first, second = (
        wire.call("hold_if_approved", note=note.path, rows=rows)[1]["structuredContent"]
        for rows in (2, 3)
    )
    page.goto("/mcp/account/")
    page.get_by_role("link", name="approval").click()
    page.get_by_role("link", name="hold_if_approved").first.click()
    assert page.url == first["approval_url"]
    assert page.inner_text("h1") == "clerk asks to run hold_if_approved"
    page.get_by_role("button", name="Approve and run").click()
    note.wait_for("holding")
    note.release()
    page.locator("#decision", has_text="succeeded").wait_for()
    assert wire.call("get_job", job_id=first["job_id"])[1]["content"][0]["text"].startswith("clerk")

    page.goto(second["approval_url"])
    page.get_by_label("reason").fill("Two are enough.")
    page.keyboard.press("Enter")  # It must not be taken for the first button.
    page.locator("#decision", has_text="rejected").wait_for()
    result = wire.call("get_job", job_id=second["job_id"])[1]
    assert result["isError"] and "Two are enough." in result["content"][0]["text"]
    assert (wire.written(note), page.problems) == (2, [])


def test_the_preview_fits_a_phone(site, page, wire):
    site.shell(
        "from django.contrib.auth.models import Group, Permission, User;"
        "Group.objects.create(pk=900, name='old');"
        "User.objects.get(username='clerk').user_permissions.set("
        "Permission.objects.filter(content_type__model='group'))"
    )
    name, change = "<i>new</i>" * 12, {"model": "auth.group", "pk": 900}
    handle = wire.call("update_record", **change, values={"name": name})[1]["structuredContent"]
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(handle["approval_url"])
    assert page.locator("#rows td").all_inner_texts() == ["name", '"old"', f'"{name}"']
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("button", name="Approve and run").click()
    page.locator("#decision", has_text="succeeded").wait_for()
    assert name in wire.call("get_job", job_id=handle["job_id"])[1]["content"][0]["text"]


def test_the_list_gains_new_jobs_which_can_be_cancelled(page, wire, note, other_note):
    page.goto(f"{JOBS}?q=write_late")
    tasks = []
    for count, each in enumerate([note, other_note], start=1):
        tasks.append(wire.submit("write_late", note=each.path))
        page.locator("#result_list progress").nth(count - 1).wait_for()
    page.check("#action-toggle")
    page.select_option("[name=action]", "cancel")
    page.click("[name=index]")
    page.get_by_text("Cancelled 2 jobs.").wait_for()
    assert [wire.get(task)["status"] for task in tasks] == ["cancelled"] * 2
    assert page.problems == []


@pytest.mark.parametrize("cut", ["network", "session"])
def test_a_jobs_page_says_when_it_no_longer_knows(browser, page, wire, note, cut):
    page.goto(f"{JOBS}{wire.submit('hold', note=note.path)}/change/")
    state, cookies = page.get_by_text("Running"), browser.cookies()
    state.wait_for()
    browser.set_offline(True) if cut == "network" else browser.clear_cookies()
    page.get_by_text("no longer up to date").wait_for()
    assert not state.is_visible()
    note.release()
    browser.set_offline(False)
    browser.add_cookies(cookies)
    page.get_by_text("Succeeded").wait_for()
    assert not page.is_visible("#mcp-failure")


def test_a_result_can_be_downloaded(page, wire):
    page.goto(f"{JOBS}{wire.submit('count', to=3)}/change/")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the result").click()
    assert download.value.suggested_filename.endswith(".json")
    assert json.loads(download.value.path().read_text()) == {"result": 3}
