"""Each way of laying out tenants, on a real server. Both tenants' users have the same keys."""

import asyncio
import itertools
import json
import os
import re
from contextlib import ExitStack
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import environ
import httpx
import pytest

from tests.auth.flows import CALLBACK, CHALLENGE, VERIFIER
from tests.environments import environment
from tests.live import Project
from tests.production.wire import LIST_CHANGED, TASKS, Wire, in_loop, message
from tests.services import MariaDB, Postgres, Redis
from tests.settings import MIDDLEWARE
from tests.tenants.chain.tenancy import TENANTS


class DjangoTenants(Postgres):
    """PostgreSQL, reached through that package's database backend."""

    def prepare(self, chain):
        python = environment("django-tenants", "django-tenants", "--no-deps")
        (packages,) = python.parent.parent.glob("lib/*/site-packages")
        chain.env["PYTHONPATH"] += f"{os.pathsep}{packages}"
        database = environ.Env.db_url_config(self.url, "django_tenants.postgresql_backend")
        settings = json.loads(chain.env["LIVE_SETTINGS"]) | {"DATABASES": {"default": database}}
        chain.env["LIVE_SETTINGS"] = json.dumps(settings)


CHAIN = "tests.tenants.chain"
USERS = ["chain", "auth", "contenttypes", "admin", "oauth2_provider"]
ALL = [*USERS, "mcp_app", "sessions"]
ALL_BUT_OAUTH = [app for app in ALL if app != "oauth2_provider"]
LAYOUTS = [
    pytest.param((None, ALL), id="databases"),
    pytest.param((None, ["chain"]), id="databases, shared users"),
    *(
        pytest.param(layout, id=name, marks=pytest.mark.services)
        for name, layout in {
            "databases, own users and shared tokens": (None, USERS),
            "schemas, shared OAuth, Celery": (Postgres, ALL_BUT_OAUTH),
            "schemas, shared users": (Postgres, ["chain"]),
            "schemas, own users and shared tokens": (Postgres, USERS),
            "schemas, shared users and own tokens": (Postgres, ["chain", "mcp_app"]),
            "django-tenants": (DjangoTenants, ALL),
            "schemas on MariaDB": (MariaDB, ALL),
        }.items()
    ),
]

ACCOUNT, ADMIN = "/mcp/account/", "/admin/mcp_app/"

keys = itertools.count(100)


class Browser(httpx.Client):
    """Logged in as the superuser who has this key in this tenant."""

    def __init__(self, chain, tenant, key):
        headers = {"X-Tenant": tenant} if tenant else {}
        super().__init__(base_url=chain.web.base, headers=headers, trust_env=False, timeout=30)
        self.key = key

    def __enter__(self):
        super().__enter__().get(f"/log-in/{self.key}").raise_for_status()
        return self

    def read(self, path, **query):
        return self.get(path, params=query).raise_for_status().text

    def submit(self, path, **data):
        response = self.post(path, data=data, headers={"X-CSRFToken": self.cookies["csrftoken"]})
        assert not response.is_error, response.text
        return response

    def connect_a_client(self, name):
        metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        client = self.post("/mcp/oauth/register", json=metadata | {"client_name": name}).json()
        common = {"client_id": client["client_id"], "redirect_uri": CALLBACK}
        asked = {"response_type": "code", "code_challenge_method": "S256"}
        url = httpx.URL(
            "/mcp/oauth/authorize", params=common | asked | {"code_challenge": CHALLENGE}
        )
        code = httpx.URL(self.submit(url, allow="write").headers["Location"]).params["code"]
        grant = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
        first = self.submit("/mcp/oauth/token", **common, **grant).json()
        renewal = {"grant_type": "refresh_token", "refresh_token": first["refresh_token"]}
        return self.submit("/mcp/oauth/token", **common, **renewal).json()["access_token"]


