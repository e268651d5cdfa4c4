"""The same day's work on hosts that differ, in order: the last tests rest on the first."""

import asyncio
import json
import re
from contextlib import ExitStack
from urllib.parse import urljoin

import httpx
import pytest
from websockets.sync.client import connect

from tests.auth.flows import CALLBACK, CHALLENGE, VERIFIER
from tests.hosts.hosting import EMAIL, Host
from tests.services import Postgres, Redis

INVOICES = {"model": "firm.invoice"}


@pytest.fixture(
    scope="module",
    params=[
        "split-runserver",
        "bare-gunicorn",
        "replicated-runserver",
        pytest.param("celery-uvicorn", marks=pytest.mark.services),
    ],
)
def host(request, tmp_path_factory):
    name, program = request.param.split("-")
    with ExitStack() as stack:
        options = services(stack) if name == "celery" else {}
        host = stack.enter_context(Host(tmp_path_factory.mktemp(name), name, **options))
        host.name, host.has_channels = name, name in ("split", "celery")
        host.open(program)
        if name == "celery":
            host.start("celery", "-A", "tests.hosts.firm.celery", "worker", "-c", "1")
        yield host


def services(stack):
    postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
    _, url = map(postgres.create_database, ["accounts", "books"])
    return {"databases": url.replace("/books", "/{}"), "settings": {"CELERY_BROKER_URL": redis.url}}


def converse(host, *calls, **options):
    """Return each call's structured result, and the progress that was heard."""
    heard = []

    async def hear(done, total, message):
        heard.append(done)

    async def main():
        async with host.connect(**options) as client:
            return [await client.call_tool(*call, progress_callback=hear) for call in calls]

    results = asyncio.run(main())
    for result in results:
        assert not result.is_error, (result.content, host.web.log.read_text())
    return [r.structured_content or json.loads(r.content[0].text) for r in results], heard


def test_questions_are_answered_in_local_time(host):
    march = {"issued_at__gte": "2026-03-01", "issued_at__lt": "2026-02-28T18:00Z"}
    by_month = {"group_by": ["month(issued_at)"], "metrics": {"sum": "sum(amount)"}}
    (found, summed, *counted), _ = converse(
        host,
        ("query_records", INVOICES | {"filter": march}),
        ("aggregate_records", INVOICES | by_month),
        *(("issued_since", {"moment": moment}) for moment in march.values()),
        ("issued_since", {"moment": "2026-02-28T17:00Z"}),
    )
    assert [row["id"] for row in found["rows"]] == [1, 2, 3, 4]
    assert found["rows"][0]["issued_at"].startswith("2026-03-01T02:30:00")
    assert summed["rows"] == [{"month(issued_at)": "2026-03-01", "sum": "40.00"}]
    assert [count["result"] for count in counted] == [4, 0, 4]


def test_writes_are_read_back_from_the_primary(host):
    values = {"amount": "7.50", "issued_at": "2026-04-01T00:00Z"}
    (made, changed, _), _ = converse(
        host,
        ("create_record", INVOICES | {"values": values}),
        ("update_record", INVOICES | {"pk": 6, "values": {"amount": 8}}),
        ("delete_record", INVOICES | {"pk": 6}),
    )
    assert made["record"]["issued_at"].startswith("2026-04-01T09:00:00")
    assert changed["record"] == made["record"] | {"amount": "8.00"}


def test_views_see_the_path_that_a_browser_would_ask_for(host):
    calls = ("invoice_page", {"pk": 1}), ("waive", {"pk": 2})
    (page, waived), _ = converse(host, *calls, **{"Accept-Language": "de"})
    path = {"bare": "/firm", "replicated": ""}.get(host.name, "/de") + "/invoices/1/"
    assert page == {"amount": "10.00", "link": path, "path": path}
    assert waived == {"waived": 1}


