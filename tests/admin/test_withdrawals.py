"""What is taken back in Chromium at one process holds at another, on PostgreSQL and Redis."""

import time
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

import httpx
import pytest

from tests.admin.browser import new_page, signed_in
from tests.admin.pages import COMPONENTS, ROOT, at
from tests.auth.flows import CHALLENGE, VERIFIER
from tests.demo.users import OfficialClient, Terminal
from tests.services import Postgres, Redis

pytestmark = pytest.mark.services

PASSWORD = "for-tests"
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    """People use the first, and clients the second."""
    with ExitStack() as stack:
        data = tmp_path_factory.mktemp("demo")
        first, second = Terminal.in_demo(data), Terminal.in_demo(data)
        shared = {
            "DATABASE_URL": stack.enter_context(Postgres()).url,
            "REDIS_URL": stack.enter_context(Redis()).url,
            "DJANGO_SETTINGS_MODULE": "tests.admin.strict.settings",
            "DEMO_PASSWORD": PASSWORD,
            "PUBLIC_URL": first.site,
            "OAUTH": "true",
        }
        for terminal in (first, second):
            terminal.options["env"] |= shared
        first.manage("demo")
        for terminal in (first, second):
            stack.enter_context(terminal.serving())
        yield first, second


@pytest.fixture(scope="module")
def connected(processes):
    first, second = processes
    with OfficialClient(second.site, first.manage("mcp", "token", "admin")) as client:
        yield client


@pytest.fixture(scope="module")
def operator(processes):
    with signed_in(processes[0].site, "admin", PASSWORD) as context:
        yield context


@pytest.fixture
def page(operator):
    with new_page(operator) as page:
        yield page
        assert page.problems == []


@pytest.fixture
def rep(operator, processes):
    """A browser of someone who is not staff, and has opened the endpoint's address."""
    with operator.browser.new_context(base_url=processes[0].site) as context:
        context.route("**/callback?*", lambda route: route.fulfill(body="Back at the client."))
        page = new_page(context)
        page.goto("/mcp")
        log_in(page, "rep")
        page.wait_for_url("**/mcp/account/")
        yield page
        assert page.problems == []


def log_in(page, username):
    page.fill("[name=username]", username)
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    page.locator("[name=password]").wait_for(state="detached")


@pytest.fixture
def tools(processes):
    """What a token is offered at the second process: nothing, if it is refused."""

    def tools(token):
        headers = {"Authorization": f"Bearer {token}"}
        reply = httpx.post(f"{processes[1].site}/mcp", json=LIST, headers=headers, timeout=30)
        assert reply.status_code in (200, 401)
        return {tool["name"] for tool in reply.json().get("result", {}).get("tools", ())}

    return tools


def flip(page, name, *, to):
    page.get_by_role("switch", name=name, exact=True, checked=not to).click()
    page.get_by_role("switch", name=name, exact=True, checked=to).wait_for()
    time.sleep(0.2)  # The time that the manual allows another process.


def test_a_tool_and_all_writes_are_withdrawn(page, connected):
    page.goto(COMPONENTS)
    for name, tool, off in (
        ("shop_search", "shop_search", False),
        ("Read-only", "refund_order", True),
    ):
        for state in (off, not off):
            flip(page, name, to=state)
            connected.do("wait_for_list_changed")
            assert (tool in connected.tools()) is (state is not off)


def test_a_field_is_found_switched_off_and_masked(page, connected):
    def product():
        return connected.data("query_records", model="shop.product", limit=1)["rows"][0]

    sku = product()["sku"]
    page.goto(f"{COMPONENTS}?q=sku")
    flip(page, "shop.product.sku", to=False)
    assert "restock_product" in page.inner_text("tr:has-text('shop.product.sku') .mcp-caveat")
    assert "sku" not in product()
    assert "no field" in connected.refusal(
        "query_records", model="shop.product", filter={"sku": sku}
    )
    assert sku not in str(connected.read("django://shop/product"))

    page.goto(at("model:shop.product", server="default"))
    flip(page, "shop.product.sku", to=True)
    assert not page.locator(".mcp-caveat").is_visible()
    flip(page, "Mask shop.product.sku", to=True)
    assert page.locator(".mcp-caveat").is_visible()
    assert product()["sku"].startswith("masked:")
    flip(page, "Mask shop.product.sku", to=False)
    assert product()["sku"] == sku