class Chain(Project):
    def browse(self, key, tenants=TENANTS):
        return [Browser(self, tenant, key) for tenant in tenants]

    def connect(self, tenant, token, path="/mcp"):
        return Wire(self.web.base + path, token, headers={"X-Tenant": tenant} if tenant else {})

    async def act(self, tenant, *action):
        with self.connect(tenant, None, "/act") as wire:
            return (await wire.post(action)).json

    async def sign_up(self):
        """Return a new key, and each tenant's token for the user who has it there."""
        key = next(keys)
        return key, {t: await self.act(t, "issue", key, f"{t}-{key}") for t in TENANTS}

    async def call(self, tenant, token, tool, **arguments):
        with self.connect(tenant, token) as wire:
            return await wire.call(tool, **arguments)


@pytest.fixture(scope="module", params=LAYOUTS)
def chain(request, tmp_path_factory):
    (service, per_tenant), folder = request.param, tmp_path_factory.mktemp("chain")
    settings = {
        "PER_TENANT": per_tenant,
        "SCHEMA_PREFIX": service and "chain",
        # After AuthenticationMiddleware, where projects usually add theirs.
        "MIDDLEWARE": [*MIDDLEWARE, f"{CHAIN}.tenancy.middleware"],
        "ROOT_URLCONF": f"{CHAIN}.site",
        "MCP": {"RATE_LIMIT": "40/hour", "OAUTH": True},
    }
    if not service:
        settings["DATABASE_ROUTERS"] = [f"{CHAIN}.tenancy.Router"]
        settings["DATABASES"] = {
            name: {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": str(folder / name),
                "OPTIONS": {"transaction_mode": "IMMEDIATE"},
            }
            for name in ("default", *TENANTS)
        }
    with ExitStack() as stack:
        if has_worker := request.param == (Postgres, ALL_BUT_OAUTH):
            settings["CELERY_BROKER_URL"] = stack.enter_context(Redis()).url
        database = service and stack.enter_context(service())
        apps = [CHAIN, "oauth2_provider"]
        chain = Chain(folder, apps=apps, settings=settings, database_url=service and database.url)
        if service is DjangoTenants:
            database.prepare(chain)
        stack.enter_context(chain).shell(f"from {CHAIN} import site; site.install()")
        if has_worker:
            chain.start("celery", "--app", f"{CHAIN}.celery", "worker", "--pool", "solo")
        chain.web = chain.serve("uvicorn")
        chain.shares_users, chain.shares_tables = (a not in per_tenant for a in ("auth", "mcp_app"))
        yield chain
        logs = "".join(running.log.read_text() for running in chain.running)
        assert "Traceback" not in logs


@in_loop
async def test_a_token_serves_its_own_user_in_its_own_tenant_alone(chain):
    key, tokens = await chain.sign_up()
    for tenant, other in (TENANTS, TENANTS[::-1]):
        name = f"{'east' if chain.shares_users else tenant}-{key}"
        assert (await chain.call(tenant, tokens[tenant], "whoami")).value == name
        assert (await chain.call(other, tokens[tenant], "whoami")).status == 401
        assert (await chain.call(None, tokens[tenant], "whoami")).status == 401


@in_loop
async def test_a_token_from_outside_any_tenant_serves_those_that_share_its_user(chain):
    key, _ = await chain.sign_up()
    token = await chain.act(None, "issue", key, f"operator-{key}")
    assert (await chain.call(None, token, "whoami")).succeeded
    is_shared = chain.shares_users and chain.shares_tables
    assert (await chain.call("east", token, "whoami")).succeeded == is_shared
    await chain.act("east", "revoke", key)
    assert (await chain.call(None, token, "whoami")).succeeded != is_shared


@in_loop
async def test_the_user_may_choose_the_tenant(chain):
    if not (chain.shares_users and chain.shares_tables):
        pytest.skip("The tenant must be known before the user is.")
    key = next(keys)
    tokens = {tenant: await chain.act(tenant, "issue", key, "roamer", "west") for tenant in TENANTS}
    assert (await chain.call("the user's", tokens["west"], "notes")).value == ["note of west"]
    assert (await chain.call("the user's", tokens["east"], "notes")).status == 401


