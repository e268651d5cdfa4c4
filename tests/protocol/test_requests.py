import re
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy
from pydantic import BaseModel, Field

from mcp_app import Context, ProtocolError
from mcp_app.models import Job, Session, Token
from mcp_app.testing import Client
from tests.transports.wire import SESSIONS, Speaker, Wire, text_of

message = Speaker(SESSIONS).message
HELLO = message("initialize", **Speaker(SESSIONS).hello())


def test_sessions_are_capped_and_the_least_recently_used_ends(post, configure):
    configure(MAX_SESSIONS_PER_USER=3)
    busy, idle = ({"mcp-session-id": post(HELLO).headers["Mcp-Session-Id"]} for _ in range(2))
    for _ in range(10):
        post(HELLO)
        assert post(message("ping"), busy).status == 200
    assert Session.objects.count() == 3
    assert post(message("ping"), idle).status == 404


def test_an_idle_session_expires(post):
    session = {"mcp-session-id": post(HELLO).headers["Mcp-Session-Id"]}
    Session.objects.update(last_used_at=timezone.now() - timedelta(days=8))
    assert post(message("ping"), session).status == 404


def test_an_initialize_that_is_refused_stores_nothing(post):
    assert post(HELLO, {"authorization": "Bearer wrong"}).status == 401
    assert "error" in post(message("initialize")).reply
    huge = message("initialize", protocolVersion=SESSIONS, capabilities={"a": "b" * 20_000})
    assert "error" in post(huge).reply
    assert not Session.objects.exists()


@pytest.mark.parametrize("asked", ["2026-07-28", "2099-01-01", "1.0"])
def test_initialize_offers_the_newest_revision_that_has_it(post, asked):
    reply = post(message("initialize", protocolVersion=asked)).reply
    assert reply["result"]["protocolVersion"] == SESSIONS


def test_a_session_can_still_list_once_the_last_tool_is_removed(server, user):
    server.add_tool(lambda: 1, name="one")
    client = Client(user, server=server, revision=SESSIONS)
    assert list(client.tools()) == ["one"]
    server.remove_tool("one")
    assert client.tools() == {}


def test_pages_are_large_and_the_last_has_no_cursor(server, mcp_client, configure):
    for number in range(120):
        server.add_tool(lambda: 1, name=f"tool_{number}")
    assert "nextCursor" not in mcp_client.request("tools/list")
    configure(PAGE_SIZE=60)
    cursor = mcp_client.request("tools/list")["nextCursor"]
    assert "nextCursor" not in mcp_client.request("tools/list", cursor=cursor)
    assert list(mcp_client.tools()) == [f"tool_{number}" for number in range(120)]
    with pytest.raises(ProtocolError, match="cursor"):
        mcp_client.request("tools/list", cursor="nonsense")


def test_a_list_is_in_the_language_of_its_request(server, mcp_client):
    server.add_tool(lambda: 1, name="one", description=gettext_lazy("Yes"))
    for language, word in (("en", "Yes"), ("de", "Ja")):
        with translation.override(language):
            assert mcp_client.tools()["one"]["description"] == word


def test_arguments_are_taken_as_real_clients_spell_them(server, post):
    @server.tool
    def echo(items: list[int], options: dict[str, int], text: str, limit: int = 5, note: str = "-"):
        return [items, options, text, limit, note]

    for limit in (None, ""):
        sent = {"items": "[1,2]", "options": '{"a":1}', "text": "1e3", "limit": limit, "note": ""}
        result = post(message("tools/call", name="echo", arguments=sent)).reply["result"]
        assert result["structuredContent"] == {"result": [[1, 2], {"a": 1}, "1e3", 5, ""]}
    whole = '{"items": [], "options": {}, "text": "a"}'
    assert not post(message("tools/call", name="echo", arguments=whole)).reply["result"]["isError"]


def test_generated_schemas_are_plain(server, mcp_client):
    class Line(BaseModel):
        price: Decimal

    @server.tool
    def order(lines: list[Line], spare: Line | None = None) -> Line | None: ...

    tool = mcp_client.tools()["order"]
    assert not re.search(r"\$ref|\$defs|\(\?[=!]", str(tool))
    assert tool["inputSchema"]["type"] == tool["outputSchema"]["type"] == "object"


def test_completions_are_automatic_or_declared_and_at_most_a_hundred(server, mcp_client):
    Size = Enum("Size", {"S": "small", "L": "large"})

    @server.prompt(completions={"code": lambda request, prefix, others: range(500)})
    @server.resource("sizes://{size}/{code}")
    def pick(size: Size, code: str):
        return "Picked."

    assert mcp_client.complete("sizes://{size}/{code}", "size", "s") == ["small"]
    reference, argument = {"type": "ref/prompt", "name": "pick"}, {"name": "code", "value": ""}
    result = mcp_client.request("completion/complete", ref=reference, argument=argument)
    assert (len(result["completion"]["values"]), result["completion"]["hasMore"]) == (100, True)


def test_a_completer_that_crashes_is_a_masked_error_and_no_500(server, post):
    @server.prompt(completions={"city": lambda request, prefix, others: others["a secret"]})
    def visit(city: str): ...

    reference = {"type": "ref/prompt", "name": "visit"}
    response = post(message("completion/complete", ref=reference, argument={"name": "city"}))
    assert (response.status, response.reply["error"]["code"]) == (200, -32603)
    assert "secret" not in str(response.reply)


