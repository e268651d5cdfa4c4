"""Rights that are lost or gained while a stream is open. Each change is raw SQL, with no signal."""

import asyncio

import pytest

from tests.production.hosts import Ledger
from tests.production.wire import LIST_CHANGED, Wire, in_loop

AUTHENTICATORS = [
    "mcp_app.auth.tokens.token_authenticator",
    "tests.production.ledger.authenticators.by_email",
]
USER = "(SELECT id FROM auth_user WHERE username = %s)"
VIEW = "(SELECT id FROM auth_permission WHERE codename = 'view_entry')"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    settings = {"MCP": {"AUTHENTICATORS": AUTHENTICATORS}}
    with Ledger(tmp_path_factory.mktemp("streams"), settings=settings) as project:
        project.users = list(enumerate(project.make_users(30)))
        project.web = project.serve("uvicorn")
        yield project


@pytest.fixture
def newcomer(project):
    def newcomer():
        number, token = project.users.pop()
        return f"user-{number}", lambda: Wire(project.web.url, token)

    return newcomer


async def tool_names(wire):
    with wire:
        return {tool["name"] for tool in (await wire.ask("tools/list")).json["result"]["tools"]}


@pytest.mark.parametrize(
    "change",
    [
        f"UPDATE mcp_app_token SET revoked_at = '2020-01-01' WHERE user_id = {USER}",
        f"UPDATE mcp_app_token SET expires_at = '2020-01-01' WHERE user_id = {USER}",
        f"DELETE FROM mcp_app_token WHERE user_id = {USER}",
        "UPDATE auth_user SET is_active = false WHERE username = %s",
    ],
    ids=["revoked", "expired", "deleted", "deactivated"],
)
@in_loop
async def test_a_stream_ends_with_its_credential(project, newcomer, change):
    name, connect = newcomer()
    with connect() as wire, connect() as again:
        await wire.listen()
        project.sql(change, name)
        assert await wire.next(timeout=10) is None
        assert (await again.listen()).status == 401


@in_loop
async def test_a_sessions_stream_ends_too(project, newcomer):
    name, connect = newcomer()
    with connect() as wire:
        await wire.initialize()
        await wire.send(b"", method="GET")
        assert (await wire.begin()).status == 200
        project.sql("UPDATE auth_user SET is_active = false WHERE username = %s", name)
        async with asyncio.timeout(10):
            assert [event async for event in wire.events()] == []


@in_loop
async def test_a_stream_ends_when_the_projects_own_authenticator_says_so(project, newcomer):
    name, _ = newcomer()
    project.sql("UPDATE auth_user SET email = 'desk@example.com' WHERE username = %s", name)
    with Wire(project.web.url, "desk@example.com") as wire:
        await wire.listen()
        project.sql("UPDATE auth_user SET email = '' WHERE username = %s", name)
        assert await wire.next(timeout=10) is None


@in_loop
async def test_only_the_user_whose_permissions_change_hears_of_new_lists(project, newcomer):
    (name, connect), (_, connect_other) = newcomer(), newcomer()
    grant = (
        f"INSERT INTO auth_user_user_permissions (user_id, permission_id) VALUES ({USER}, {VIEW})"
    )
    with connect() as wire, connect_other() as other:
        await wire.listen()
        await other.listen()
        project.sql(f"DELETE FROM auth_user_groups WHERE user_id = {USER}", name)
        assert await wire.next() == LIST_CHANGED
        assert "balance" not in await tool_names(connect())
        project.sql(grant, name)
        assert await wire.next() == LIST_CHANGED
        assert "balance" in await tool_names(connect())
        with pytest.raises(TimeoutError):
            await other.next(timeout=0.1)


@in_loop
async def test_a_groups_lost_permission_silences_its_members_subscriptions(project, newcomer):
    name, connect = newcomer()
    project.sql("INSERT INTO auth_group (id, name) VALUES (99, 'Readers')")
    project.sql(f"INSERT INTO auth_group_permissions (group_id, permission_id) VALUES (99, {VIEW})")
    project.sql(f"UPDATE auth_user_groups SET group_id = 99 WHERE user_id = {USER}", name)
    with connect() as wire, Wire(project.web.url, project.token("root")) as writer:
        await wire.listen("django://ledger/entry")
        await writer.call("record", key="seen")
        assert await wire.next() == "notifications/resources/updated"
        project.sql("DELETE FROM auth_group_permissions WHERE group_id = 99")
        assert await wire.next() == LIST_CHANGED
        await writer.call("record", key="unseen")
        with pytest.raises(TimeoutError):
            await wire.next(timeout=0.5)