@in_loop
async def test_calls_at_once_and_jobs_see_their_own_tenant(chain):
    _, tokens = await chain.sign_up()
    work = [(tenant, tool) for tool in ["notes"] * 8 + ["notes_later"] for tenant in TENANTS]
    replies = await asyncio.gather(*(chain.call(t, tokens[t], tool) for t, tool in work))
    assert [reply.value for reply in replies] == [[f"note of {tenant}"] for tenant, _ in work]


@in_loop
async def test_a_link_gives_its_own_tenants_rows_whichever_the_browser_names(chain):
    _, tokens = await chain.sign_up()
    for tenant in TENANTS:
        query = {"model": "chain.note", "fields": ["text"], "export": "csv"}
        reply = await chain.call(tenant, tokens[tenant], "query_records", **query)
        url = reply.json["result"]["structuredContent"]["url"]
        for headers in {}, {"X-Tenant": "west"}:
            with urlopen(Request(chain.web.base + urlsplit(url).path, headers=headers)) as file:
                assert file.read().decode("utf-8-sig").splitlines() == ["text", f"note of {tenant}"]


@in_loop
async def test_a_job_and_a_session_are_unknown_in_another_tenant(chain):
    _, tokens = await chain.sign_up()
    east, west = (chain.connect(tenant, tokens[tenant]) for tenant in TENANTS)
    with east, west:
        started = await east.ask("tools/call", {"name": "notes_later"}, TASKS)
        task = {"taskId": started.json["result"]["taskId"]}
        assert (await east.ask("tasks/get", task, TASKS)).succeeded
        assert not (await west.ask("tasks/get", task, TASKS)).succeeded
        await east.initialize()
        west.headers["Mcp-Session-Id"] = east.headers["Mcp-Session-Id"]
        assert (await east.post(message("ping", {}))).status == 200
        assert (await west.post(message("ping", {}))).status == 404


@in_loop
async def test_a_switch_a_change_and_a_revocation_reach_their_own_tenants_streams(chain):
    key, tokens = await chain.sign_up()
    east, west = (chain.connect(tenant, tokens[tenant]) for tenant in TENANTS)
    with east, west:
        for wire in (east, west):
            await wire.listen("django://chain/note")
        await chain.act("east", "switch", False)
        assert await east.next() == LIST_CHANGED
        assert not (await chain.call("east", tokens["east"], "spare")).succeeded
        assert (await chain.call("west", tokens["west"], "spare")).succeeded
        await chain.act("west", "annotate", "changed")
        assert await west.next() == "notifications/resources/updated"
        await chain.act("east", "revoke", key)
        assert await east.next() is None
        assert (await chain.call("west", tokens["west"], "spare")).succeeded
    await chain.act("west", "annotate", "note of west")


@in_loop
async def test_a_switch_outside_any_tenant_holds_in_all_that_share_its_table(chain):
    _, tokens = await chain.sign_up()
    await chain.act("west", "switch", True)
    await chain.act(None, "switch", False)
    assert (await chain.call("west", tokens["west"], "spare")).succeeded != chain.shares_tables
    await chain.act(None, "switch", None)


@in_loop
async def test_a_call_is_counted_and_logged_in_its_own_tenant(chain):
    _, tokens = await chain.sign_up()
    for _ in range(40):
        await chain.call("west", tokens["west"], "whoami")
    assert (await chain.call("west", tokens["west"], "whoami")).status == 429
    await chain.call("east", tokens["east"], "query_records", model="chain.note", search="beacon")
    async with asyncio.timeout(10):
        while not await chain.act("east", "logged", "beacon"):
            await asyncio.sleep(0.1)
    assert [await chain.act(tenant, "logged", "beacon") for tenant in ("west", None)] == [0, 0]


@in_loop
async def test_deleting_a_user_deletes_their_tokens_and_no_namesakes(chain):
    key, tokens = await chain.sign_up()
    await chain.act("east", "delete", key)
    await chain.act("east", "issue", key, f"heir-{key}")
    assert (await chain.call("east", tokens["east"], "whoami")).status == 401
    assert (await chain.call("west", tokens["west"], "whoami")).succeeded != chain.shares_users


