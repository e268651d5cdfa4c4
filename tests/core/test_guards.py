"""A call's guards cover all that it does, and its reply agrees with the database."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from celery import Celery
from channels.db import database_sync_to_async
from django.contrib.auth.models import Group, User
from django.db import DatabaseError, OperationalError, connection, connections, transaction
from django.http import HttpResponse
from django.urls import path, reverse
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

import mcp_app.functions.publishing  # noqa: F401
from mcp_app import Context, ProtocolError, ToolError
from mcp_app.core.registry import served
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Switch, Token
from mcp_app.runtime.guards import unguarded
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.turns import turns
from mcp_app.testing import Client
from mcp_app.transports.consumer import Connection
from mcp_app.transports.http import HTTPExchange
from mcp_app.urls import endpoint
from tests.production.wire import stateless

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
    task = sending()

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
@pytest.mark.parametrize("atomic", [True, False])
def test_a_write_gives_up_on_a_locked_row(server, mcp_client, configure, atomic):
    configure(LOCK_TIMEOUT=0.1)
    write()
    server.tool(lambda: Group.objects.update(name="b"), name="rename", atomic=atomic)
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


def sending():
    app = Celery(broker="memory://", set_as_current=False, fixups=[])
    return app.task(names, name="notify", shared=False)


def test_a_loop_over_an_iterator_may_send_tasks(server, mcp_client):
    task = sending()
    Group.objects.bulk_create(Group(name=name) for name in "abc")

    @server.tool
    def work():
        for group in Group.objects.order_by("pk").iterator(chunk_size=2):
            Group.objects.filter(pk=group.pk).update(name=f"x{group.pk}")
            task.delay()

    assert mcp_client.call("work").text == "Done."
    assert [name[0] for name in names()] == ["x"] * 3


def test_sending_a_task_keeps_the_locks_of_a_call_that_has_not_written(server, mcp_client):
    task, commits = sending(), []

    @server.tool
    def work():
        with transaction.atomic():
            list(User.objects.select_for_update())
        transaction.on_commit(lambda: commits.append(1))
        task.delay()
        return len(commits)

    assert mcp_client.call("work").data == {"result": 0}


@on_a_server
def test_a_deadlock_that_is_caught_leaves_nothing_half_done(server, mcp_client):
    Group.objects.bulk_create(Group(name=name) for name in ["a", "b", *map(str, range(20))])
    other = connection.copy()
    other.inc_thread_sharing()
    other.set_autocommit(False)
    # MariaDB undoes whichever transaction has done less.
    other.cursor().execute("INSERT INTO auth_group (name) VALUES ('p'), ('q'), ('r'), ('s')")
    other.cursor().execute("UPDATE auth_group SET name = 'B' WHERE name = 'b'")

    def cross():
        time.sleep(0.2)
        other.cursor().execute("SELECT id FROM auth_group WHERE name = 'a' FOR UPDATE")
        other.rollback()

    @server.tool
    def work():
        Group.objects.filter(name="a").update(name="early")
        with ThreadPoolExecutor(1) as rival, suppress(OperationalError):
            crossed = rival.submit(cross)
            list(Group.objects.filter(name="b").select_for_update())
        crossed.result()
        write("late")

    with closing(other):
        result = mcp_client.call("work")
    assert {"early", "late"} & set(names()) == (set() if result.is_error else {"early", "late"})


@pytest.mark.parametrize("queries_first", [False, True])
def test_an_async_tool_may_leave_a_task_behind(server, user, queries_first):
    async def later():
        await has_ended.wait()
        await Group.objects.acreate(name="late")

    @server.tool
    async def work():
        if queries_first:
            await Group.objects.acount()
        left.append(asyncio.create_task(later()))

    async def main():
        assert not (await call_on_the_loop(server, token, "work"))["isError"]
        has_ended.set()
        await asyncio.wait_for(left[0], 5)

    left, has_ended, token = [], asyncio.Event(), Token.objects.issue(user)[1]
    asyncio.run(main())
    assert names() == ["late"] and not turns.running


def test_an_async_tool_that_has_queried_is_logged_with_its_own_line(server, user, caplog):
    @server.tool
    async def work():
        await Group.objects.acount()
        raise KeyError

    assert asyncio.run(call_on_the_loop(server, Token.objects.issue(user)[1], "work"))["isError"]
    assert "in work\n" in caplog.text


async def call_on_the_loop(server, token, name):
    """As under ASGI, where an async tool holds no thread."""
    body, headers = stateless("tools/call", {"name": name})
    headers = {name.lower(): value for name, value in headers.items()}
    headers |= {"authorization": f"Bearer {token}"}
    request = MCPRequest.local("/mcp", body=json.dumps(body).encode(), headers=headers)
    exchange, sent = HTTPExchange(server, request), asyncio.Queue()
    await Connection(exchange, asyncio.Event().wait, sent.put).run()
    return json.loads(exchange.reply)["result"]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_outage_in_djangos_own_pass_is_a_503(settings, client, async_client, is_async):
    settings.MIDDLEWARE = [f"{__name__}.reversing", f"{__name__}.needing_the_database"]
    settings.ROOT_URLCONF = "mcp_app.urls"
    client.raise_request_exception = async_client.raise_request_exception = False
    post = async_to_sync(async_client.post) if is_async else client.post
    response = post("/mcp")
    assert (response.status_code, response["Retry-After"]) == (503, "1")
    assert response.json()["error"]["code"] == 503 and response["Link"] == "/mcp"
    assert post("/mcp/account/").status_code == post("/elsewhere").status_code == 500


def reversing(get_response):
    def middleware(request):
        response = get_response(request)
        response["Link"] = reverse(next(iter(served)))
        return response

    return middleware


def failing_in_djangos_pass(get_response):
    def middleware(request):
        is_ours = isinstance(request, MCPRequest)
        with transaction.atomic() if "X-Undo" in request.headers else nullcontext():
            response = get_response(request)
            if not is_ours:
                raise OperationalError
        return response

    return middleware


@pytest.mark.parametrize("stands", [True, False])
def test_the_reply_agrees_with_what_djangos_own_pass_left(
    server, user, settings, client, caplog, stands
):
    class Routes:
        urlpatterns = [path("mcp", endpoint, {"server": server})]

    settings.MIDDLEWARE = [f"{__name__}.failing_in_djangos_pass"]
    settings.ROOT_URLCONF, client.raise_request_exception = Routes, False
    server.tool(write)
    body, headers = stateless("tools/call", {"name": "write"})
    headers |= {"Authorization": f"Bearer {Token.objects.issue(user)[1]}"}
    headers |= {} if stands else {"X-Undo": "1"}
    response = client.post("/mcp", body, "application/json", headers=headers)
    assert (response.status_code, names()) == ((200, ["a"]) if stands else (503, []))
    assert "OperationalError" in caplog.text


ENDLESS = {
    "postgresql": "SELECT pg_sleep(20)",
    "mysql": "SELECT COUNT(*) FROM seq_1_to_2000000000 WHERE seq % 7",
    "sqlite": "WITH c(x) AS (SELECT 1 UNION ALL SELECT x+1 FROM c LIMIT 2e8) SELECT max(x) FROM c",
}


def test_an_overdue_tool_stops_its_own_statement(server, mcp_client):
    @server.tool(timeout=0.1)
    def report():
        write()
        with connection.cursor() as cursor:
            cursor.execute(ENDLESS[connection.vendor])

    started = time.monotonic()
    assert "ran out of time and was undone" in mcp_client.call("report").text
    assert time.monotonic() < started + 5 and names() == []
