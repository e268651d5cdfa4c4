"""The demo's admin in Chromium, with the official client connected to the same server."""

import sqlite3
from contextlib import closing
from urllib.parse import urlencode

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


def test_a_link_leads_to_a_chart_and_an_export(page):
    query = {"model": "shop.order", "group_by": "status", "metrics": '{"sales": "sum(total)"}'}
    page.goto(f"{at('tool:show_chart', server='default')}?{urlencode(query)}")
    page.get_by_role("button", name="Run").click()
    page.frame_locator("#trial iframe").locator("svg", has_text="shipped").first.wait_for()
    page.goto(f"{at('tool:aggregate_records', server='default')}?{urlencode(query)}&export=csv")
    page.get_by_role("button", name="Run").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "shipped" in download.value.path().read_text()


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


def test_a_new_job_joins_the_open_list_and_its_page_owns_up_to_a_cut(page, browser, tmp_path):
    with new_page(browser) as jobs:
        jobs.goto(f"{ROOT}job/?state__exact=running")
        page.goto(at("tool:count_files", server="default") + f"?folder={tmp_path}")
        page.get_by_role("button", name="Run").click()
        wait_for(jobs, "#result_list", "Files (0/2)")
        jobs.locator("#result_list tbody a").first.click()
        jobs.locator("#job").wait_for()
        browser.set_offline(True)
        wait_for(jobs, "#mcp-failure", "no longer up to date")
        browser.set_offline(False)
        for name in ("one", "two"):
            (tmp_path / name).touch()
        with jobs.expect_download() as download:
            jobs.get_by_role("link", name="Download").click()
        assert download.value.path().read_text() == "Both are there."
        assert jobs.locator("#mcp-failure").is_hidden()
    page.problems.clear()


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
    page.get_by_role("button", name="Yes, revoke").click()
    wait_for(page, "#result_list tr:has-text('Laptop')", "Revoked")
    assert page.get_by_role("link", name="Laptop", exact=True).count() == 1


def test_neither_a_double_click_nor_back_makes_a_second_token(page):
    page.goto(f"{ROOT}token/add/")
    assert page.input_value("#id_owner") == ""
    page.fill("#id_owner", "rep")
    page.fill("#id_name", "Twice")
    page.check("#id_read_only")
    page.fill("#id_expires_at_0", "Tomorrow")
    page.get_by_role("button", name="Create token").dblclick()
    secret, limits = page.inner_text("#secret"), page.inner_text("#limits")
    assert all(words in limits for words in ("rep", "read only", "11:59"))
    page.go_back()
    page.get_by_role("button", name="Create token").click()
    wait_for(page, ".errornote, h1:has-text('already')", "")
    page.goto(f"{ROOT}token/?q=Twice")
    assert page.locator("#result_list tbody tr").count() == 1
    page.fill("#searchbar", f"Authorization: Bearer {secret}")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "Twice" in page.inner_text("#result_list")


def test_a_user_issues_a_token_on_their_page_and_sees_its_calls(page, demo):
    page.goto("/mcp")
    page.fill("#id_name", "Own")
    page.get_by_role("button", name="Create token").click()
    with OfficialClient(demo.site, page.inner_text("#secret")) as client:
        client.refusal("query_records", model="shop.nothing")
    while "shop.nothing" not in page.goto("/mcp").text():
        page.wait_for_timeout(200)  # Entries are written in batches.
    assert "Own" in page.inner_text("#calls")


def test_view_as_names_what_the_user_lacks(page):
    page.goto(f"{ROOT}viewas/")
    page.fill("#id_user", "Rep")
    page.keyboard.press("Enter")
    wait_for(page, "tr:has-text('mark_paid')", "is not staff")
    wait_for(page, "tr:has-text('refund_order')", "decides when called")


def test_a_save_in_one_tab_keeps_the_restriction_from_another(page, browser):
    url = at("prompt:review", server="default")
    page.goto(url)
    with new_page(browser) as other:
        other.goto(url)
        other.locator("[name=groups]").first.check()
        other.get_by_role("button", name="Save").click()
        wait_for(other, ".success", "Saved")
    page.fill("#id_description", "Look twice.")
    page.get_by_role("button", name="Save").click()
    wait_for(page, ".mcp-banner", "Reworded")
    assert "Only" in page.inner_text(".mcp-banner")


def test_the_log_shows_what_a_call_changed_and_leads_to_the_row(page, connected):
    connected.data("update_record", model="shop.order", pk=7, values={"note": "Chased"})
    page.goto(f"{ROOT}auditentry/?period=hour")
    page.get_by_label("Changed record").fill("order 7")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "period=hour" in page.url
    page.locator("#result_list tbody th a").click()
    assert "Chased" in page.inner_text(".mcp-values")
    page.get_by_role("link", name="shop.order 7").click()
    page.wait_for_url("**/admin/shop/order/7/change/")


def test_an_answer_comes_into_view_and_a_lost_one_leaves_none(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(at("tool:query_records", server="default") + "?model=shop.order&limit=2")
    page.get_by_role("button", name="Run").click()
    wait_for(page, "#trial", "Succeeded")
    assert 0 <= page.locator("#trial h3").bounding_box()["y"] < 700
    page.context.set_offline(True)
    page.get_by_role("button", name="Run").click()
    page.locator("#mcp-failure").wait_for()
    assert page.inner_text("#trial") == ""
    page.problems.clear()


def test_every_page_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 700})
    pages = ["switch/", "token/", "token/add/", "job/", "auditentry/", "viewas/?user=rep"]
    pages += [f"switch/default:{key}/change/" for key in ("tool:query_records", "model:shop.order")]
    for path in [*pages, "overview/"]:
        assert page.goto(ROOT + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        assert max(page.locator(".field-what, .mcp-main").evaluate_all(edges), default=0) <= 390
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
