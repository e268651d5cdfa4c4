"""A user's own page."""

from datetime import timedelta

import pytest
from django.contrib.auth import get_user_model
from django.test import Client as Browser
from django.utils import timezone

from mcp_app import ProtocolError, ToolError
from mcp_app.core.addresses import CLIENTS
from mcp_app.models import Token
from mcp_app.testing import Client
from tests.admin.pages import MARKUP, assert_inert, fields_of, parse, text, texts
from tests.auth.flows import BROWSER

PAGE = "/mcp/account/"
NEW = "form:has([name=issue])"


@pytest.fixture
def browser(client, user):
    client.force_login(user)
    return client


@pytest.fixture(autouse=True)
def declared(server):
    server.tool(name="read", read_only=True)(lambda: 1)
    server.tool(name="secret", permission="auth.view_group")(lambda: 1)

    @server.tool
    def fail():
        raise ToolError("Out of stock.")


@pytest.mark.parametrize("path", [PAGE, PAGE[:-1]])
def test_anyone_who_is_logged_in_gets_the_text_for_each_client(browser, path):
    page = browser.get(path)
    assert texts(page, "summary") == list(CLIENTS.values())
    assert "http://testserver/mcp --header 'Authorization: Bearer YOUR_TOKEN'" in text(page, "pre")


@pytest.mark.parametrize(("login", "leads_to"), [(None, "/admin/login/"), ("/sso/", "/sso/")])
def test_a_stranger_is_sent_to_a_login_page_that_the_project_has(client, settings, login, leads_to):
    settings.LOGIN_URL = login or settings.LOGIN_URL
    assert client.get(PAGE)["Location"] == f"{leads_to}?next={PAGE}"


def test_a_browser_at_the_endpoint_is_led_here(browser):
    assert browser.get("/mcp", headers=BROWSER)["Location"] == PAGE
    assert browser.get("/mcp", headers={"Accept": "text/event-stream"}).status_code == 401


def test_the_style_needs_no_static_files_and_no_login(browser):
    link = parse(browser.get(PAGE)).select_one("link[rel=stylesheet]")["href"]
    reply = Browser().get(link)
    assert (reply["Content-Type"], "color-scheme" in reply.text) == ("text/css", True)


def test_a_project_that_is_only_an_api_says_so(client, settings):
    settings.MIDDLEWARE = settings.TEMPLATES = []
    page = client.get(PAGE)
    assert (page.status_code, "ask for a token" in page.text) == (403, True)


def test_a_user_sees_and_revokes_only_their_own_tokens(browser, server, user, admin_user):
    mine, secret = Token.objects.issue(user, name=MARKUP, read_only=True, components=["tool:read"])
    theirs, _ = Token.objects.issue(admin_user, name="Theirs")
    client = Client(token=secret, server=server)
    client.call("read")
    page = browser.get(PAGE)
    assert_inert(page)
    (shown,) = texts(page, "#tokens section")
    assert "It may read only Limited to tool:read Expires Never" in shown
    assert "Last used Never" not in shown
    for key in (theirs.pk, mine.pk, "x"):
        browser.post(PAGE, {"token": key})
    assert list(Token.objects.usable()) == [theirs]
    with pytest.raises(ProtocolError, match="revoked"):
        client.call("read")


def test_issuing_takes_the_permission_and_is_for_oneself(browser, server, user, admin_user, grant):
    assert not texts(browser.get(PAGE), NEW)
    assert browser.post(PAGE, {"issue": ""}).status_code == 403
    grant(user, "mcp_app.add_token")
    form = {"issue": "", "read_only": "on", "user": admin_user.pk, "owner": "admin"}
    page = browser.post(PAGE, fields_of(browser.get(PAGE), NEW) | form)
    assert Token.objects.get().user == user
    assert set(Client(token=text(page, "#secret"), server=server).tools()) == {"read"}
    assert "It acts as clerk It may read only" in text(page, "dl")
    assert "no-store" in page["Cache-Control"]


def test_one_copy_of_the_form_makes_one_token(browser, user, grant):
    grant(user, "mcp_app.add_token")
    form = fields_of(browser.get(PAGE), NEW) | {"issue": "", "read_only": "on"}
    first, double_click = (text(browser.post(PAGE, form), "#secret") for _ in range(2))
    assert first == double_click != ""
    assert not text(browser.post(PAGE, form | {"read_only": ""}), "#secret")
    Token.objects.update(created_at=timezone.now() - timedelta(minutes=1))
    assert "already made" in text(browser.post(PAGE, form), "h1")
    Token.objects.get().delete()
    assert not text(browser.post(PAGE, form), "#secret")
    assert not Token.objects.exists()


def test_recent_calls_are_ones_own_and_tell_no_more_than_the_client_heard(
    browser, server, user, admin_user
):
    Client(admin_user, server=server).call("read")
    client = Client(user, server=server)
    client.call("fail")
    with pytest.raises(ProtocolError):
        client.call("secret")
    refused, failed = texts(browser.get(PAGE), "#calls tr")
    assert ("tool:fail" in failed, "Refused" in refused) == (True, True)
    assert "tool:secret" not in refused


def test_another_site_cannot_revoke(user):
    Token.objects.issue(user)
    browser = Browser(enforce_csrf_checks=True)
    browser.force_login(user)
    page = browser.post(PAGE, {"token": Token.objects.get().pk})
    assert (page.status_code, "out of date" in page.text) == (403, True)
    assert Token.objects.usable().exists()


def logs_in_by_header(get_response):
    def middleware(request):
        request.user = get_user_model().objects.get()
        return get_response(request)

    return middleware


@pytest.mark.parametrize(
    ("scheme", "status"), [("Bearer", 302), ("Token", 302), ("JWT", 302), ("Basic", 200)]
)
def test_an_api_token_that_middleware_accepts_is_not_the_person(
    client, user, settings, scheme, status
):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.logs_in_by_header"]
    assert client.get(PAGE, headers={"Authorization": f"{scheme} abc"}).status_code == status
