"""The demo in Chromium: its tour, its pages on a phone, and its chart inside the MCP Inspector."""

import json
import secrets
import time

import httpx
import pytest

from tests import node
from tests.admin.browser import new_page, signed_in
from tests.services import free_port

BY_STATUS = "SELECT status, COUNT(*) AS orders FROM shop_order GROUP BY 1"
NPM_CLIENTS = ["@modelcontextprotocol/client@2.6", "@modelcontextprotocol/inspector@2.19"]

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]


@pytest.fixture
def context(demo):
    with signed_in(demo.site, "admin", demo.welcome.password) as context:
        yield context


def ask(page, number):
    step = page.locator(".step").nth(number)
    step.get_by_role("button", name="Ask as").click()
    return step


def test_a_newcomer_follows_the_tour(demo, context):
    page = new_page(context.browser.new_context())
    page.goto(demo.welcome.tour)

    chart = ask(page, 0).frame_locator("iframe")
    chart.locator("svg path.line").nth(2).wait_for()
    assert "mcp_" not in page.url
    with page.expect_download() as download:
        chart.get_by_role("button", name="CSV").click()
    assert "coffee" in download.value.path().read_text()

    chart = ask(page, 1).frame_locator("iframe")
    chart.get_by_role("button", name="Table").click()
    chart.locator("th button").first.click()
    assert chart.locator("td:first-child").all_inner_texts() == [
        "Germany",
        "Ireland",
        "Netherlands",
    ]

    cells = ask(page, 2).frame_locator("iframe").locator("tbody tr")
    cells.nth(11).wait_for()
    assert "invoices@" not in "".join(cells.all_inner_texts())

    step = ask(page, 3)
    step.get_by_role("button", name="Confirm").click()
    step.get_by_role("button", name="Undo").click()
    step.get_by_text("Undone: ").wait_for()
    assert json.loads(step.locator("[role=status] pre").inner_text())["rows"][0]["after"] == {
        "note": ""
    }

    step, approver = ask(page, 4), context.new_page()
    approver.goto(step.get_by_role("link").get_attribute("href"))
    approver.get_by_role("button", name="Approve").click()
    step.get_by_role("button", name="See what was decided").click()
    step.get_by_text("Order 1495 was refunded").wait_for()

    assert httpx.get(ask(page, 5).get_by_role("link").get_attribute("href")).content[:2] == b"PK"
    assert page.problems == []


def test_no_page_overflows_a_phone(context):
    page = context.new_page()
    page.set_viewport_size({"width": 360, "height": 700})
    paths = "/ /orders/ /orders/7/ /orders/new/ /customers/ /customers/1/ /search/?q=7 /tour/"
    for path in paths.split():
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_the_admin_tries_a_chart(context):
    page = context.new_page()
    page.goto("/admin/mcp_app/switch/default:tool:show_chart/change/")
    page.get_by_label("Sql").fill(BY_STATUS)
    page.get_by_role("button", name="Run").click()
    page.frame_locator("iframe").locator("svg .figure").nth(4).wait_for()


@pytest.fixture
def inspector(demo, tmp_path):
    folder = node.install("clients", *NPM_CLIENTS)
    ports = {
        f"{name}_PORT": str(free_port()) for name in ("CLIENT", "MCP_SANDBOX", "MCP_APP_ORIGIN")
    }
    secret, site = secrets.token_hex(), f"http://127.0.0.1:{ports['CLIENT_PORT']}"
    env = node.environment(folder) | ports | {"HOME": str(tmp_path), "HOST": "127.0.0.1"}
    env |= {"MCP_AUTO_OPEN_ENABLED": "false", "MCP_INSPECTOR_API_TOKEN": secret}
    env |= {"MCP_INSPECTOR_SECRET_STORE": "memory"}
    command = ["mcp-inspector", "--web", "--transport", "http", "--server-url", f"{demo.site}/mcp"]
    command += ["--header", f"Authorization: Bearer {demo.welcome.token}"]
    with demo.running(*command, env=env) as log:
        while "up and running" not in log():
            time.sleep(0.1)
        yield site, secret


def test_inspector_renders_the_app(inspector, context):
    site, secret = inspector
    page = context.new_page()
    page.goto(f"{site}?MCP_INSPECTOR_API_TOKEN={secret}")
    page.get_by_role("switch").click(force=True)
    page.get_by_text("Apps", exact=True).click()
    page.get_by_text("show_chart").first.click()
    for name, text in {"sql": BY_STATUS, "title": "<b>Orders</b>"}.items():
        page.get_by_role("textbox", name=name, exact=True).fill(text)
    page.get_by_role("button", name="Open App").click()

    app = page.frame_locator("iframe").frame_locator("iframe")
    app.locator("svg .figure").nth(4).wait_for()
    assert app.locator("h1").inner_text() == "<b>Orders</b>"
    assert {"Status", "Orders", "shipped"} <= set(app.locator("svg text").all_text_contents())