@pytest.mark.parametrize(
    "path", ["../a", "a/../../b", "%2e%2e%2Fa", "..%5Ca", "a/..", "/etc/a", "%2Fetc", "a%00"]
)
def test_a_uri_cannot_lead_out_of_a_folder(server, mcp_client, path):
    @server.resource("file:///{+path}")
    def read(path: str):
        return path

    assert mcp_client.read("file:///a..b/..c").text == "a..b/..c"
    with pytest.raises(ProtocolError, match="Unknown resource"):
        mcp_client.read(f"file:///{path}")


@pytest.mark.parametrize(
    ("arguments", "header", "agrees"),
    [
        ({"shard": 42}, "42", True),
        ({"shard": 42}, "42.0", True),
        ({"shard": 42}, "=?base64?NDI=?=", True),
        ({}, None, True),
        ({"shard": 42}, None, False),
        ({"shard": 42}, "43", False),
        ({"shard": 42}, "sNaN", False),
        ({}, "42", False),
    ],
)
def test_a_mirrored_argument_must_agree_with_its_header(server, post, arguments, header, agrees):
    @server.tool
    def route(shard: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Shard"})] = 0): ...

    wire = Wire("", "")
    sent = wire.message("tools/call", name="route", arguments=arguments)
    response = post(sent, wire.mirror(sent) | ({"mcp-param-shard": header} if header else {}))
    code = response.reply.get("error", {}).get("code")
    assert (response.status, code) == ((200, None) if agrees else (400, -32020))


def test_a_malformed_meta_is_a_400_without_a_session(post):
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/list"}
    for meta in (7, {}):
        response = post(message("tools/list", _meta=meta), headers)
        assert (response.status, response.reply["error"]["code"]) == (400, -32602)


def test_progress_only_rises_and_is_always_a_number(server, mcp_client):
    @server.tool
    def wobble(ctx: Context):
        for value in (1, 1, 0, float("nan"), 2):
            ctx.progress(value, total=float("inf"))

    mcp_client.call("wobble")
    assert [(p["progress"], "total" in p) for p in mcp_client.progress] == [(1, False), (2, False)]


def test_each_call_of_a_batch_passes_the_gate_anew(server, post):
    @server.tool
    def once():
        Group.objects.create(name=f"row {Group.objects.count()}")
        server.remove_tool("once")

    server.add_tool(lambda: 1, name="another")
    done, refused = post([message("tools/call", name="once") for _ in range(2)]).reply
    assert (text_of(done), refused["error"]["code"]) == ("Done.", -32602)
    assert Group.objects.count() == 1


def test_a_model_argument_is_completed_from_the_rows_that_the_user_may_see(
    server, mcp_client, user, grant
):
    server.model(Group, fields=["id", "name"], search_fields=["name"])

    @server.prompt
    def introduce(team: Group):
        return team.name

    sales = Group.objects.create(name="Sales")
    assert mcp_client.complete("introduce", "team") == []
    grant(user, "auth.view_group")
    assert mcp_client.complete("introduce", "team") == [str(sales.pk)]


def test_a_schema_of_an_unknown_dialect_lets_no_call_through(server, post):
    schema = {"$schema": "urn:unknown", "type": "object"}
    server.add_tool(lambda: Group.objects.create(name="a").pk, name="odd", input_schema=schema)
    assert "not supported" in post(message("tools/call", name="odd")).reply["error"]["message"]
    assert not Group.objects.exists()


@pytest.mark.parametrize("version", ["1999-01-01", "2026-07-28", "2025-06-18"])
def test_a_batch_under_a_version_that_has_none_is_refused_whole(post, version):
    hello = message("initialize", protocolVersion="2025-03-26")
    session = {"mcp-session-id": post(hello).headers["Mcp-Session-Id"]}
    assert post([message("ping")], session).status == 200
    for headers in ({}, session):
        assert post([message("ping")], headers | {"mcp-protocol-version": version}).status == 400


@pytest.mark.parametrize("size", [1, 1_000_000])
def test_a_refusal_carries_the_id_of_a_request_of_any_size(post, size):
    request = {"jsonrpc": "2.0", "params": {"text": "x" * size}, "method": "ping", "id": "last"}
    answer = post(request, {"authorization": "Bearer unknown"})
    assert (answer.status, answer.reply["id"]) == (401, "last")


def test_waiting_for_a_tasks_result_counts_as_a_stream(server, user, configure):
    server.add_tool(lambda: 1, name="slow", task=True)
    client = Client(user, server=server, revision="2025-11-25")
    task_id = client.request("tools/call", name="slow", task={})["task"]["taskId"]
    configure(MAX_STREAMS_PER_USER=1)
    with client.listen(), pytest.raises(ProtocolError, match="streams open"):
        client.request("tasks/result", taskId=task_id)


def test_a_job_whose_handle_was_given_outlives_its_session(server, post, configure, monkeypatch):
    server.add_tool(lambda: 1, name="slow", task=True)
    configure(JOB_WAIT=0.05)
    monkeypatch.setattr("mcp_app.jobs.queueing.send", lambda *arguments: True)  # No worker.
    hello = message("initialize", protocolVersion="2025-06-18")
    session = {"mcp-session-id": post(hello).headers["Mcp-Session-Id"]}
    handle = post(message("tools/call", name="slow"), session).reply
    assert Job.objects.get().pk in text_of(handle)
    assert post(b"", session, "DELETE").status == 200
    assert Job.objects.get().state == Job.State.QUEUED


def test_a_clients_probe_for_a_stream_is_not_logged_under_wsgi(client, user, caplog):
    headers = {"authorization": f"Bearer {Token.objects.issue(user)[1]}"}
    assert client.get("/mcp", headers=headers).status_code == 405
    assert not caplog.records
