"""A call's guards cover all that it does, and its reply agrees with the database."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from asgiref.sync import sync_to_async
from celery import Celery
from channels.db import database_sync_to_async
from django.contrib.auth.models import Group, User
from django.db import DatabaseError, OperationalError, connection, connections, transaction
from django.http import HttpResponse
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

import mcp_app.functions.publishing  # noqa: F401
from mcp_app import Context, ProtocolError, ToolError
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Switch, Token
from mcp_app.runtime.guards import unguarded
from mcp_app.testing import Client

pytestmark = pytest.mark.django_db(transaction=True)
on_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="Needs locks on rows.")

KILL = {
    "postgresql": ("SELECT pg_backend_pid()", "SELECT pg_terminate_backend(%s, 5000)"),
    "mysql": ("SELECT CONNECTION_ID()", "KILL %s"),
}


def write(name="a"):
    Group.objects.create(name=name)


def names():
    return sorted(Group.objects.values_list("name", flat=True))


def swallowing():
    with suppress(Exception):
        write()


def in_a_hook():
    with transaction.atomic():
        transaction.on_commit(write)


async def on_the_calls_thread():
    await sync_to_async(write)()


async def on_another_thread():
    def write_and_close():
        try:
            write()
        finally:
            connections.close_all()

    await sync_to_async(write_and_close, thread_sensitive=False)()


@pytest.fixture
def reader(server, user):
    return Client(token=Token.objects.issue(user, read_only=True)[1], server=server)


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize(
    "tool", [write, swallowing, in_a_hook, on_the_calls_thread, on_another_thread]
)
def test_a_read_only_callers_write_is_refused(server, reader, tool, atomic):
    server.tool(tool, name="report", read_only=True, atomic=atomic)
    result = reader.call("report")
    assert names() == []
    assert "read-only" in result.text or (tool is in_a_hook and not result.is_error)


def test_before_and_completions_are_read_only_too(server, reader):
    server.tool(lambda: 7, name="job", read_only=True, task=True, before=lambda *_: write())
    server.prompt(lambda a: a, name="say", completions={"a": lambda *_: [write()]})
    assert "read-only" in reader.call("job").text
    with pytest.raises(ProtocolError, match="read-only"):
        reader.complete("say", "a")
    assert names() == []


@pytest.mark.parametrize("fail", [True, False])
def test_database_sync_to_async_stays_in_the_transaction(server, mcp_client, fail):
    @server.tool
    async def work():
        for name in "ab":
            await database_sync_to_async(write)(name)
        if fail:
            raise ToolError("No.")

    assert mcp_client.call("work").is_error == fail
    assert names() == ([] if fail else ["a", "b"])


@pytest.mark.parametrize("atomic", [True, False])
def test_a_durable_block_commits_or_raises(server, mcp_client, atomic):
    @server.tool(atomic=atomic)
    def work():
        with transaction.atomic(durable=True):
            write()
        raise ToolError("Later.")

    assert (mcp_client.call("work").text == "Later.") == (names() == ["a"]) == (not atomic)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_task_is_sent_only_after_the_rows_that_it_needs(server, mcp_client, is_async):
    app = Celery(broker="memory://", set_as_current=False, fixups=[])
    task = app.task(names, name="notify", shared=False)

    def work():
        write("before")
        task.delay()
        write("after")
        raise ToolError("No.")

    async def work_later():
        await Group.objects.acreate(name="before")
        task.delay()
        await Group.objects.acreate(name="after")
        raise ToolError("No.")

    server.tool(work_later if is_async else work, name="work")
    assert "No. Changes that it had already saved still stand." in mcp_client.call("work").text
    assert names() == ["before"]
    assert AuditEntry.objects.get().change


def failing_afterwards(get_response):
    def middleware(request):
        get_response(request)
        raise RuntimeError

    return middleware


def atomic(get_response):
    def middleware(request):
        with transaction.atomic():
            response = get_response(request)
            transaction.set_rollback(response.status_code >= 400 or "X-Undo" in request.headers)
        return response

    return middleware


@pytest.mark.parametrize(
    ("chain", "headers", "stands"),
    [
        (["failing_afterwards"], {}, True),
        (["failing_afterwards", "atomic"], {}, True),
        (["atomic", "failing_afterwards"], {}, False),
        (["atomic"], {"X-Undo": "1"}, False),
        (["atomic"], {}, True),
    ],
)
def test_the_reply_agrees_with_what_middleware_left(server, user, settings, chain, headers, stands):
    settings.MIDDLEWARE = [f"{__name__}.{name}" for name in chain]
    server.tool(write)
    said = False
    with suppress(ProtocolError):
        said = not Client(user, server=server, headers=headers).call("write").is_error
    assert said == bool(names()) == stands


def needing_the_database(get_response):
    def middleware(request):
        try:
            raise OperationalError("The server has gone away.")
        except DatabaseError as error:
            if "X-Wrap" in request.headers:
                raise LookupError("No tenant.") from error
            raise

    return middleware


class ErrorPages(MiddlewareMixin):
    def process_exception(self, request, exception):
        return HttpResponse("Sorry.")


def test_an_error_page_hides_neither_an_outage_nor_a_bad_token(server, user, settings):
    def unreachable(request):
        raise OperationalError

    settings.MIDDLEWARE = [f"{__name__}.ErrorPages"]
    server.tool(write, permission=unreachable)
    for client, status in (
        (Client(user, server=server), 503),
        (Client(token="x", server=server), 401),
    ):
        with pytest.raises(ProtocolError) as raised:
            client.tools()
        assert raised.value.code == status


@pytest.mark.parametrize("headers", [{}, {"X-Wrap": "1"}])
def test_an_outage_in_middleware_is_a_503(server, user, settings, headers):
    settings.MIDDLEWARE = [f"{__name__}.needing_the_database"]
    with pytest.raises(ProtocolError, match="database is not available") as raised:
        Client(user, server=server, headers=headers).request("tools/list")
    assert raised.value.code == 503


WITHDRAWALS = {
    "made read-only": lambda: set_switches("test", [Switch.WRITES], enabled=False),
    "switched off": lambda: set_switches("test", ["tool:work"], enabled=False),
    "The token": lambda: Token.objects.update(revoked_at=timezone.now()),
    "its user": lambda: User.objects.update(is_active=False),
}


def as_an_operator(work):
    """On another connection, and outside the call."""
    with ThreadPoolExecutor(1) as operator:
        operator.submit(work).result()
        operator.submit(connections.close_all).result()


@pytest.mark.parametrize("cause", WITHDRAWALS)
@pytest.mark.parametrize("atomic", [True, False])
def test_a_running_call_commits_nothing_once_it_is_withdrawn(server, user, cause, atomic):
    @server.tool(atomic=atomic)
    def work():
        if not (atomic and connection.vendor == "sqlite"):  # It would keep the operator out.
            write("early")
        as_an_operator(WITHDRAWALS[cause])
        time.sleep(0.02)
        write("late")

    result = Client(token=Token.objects.issue(user)[1], server=server).call("work")
    assert result.is_error and cause in result.text
    assert names() == ([] if atomic else ["early"])
    assert ("still stand" in result.text) == (not atomic)


@pytest.mark.parametrize("atomic", [True, False])
def test_a_caller_may_close_their_own_account(server, mcp_client, atomic):
    @server.tool(atomic=atomic)
    def leave(ctx: Context):
        ctx.user.is_active = False
        ctx.user.save()
        time.sleep(0.02)
        write("farewell")

    assert not mcp_client.call("leave").is_error
    assert names() == ["farewell"]


@on_a_server
def test_a_write_gives_up_on_a_locked_row(server, mcp_client, configure):
    configure(LOCK_TIMEOUT=0.1)
    write()
    server.tool(lambda: Group.objects.update(name="b"), name="rename")
    other = connection.copy()
    other.set_autocommit(False)
    other.cursor().execute("UPDATE auth_group SET name = 'c'")
    try:
        assert "locked by other work" in mcp_client.call("rename").text
    finally:
        other.close()
    assert not mcp_client.call("rename").is_error


@on_a_server
@pytest.mark.parametrize("in_commit", [False, True])
def test_a_call_that_loses_its_database_says_what_is_known(server, mcp_client, in_commit):
    def cut_off():
        ask, kill = KILL[connection.vendor]
        with (
            connection.cursor() as cursor,
            closing(connections.create_connection("default")) as other,
        ):
            cursor.execute(ask)
            with unguarded():
                other.cursor().execute(kill, cursor.fetchone())

    def before_the_commit(execute, sql, *rest):
        result = execute(sql, *rest)
        if "mcp_app_auditentry" in sql and connection.in_atomic_block and not ended:
            ended.append(cut_off())
        return result

    ended = []
    server.tool(lambda: write() if in_commit else [write(), cut_off(), write("b")], name="work")
    with connection.execute_wrapper(
        before_the_commit if in_commit else lambda run, *rest: run(*rest)
    ):
        try:
            told = mcp_client.call("work").text
        except ProtocolError as error:
            told = error.code
    assert "may or may not" in told if in_commit else told == 503
    connection.close()
    assert names() == []