def test_a_user_revokes_their_token(page, rep, tools):
    page.goto(f"{ROOT}token/add/")
    page.fill("#id_owner", "rep")
    page.get_by_role("button", name="Create token").click()
    token = page.inner_text("#secret")
    assert "query_records" in tools(token)
    rep.reload()
    section = rep.locator("#tokens section", has_text=token[:8])
    section.get_by_text("Revoke", exact=True).click()
    with rep.expect_navigation():
        section.get_by_role("button", name="Yes, revoke it").click()
    assert tools(token) == set()
    while token[:8] not in page.goto(f"{ROOT}auditentry/?outcome=refused").text():
        time.sleep(0.2)  # Refusals are written in batches.


class Assistant:
    """An OAuth client, which talks to the second process."""

    def __init__(self, processes):
        self.base = f"{processes[1].site}/mcp/oauth"
        metadata = {"client_name": "Assistant", "token_endpoint_auth_method": "none"}
        metadata["redirect_uris"] = [f"{processes[0].site}/callback"]
        self.id = httpx.post(f"{self.base}/register", json=metadata).json()["client_id"]

    def ask(self, page):
        query = {"client_id": self.id, "response_type": "code", "state": uuid4().hex}
        query |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        page.goto(f"/mcp/oauth/authorize?{urlencode(query)}")

    def answer(self, page, button):
        page.get_by_role("button", name=button).click()
        page.wait_for_url("**/callback?*")
        return dict(parse_qsl(urlsplit(page.url).query)).get("code")

    def redeem(self, code):
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
        reply = httpx.post(f"{self.base}/token", data=form | {"client_id": self.id})
        return reply.json().get("access_token")


@pytest.mark.parametrize("last", ["Deny", "Read only"])
def test_the_last_answer_holds_after_back(rep, processes, tools, last):
    client = Assistant(processes)
    client.ask(rep)
    token = client.redeem(client.answer(rep, "Allow"))
    assert "update_record" in tools(token)
    rep.go_back()
    code = client.answer(rep, last)
    assert tools(token) == set()
    assert tools(client.redeem(code)) & {"query_records", "update_record"} == (
        {"query_records"} if code else set()
    )


def test_the_page_after_deny_says_so(rep, processes):
    # With no content at the client, the browser stays on our page.
    rep.route("**/callback?*", lambda route: route.fulfill(status=204))
    Assistant(processes).ask(rep)
    rep.get_by_role("button", name="Deny").click(no_wait_after=True)
    rep.get_by_role("heading", name="You denied the request").wait_for()


def test_one_of_two_namesakes_is_disconnected_with_its_codes(page, rep, processes, tools):
    client, namesake = Assistant(processes), Assistant(processes)
    namesake.ask(rep)
    assert namesake.id[:8] in rep.inner_text("main")
    kept = namesake.redeem(namesake.answer(rep, "Allow"))
    client.ask(rep)
    token = client.redeem(client.answer(rep, "Allow"))
    client.ask(rep)
    code = client.answer(rep, "Allow")
    rep.goto("/mcp/account/")
    section = rep.locator("#connections section", has_text=client.id[:8])
    with rep.expect_navigation():
        section.get_by_role("button", name="Disconnect").click()
    assert (tools(token), client.redeem(code)) == (set(), None)
    assert tools(kept)
    while client.id[:8] not in page.goto(f"{ROOT}auditentry/?outcome=refused").text():
        time.sleep(0.2)


def test_the_wrong_user_changes_and_the_other_tab_is_told(rep, processes):
    client, other_tab = Assistant(processes), rep.context.new_page()
    for tab in (other_tab, rep):
        client.ask(tab)
    rep.get_by_role("button", name="Not you?").click()
    log_in(rep, "admin")
    assert "admin" in rep.inner_text(".who")
    other_tab.get_by_role("button", name="Allow").click()
    other_tab.get_by_text("You are now logged in as admin").wait_for()
