"""The demo's admin in Chromium, with the official client connected to the same server."""

import re
import sqlite3
from contextlib import closing
from urllib.parse import urlencode

import httpx
import pytest

from tests.admin.browser import log_in, new_page, signed_in
from tests.admin.pages import COMPONENTS, ROOT, at
from tests.demo.users import OfficialClient, Terminal

pytestmark = pytest.mark.services

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}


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


def test_bulk_and_read_only_switches_and_their_history(page, connected):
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
    page.get_by_role("link", name="History").click()
    wait_for(page, "#change-history", "read-only")
    assert page.locator("#change-history td:last-child").all_inner_texts() == [
        "Switched read-only on.",
        "Switched read-only off.",
    ]
    page.goto(f"{COMPONENTS}?q=place_order")
    page.check("#action-toggle")
    page.select_option("[name=action]", "switch_on")
    page.click("[name=index]")
    wait_for(page, ".success", "Switched on 0")
    page.goto(at("tool:place_order", "history", "default"))
    assert not page.locator("#change-history td").count()


def test_the_list_does_not_show_as_on_what_nobody_gets(page, connected):
    page.goto(f"{ROOT}savedquery/add/")
    for name, text in {
        "name": "ids",
        "description": "-",
        "sql": "SELECT id FROM shop_order",
    }.items():
        page.fill(f"#id_{name}", text)
    page.click("[name=_save]")
    wait_for(page, ".success", "added")
    for is_on in (False, True):
        page.goto(COMPONENTS)
        page.get_by_role("switch", name="shop.order", exact=True).click()
        page.locator(f"[aria-label=ids]{':not' if is_on else ':is'}(.mcp-idle)").wait_for()
        page.goto(f"{COMPONENTS}?kind=tool&state=on")
        assert set(page.locator(".mcp-name > a").all_inner_texts()) == connected.tools()
        assert ("update_record" in connected.tools()) is is_on


def test_rewording_reaches_a_client(page, connected):
    for key in ("operation:shop.order.update", "model:shop.product"):
        page.goto(at(key, server="default"))
        page.fill("#id_description", f"Reworded {key}.")
        page.get_by_role("button", name="Save").click()
        wait_for(page, ".success", "Saved")
    assert "Reworded operation" in connected.text("describe_models", models=["shop.order"])
    assert "Reworded model" in str(connected.do("list_resources"))


def test_trying_a_query_gives_a_table(page):
    page.goto(at("model:shop.order", server="default"))
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("limit").fill("3")
    page.get_by_role("button", name="Run").click()
    wait_for(page, "#trial th", "status")
    assert page.locator("#trial tbody tr").count() == 3
    assert page.get_by_label("limit").input_value() == "3"


def test_a_comma_in_brackets_does_not_split_a_list(page):
    page.goto(at("tool:aggregate_records", server="default") + "?model=shop.order")
    page.get_by_label("group_by").fill("coalesce(status, note), customer__country")
    page.get_by_role("button", name="Run").click()
    wait_for(page, "#trial", "Succeeded")
    assert page.locator("#trial th").count() == 3


def test_a_link_leads_to_a_chart_and_an_export(page):
    query = {"model": "shop.order", "group_by": "status", "metrics": '{"sales": "sum(total)"}'}
    page.goto(f"{at('tool:show_chart', server='default')}?{urlencode(query)}")
    page.get_by_role("button", name="Run").click()
    page.frame_locator("#trial iframe").locator(
        "svg", has_text=re.compile("Shipped")
    ).first.wait_for()
    page.goto(f"{at('tool:aggregate_records', server='default')}?{urlencode(query)}&export=csv")
    page.get_by_role("button", name="Run").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "shipped" in download.value.path().read_text()


def test_numbered_series_are_in_order(page):
    sql = "SELECT 2025 AS year, 4 AS quarter, 5 AS n UNION ALL SELECT 2026, 1, 6"
    query = urlencode({"sql": sql, "series": "quarter"})
    page.goto(f"{at('tool:show_chart', server='default')}?{query}")
    page.get_by_role("button", name="Run").click()
    (entries := page.frame_locator("#trial iframe").locator("#legend li")).nth(1).wait_for()
    assert entries.all_inner_texts() == ["1", "4"]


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


def test_a_jobs_page_owns_up_to_a_sign_out_and_try_it_cancels(page, job, demo):
    with page.context.browser.new_context(base_url=demo.site) as context:
        other = context.new_page()
        log_in(other, "admin", "for-tests")
        other.goto(f"{ROOT}job/?state__exact=running")
        other.locator("#result_list tbody a").first.click()
        wait_for(other, "#job", "Running")
        with context.new_page() as tab:
            tab.goto("/admin/")
            tab.get_by_role("button", name="Log out").click()
            wait_for(other, "#mcp-failure", "logged out")
        assert other.get_by_text("Running").is_hidden()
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


@pytest.mark.parametrize(
    ("limit", "tool", "arguments"),
    [
        (
            "operation:shop.order.create",
            "create_record",
            {"model": "shop.order", "values": {"customer": 2}},
        ),
        ("tool:shipping_cost", "shipping_cost", {"order": 7}),
    ],
)
def test_a_token_can_use_what_it_is_limited_to(page, demo, limit, tool, arguments):
    page.goto(f"{ROOT}token/add/")
    page.fill("#id_owner", "admin")
    page.select_option("#id_components_from", limit)
    page.get_by_role("button", name="Choose selected").click()
    page.get_by_role("button", name="Create token").click()
    assert limit in page.inner_text("#limits")
    reply = httpx.post(
        f"{demo.site}/mcp",
        json=CALL | {"params": {"name": tool, "arguments": arguments}},
        headers={"Authorization": f"Bearer {page.inner_text('#secret')}"},
    )
    assert not reply.json()["result"].get("isError"), reply.text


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


@pytest.mark.parametrize("width", [390, 1280])
def test_every_page_fits_a_phone_and_a_laptop(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    pages = ["switch/", "token/", "token/add/", "job/", "auditentry/", "viewas/?user=rep"]
    pages += [f"switch/default:{key}/change/" for key in ("tool:query_records", "model:shop.order")]
    for path in [*pages, "overview/"]:
        assert page.goto(ROOT + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == width, path
        edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        main = page.locator(".field-what, .mcp-main")
        assert max(main.evaluate_all(edges), default=0) <= width - 15, path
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