@pytest.mark.parametrize(("mode", "invoice"), [("auto", 3), ("legacy", 4)])
def test_a_question_and_a_job_speak_the_callers_language(host, mode, invoice):
    calls = ("reprice", {"invoice": invoice, "amount": 20}), ("close_books", {"invoice": invoice})
    (answer, closed), heard = converse(host, *calls, mode=mode, **{"Accept-Language": "de"})
    yes = "Ja" if host.has_channels else "Yes"
    assert answer == {"result": yes}
    assert closed == {"result": [EMAIL, yes, "11.00" if host.name == "replicated" else "21.00"]}
    assert heard[-1] == 3


def test_a_switch_reaches_clients(host):
    async def main():
        async with host.connect() as client:
            if host.has_channels:
                async with client.listen(tools_list_changed=True) as events:
                    await asyncio.to_thread(host.manage, "mcp", "disable", "waive")
                    await asyncio.wait_for(anext(aiter(events)), 10)
            else:
                host.manage("mcp", "disable", "waive")
                await asyncio.sleep(0.2)
            return {tool.name for tool in (await client.list_tools()).tools}

    assert asyncio.run(main()) & {"waive", "reprice"} == {"reprice"}


def test_its_own_sockets_still_answer(host):
    if not host.has_channels:
        pytest.skip("This host has no sockets.")
    with connect(f"ws://127.0.0.1:{host.web.port}/echo", proxy=None) as socket:
        socket.send("hello")
        assert socket.recv(10) == "hello"


@pytest.fixture
def browser(host):
    if host.name == "bare":
        pytest.skip("This host has no pages.")
    root = f"{host.web.base}{'/de' if host.has_channels else ''}/admin/"
    with httpx.Client(base_url=root, timeout=30) as browser:
        browser.get("login/")
        submit(browser, "login/", username=EMAIL, password="owner")
        yield browser


def submit(browser, path, params=None, **form):
    form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
    response = browser.post(path, params=params, data=form)
    assert response.status_code < 400, response.text
    return response


def test_every_kind_of_admin_page_opens(host, browser):
    root = f"{browser.base_url}mcp_app/"
    waiting, seen = [root, f"{root}overview/health/"], set()
    while waiting:
        page = browser.get(url := waiting.pop(), follow_redirects=True)
        assert page.status_code == 200, (url, host.web.log.read_text())
        for link in re.findall(r'<a [^>]*?href="(/[^"?#]*)', page.text):
            kind = re.sub(r"/[\da-f]+/|(?<=:)[\w.]+(?=/)", "", url := urljoin(root, link))
            if url.startswith(root) and kind not in seen:
                seen.add(kind)
                waiting.append(url)
    assert len(seen) > 12
    assert "Bearer mcp_" in submit(browser, f"{root}token/add/", owner=EMAIL, name="Laptop").text
    trial = {"run": "Run", "argument-pk": 1}
    assert "10.00" in submit(browser, f"{root}switch/default:tool:invoice_page/try/", **trial).text
    submit(browser, f"{root}switch/default:tool:waive/switch/", enabled="1")


def test_a_client_signs_in_and_renews_its_token(host, browser):
    oauth = f"{host.web.url}/oauth"
    metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
    client = {"client_id": browser.post(f"{oauth}/register", json=metadata).json()["client_id"]}
    asked = {"response_type": "code", "code_challenge": CHALLENGE, "code_challenge_method": "S256"}
    approval = submit(browser, f"{oauth}/authorize", client | asked, allow="write")
    code = httpx.URL(approval.headers["location"]).params["code"]
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
    for _ in range(2):
        tokens = submit(browser, f"{oauth}/token", **client, **form).json()
        form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    [closed], _ = converse(host, ("close_books", {"invoice": 1}), token=tokens["access_token"])
    assert closed["result"][0] == EMAIL
    assert "Disconnect" in browser.get(f"{oauth}/connections", follow_redirects=True).text


def test_nothing_was_logged_and_its_commands_still_work(host):
    host.web.stop()  # Which writes the last of the audit log.
    for running in host.running:
        assert "Traceback" not in running.log.read_text()
        assert "RuntimeWarning" not in running.log.read_text()
    host.run("keep_house", str(host.folder))
