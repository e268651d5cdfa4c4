"""Each way of laying out tenants, on a real server. Both tenants' users have the same keys."""

import asyncio
import itertools
import json
import os
from contextlib import ExitStack

import environ
import pytest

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
USERS = ["chain", "auth", "contenttypes", "admin"]
ALL = [*USERS, "mcp_app", "sessions"]
LAYOUTS = [
    pytest.param((None, ALL), id="databases"),
    pytest.param((None, ["chain"]), id="databases, shared users"),
    *(
        pytest.param(layout, id=name, marks=pytest.mark.services)
        for name, layout in {
            "databases, own users and shared tokens": (None, USERS),
            "schemas, Celery": (Postgres, ALL),
            "schemas, shared users": (Postgres, ["chain"]),
            "schemas, own users and shared tokens": (Postgres, USERS),
            "django-tenants": (DjangoTenants, ALL),
            "schemas on MariaDB": (MariaDB, ALL),
        }.items()
    ),
]

keys = itertools.count(100)


class Chain(Project):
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
        "MCP": {"RATE_LIMIT": "40/hour"},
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
        if has_worker := request.param == (Postgres, ALL):
            settings["CELERY_BROKER_URL"] = stack.enter_context(Redis()).url
        database = service and stack.enter_context(service())
        chain = Chain(
            folder, apps=[CHAIN], settings=settings, database_url=service and database.url
        )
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
    assert (await chain.call("east", token, "whoami")).succeeded == chain.shares_users
    await chain.act("east", "revoke", key)
    assert (await chain.call(None, token, "whoami")).succeeded != chain.shares_users


@in_loop
async def test_the_user_may_choose_the_tenant(chain):
    if not chain.shares_users:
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
