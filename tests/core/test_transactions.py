"""These run outside a test transaction, since what is held is when a real one begins."""

import contextlib
from functools import partial

import pytest
from django.contrib.auth.models import Group, User
from django.db import IntegrityError, connection, connections, transaction

from mcp_app import Result, ToolError
from mcp_app.models import AuditEntry

pytestmark = pytest.mark.django_db(transaction=True, databases=["default", "other"])


def plain():
    Group.objects.create(name="a")


def own_block():
    with transaction.atomic():
        Group.objects.create(name="a")
    Group.objects.get_or_create(name="b")


def other_database():
    Group.objects.using("other").create(name="a")


def count():
    return Group.objects.count() + Group.objects.using("other").count()


@pytest.mark.parametrize(("write", "rows"), [(plain, 1), (own_block, 2), (other_database, 1)])
@pytest.mark.parametrize("ending", [RuntimeError(), ToolError("No."), "error result", object()])
def test_only_a_success_leaves_writes(server, mcp_client, write, rows, ending):
    @server.tool
    def work(fail: bool):
        write()
        if fail and isinstance(ending, Exception):
            raise ending
        if fail:
            return Result.from_text("No.", is_error=True) if ending == "error result" else ending

    assert mcp_client.call("work", fail=True).is_error
    assert count() == 0
    assert not mcp_client.call("work", fail=False).is_error
    assert count() == rows
    entries = AuditEntry.objects.order_by("pk")
    assert [(entry.outcome == "ok", entry.wrote) for entry in entries] == [(0, 0), (1, 1)]


def test_an_async_tool_is_rolled_back_too(server, mcp_client):
    @server.tool
    async def work():
        await Group.objects.acreate(name="a")
        raise ToolError("No.")

    assert mcp_client.call("work").text == "No."
    assert count() == 0


def test_a_call_that_only_reads_begins_no_transaction(server, mcp_client):
    server.tool(
        lambda: [Group.objects.count(), connection.in_atomic_block], name="read", read_only=True
    )
    assert mcp_client.call("read").data == {"result": [0, False]}


def test_on_commit_waits_for_success_and_cannot_fail_the_call(server, mcp_client):
    ran = []

    @server.tool
    def work(fail: bool):
        transaction.on_commit(lambda: 1 / 0)
        transaction.on_commit(lambda: ran.append(count()))
        plain()
        if fail:
            raise ToolError("No.")

    mcp_client.call("work", fail=True)
    assert ran == []
    assert not mcp_client.call("work", fail=False).is_error
    assert ran == [1]


def test_a_swallowed_database_error_is_not_reported_as_success(server, mcp_client):
    @server.tool
    def work():
        plain()
        with contextlib.suppress(IntegrityError):
            plain()

    assert mcp_client.call("work").is_error
    assert count() == 0


def test_atomic_false_keeps_what_was_written(server, mcp_client):
    @server.tool(atomic=False)
    def work():
        plain()
        raise ToolError("No.")

    assert mcp_client.call("work").is_error
    assert count() == 1


def test_on_commit_is_dropped_by_set_rollback(server, mcp_client):
    ran = []

    @server.tool
    def work():
        transaction.on_commit(lambda: ran.append(1))
        transaction.set_rollback(True)

    mcp_client.call("work")
    assert ran == []


def test_on_commit_runs_for_a_database_that_committed_before_another_refused(server, mcp_client):
    ran = []

    @server.tool
    def work():
        plain()
        User.groups.through.objects.using("other").create(user_id=999, group_id=999)
        for using in ("default", "other"):
            transaction.on_commit(partial(ran.append, using), using)

    assert "still stand" in mcp_client.call("work").text
    assert ran == ["default"]


def test_a_database_with_atomic_requests_is_in_it_from_the_start(server, mcp_client, monkeypatch):
    @server.tool
    def work():
        transaction.on_commit(plain, using="other")
        raise ToolError(f"{Group.objects.count()} groups.")

    monkeypatch.setitem(connections["other"].settings_dict, "ATOMIC_REQUESTS", True)
    assert (mcp_client.call("work").text, count()) == ("0 groups.", 0)
