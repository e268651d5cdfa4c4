"""The demo's admin in Chromium, with the official client connected to the same server."""

import sqlite3
from contextlib import closing

import pytest

from tests.admin.browser import new_page, signed_in
from tests.admin.pages import COMPONENTS, ROOT, at
from tests.demo.users import OfficialClient, Terminal

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    terminal = Terminal.in_demo(
        tmp_path_factory.mktemp("demo"),
        DEMO_PASSWORD="for-tests",
        DJANGO_SETTINGS_MODULE="tests.admin.strict.settings",
    )
    terminal.manage("demo")
    with terminal.serving():
        yield terminal


@pytest.fixture(scope="module")
def connected(demo):
    with OfficialClient(demo.site, demo.manage("mcp", "token", "admin")) as client:
        yield client


@pytest.fixture(scope="module")
def browser(demo):
    with signed_in(demo.site, "admin", "for-tests") as context:
        yield context


@pytest.fixture
def page(browser):
    browser.set_offline(False)
    with new_page(browser) as page:
        yield page
        assert page.problems == []


def wait_for(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def test_a_connected_client_hears_a_click_and_a_key(page, connected):
    page.goto(COMPONENTS)
    page.get_by_role("switch", name="shop_order_detail").click()
    connected.do("wait_for_list_changed")
    assert "shop_order_detail" not in connected.tools()
    assert "Unknown tool" in connected.refusal("shop_order_detail", pk=7)

    page.get_by_role("switch", name="shop_order_detail", checked=False).wait_for()
    page.keyboard.press("Space")  # The switch has kept the focus.
    connected.do("wait_for_list_changed")
    assert "shop_order_detail" in connected.tools()


def test_bulk_and_read_only_switches(page, connected):
    page.goto(f"{COMPONENTS}?tag=sales")
    for action, is_on in (("switch_off", False), ("switch_on", True)):
        page.check("#action-toggle")
        page.select_option("[name=action]", action)
        with page.expect_navigation():
            page.click("[name=index]")
        connected.do("wait_for_list_changed")
        assert ("shipping_cost" in connected.tools()) is is_on
    for is_on in (False, True):
        with page.expect_navigation():
            page.get_by_role("switch", name="Read-only").click()
        connected.do("wait_for_list_changed")
        assert ("refund_order" in connected.tools()) is is_on
        assert page.url.endswith("?tag=sales")


def test_trying_a_query_gives_a_table(page):
    page.goto(at("model:shop.order", server="default"))
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("limit").fill("3")
    page.get_by_role("button", name="Run").click()
    wait_for(page, "#trial th", "status")
    assert page.locator("#trial tbody tr").count() == 3
    assert page.get_by_label("limit").input_value() == "3"


def test_a_question_is_answered_in_place(page):
    page.goto(at("tool:confirm", server="default"))
    page.get_by_label("what").fill("ship")
    for button, result in (("Accept", "Agreed."), ("Decline", "Refused.")):
        page.get_by_role("button", name="Run").click()
        wait_for(page, "#trial", "Really ship?")
        page.get_by_role("button", name=button).click()
        wait_for(page, "#trial", result)


@pytest.fixture
def job(page, tmp_path):
    """A job that was started through "Try it", and moves on with each file put in this folder."""
    page.goto(at("tool:count_files", server="default"))
    page.get_by_label("folder").fill(str(tmp_path))
    page.get_by_role("button", name="Run").click()
    wait_for(page, "#trial", "Files (0/2)")
    return tmp_path


@pytest.mark.parametrize("place", ["#trial", "#result_list tbody tr:first-child"])
def test_progress_is_live(page, job, place):
    if place != "#trial":
        page.goto(f"{ROOT}job/")
    (job / "one").touch()
    wait_for(page, place, "Files (1/2)")
    assert page.locator(f"{place} progress").evaluate("bar => bar.position") == 0.5
    (job / "two").touch()
    wait_for(page, place, "Succeeded")
    assert not page.locator("[data-poll]").count()


def test_a_job_is_cancelled_where_it_was_tried(page, job):
    page.get_by_role("button", name="Cancel").click()
    wait_for(page, "#trial", "cancelled")


def test_a_job_is_cancelled_from_its_page(page, job):
    page.goto(f"{ROOT}job/")
    page.locator("#result_list tbody a").first.click()
    page.get_by_role("button", name="Cancel job").click()
    wait_for(page, "#job", "An administrator cancelled")


def test_a_new_token_is_copied_and_not_made_twice(page, demo):
    page.goto(f"{ROOT}token/add/")
    page.fill("#id_owner", "rep")
    page.fill("#id_name", "Laptop")
    page.get_by_role("button", name="Create token").click()
    page.click("[data-copy=secret]")
    wait_for(page, "[data-copy=secret]", "Copied")
    with OfficialClient(demo.site, page.evaluate("navigator.clipboard.readText()")) as client:
        assert client.data("query_records", model="shop.order", limit=1)["rows"]
    page.reload()
    assert not page.locator("#secret").count()
    page.get_by_role("button", name="Revoke").click()
    wait_for(page, "#result_list tr:has-text('Laptop')", "Revoked")
    assert page.get_by_role("link", name="Laptop", exact=True).count() == 1


def test_every_page_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    pages = ["switch/", "token/", "token/add/", "job/", "auditentry/", "viewas/?user=rep"]
    for path in [*pages, "switch/default:tool:query_records/change/", "overview/"]:
        assert page.goto(ROOT + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
    wait_for(page, "#health", "OK")


def test_a_switch_says_when_the_database_is_locked(page, demo):
    page.goto(COMPONENTS)
    path = demo.options["env"]["DATABASE_URL"].removeprefix("sqlite:///")
    with closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN IMMEDIATE")
        page.get_by_role("switch", name="shop_search").click()
        wait_for(page, "#mcp-failure", "write lock")
    page.problems.clear()


def test_a_switch_that_did_not_get_through_says_so(page):
    page.goto(COMPONENTS)
    page.context.set_offline(True)
    page.get_by_role("switch", name="shop_search").click()
    page.locator("#mcp-failure").wait_for()
    assert page.get_by_role("switch", name="shop_search").is_checked()
    page.problems.clear()