@in_loop
async def test_a_later_user_with_the_same_key_does_not_inherit_tokens(chain):
    key, tokens = await chain.sign_up()
    await chain.act("east", "wipe", key)
    await chain.act("east", "issue", key, f"heir-{key}")
    assert (await chain.call("east", tokens["east"], "whoami")).status == 401


@in_loop
async def test_an_oauth_connection_belongs_to_its_own_tenant(chain):
    key, _ = await chain.sign_up()
    await chain.act(None, "issue", key, f"operator-{key}")
    east, west = chain.browse(key)
    with east, west:
        token = east.connect_a_client("Eastern assistant")
        assert (await chain.call("east", token, "whoami")).value == f"east-{key}"
        assert (await chain.call("east", token, "notes_later")).value == ["note of east"]
        assert [(await chain.call(t, token, "whoami")).status for t in ("west", None)] == [401, 401]
        assert "Eastern assistant" not in west.read(ACCOUNT)
        client = re.search(r'name="client" value="(\d+)"', east.read(ACCOUNT))[1]
        west.submit(ACCOUNT, client=client)
        assert (await chain.call("east", token, "whoami")).succeeded
        east.submit(ACCOUNT, client=client)
        assert (await chain.call("east", token, "whoami")).status == 401


@in_loop
async def test_the_pages_issue_and_show_their_own_tenants_tokens(chain):
    key, _ = await chain.sign_up()
    east, west = chain.browse(key)
    with east, west:
        for page in (
            east.submit(ACCOUNT, issue="", name=f"laptop-{key}"),
            east.submit(f"{ADMIN}token/add/", owner=f"east-{key}", name=f"desk-{key}"),
        ):
            token = re.search(r"mcp_[\w-]{43}", page.text)[0]
            assert (await chain.call("east", token, "whoami")).value == f"east-{key}"
            assert (await chain.call("west", token, "whoami")).status == 401
        for path in (ACCOUNT, f"{ADMIN}token/", f"{ADMIN}viewas/"):
            assert [f"desk-{key}" in each.read(path) for each in (east, west)] == [True, False]
        assert f"desk-{key}" in east.read(f"{ADMIN}token/", q=f"east-{key}", state="active", o=2)
        assert "chain.note" in east.read(f"{ADMIN}viewas/", user=f"east-{key}")
        tried = east.submit(f"{ADMIN}switch/default:tool:notes/try/", run="")
        assert "note of east" in tried.text
        for name in ("overview", "switch", "job", "auditentry"):
            east.read(f"{ADMIN}{name}/")


@in_loop
async def test_a_switchs_history_is_its_own_tenants(chain):
    key, _ = await chain.sign_up()
    east, west = chain.browse(key)
    with east, west:
        east.submit(f"{ADMIN}switch/default:tool:whoami/change/", description="Eastern words")
        pages = [each.read(f"{ADMIN}switch/default:tool:whoami/history/") for each in (east, west)]
        assert ["Eastern words" in page for page in pages] == [True, False]
        recent = re.search(r'href="([^"]*whoami[^"]*)"', east.read("/admin/"))[1]
        assert "Eastern words" in east.read(recent)


@in_loop
async def test_a_tenants_admin_does_not_pretend_to_lift_what_is_set_outside(chain):
    if not chain.shares_tables:
        pytest.skip("Nothing is set outside.")
    key, _ = await chain.sign_up()
    await chain.act(None, "switch", False)
    with Browser(chain, "east", key) as east:
        assert "Off for all tenants" in east.read(f"{ADMIN}switch/")
        east.submit(f"{ADMIN}switch/", action="switch_on", _selected_action="default:tool:spare")
        assert "Switched on 0 components." in east.read(f"{ADMIN}switch/")
    await chain.act(None, "switch", None)


@in_loop
async def test_a_group_outside_any_tenant_is_not_a_tenants_group_with_the_same_key(chain):
    key, tokens = await chain.sign_up()
    await chain.act("west", "switch", True)
    await chain.act("west", "join", key)
    await chain.act(None, "restrict", [key])
    is_open = chain.shares_users or not chain.shares_tables
    assert (await chain.call("west", tokens["west"], "spare")).succeeded == is_open
    await chain.act(None, "restrict", [])
