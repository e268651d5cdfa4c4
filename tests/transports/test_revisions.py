import pytest

from tests.protocol.schemas import REVISIONS, validate
from tests.transports.wire import STATELESS, text_of

pytestmark = pytest.mark.parametrize("revision", REVISIONS)


def test_a_component_is_listed_with_just_the_members_of_the_revision(connect, revision):
    wire = connect(revision=revision)
    add = next(tool for tool in wire.request("tools/list")["tools"] if tool["name"] == "add")
    since = {
        "annotations": "2025-03-26",
        **dict.fromkeys(["title", "outputSchema", "_meta"], "2025-06-18"),
        "icons": "2025-11-25",
    }
    assert add.keys() - {"name", "inputSchema"} == {m for m in since if since[m] <= revision}
    assert wire.request("resources/list")["resources"][0]["uri"] == "notes://index"
    (template,) = wire.request("resources/templates/list")["resourceTemplates"]
    assert template["uriTemplate"] == "notes://{name}"
    arguments = wire.request("prompts/list")["prompts"][0]["arguments"]
    assert [(a["name"], a["required"]) for a in arguments] == [("name", True), ("tone", False)]


def test_content_is_given_in_kinds_that_the_revision_knows(connect, revision):
    wire = connect(revision=revision)
    audio = "audio" if revision >= "2025-03-26" else "resource"
    link = "resource_link" if revision >= "2025-06-18" else "text"
    kinds = ["text", "image", audio, "resource", link]
    assert [b["type"] for b in wire.request("tools/call", name="media")["content"]] == kinds
    messages = wire.request("prompts/get", name="describe")["messages"]
    assert [message["content"]["type"] for message in messages] == kinds
    assert wire.request("resources/read", uri="notes://index")["contents"][0]["blob"] == "AA=="
    assert wire.request("resources/read", uri="notes://a%20b")["contents"][0]["text"] == "Note a b."


def test_a_result_is_text_and_where_known_an_object_too(connect, revision):
    result = connect(revision=revision).request(
        "tools/call", name="add", arguments={"a": 1, "b": 2}
    )
    assert text_of(result) == "3"
    assert result.get("structuredContent") == ({"result": 3} if revision >= "2025-06-18" else None)


def test_progress_comes_ahead_of_the_result_if_it_was_asked_for(connect, revision):
    wire = connect(revision=revision)
    with wire.start("count", to=2) as stream:
        first, second, reply = stream
    assert [n["params"]["progress"] for n in (first, second)] == [1, 2]
    assert ("message" in first["params"]) == (revision >= "2025-03-26")
    assert text_of(reply) == wire.call("count", to=2) == "2"
    assert wire.heard == []


def test_logs_are_held_to_the_level_that_the_client_chose(connect, revision):
    wire = connect(revision=revision)

    def levels(**meta):
        wire.request("tools/call", name="chatter", _meta=meta)
        return [notification["params"]["level"] for notification in wire.heard]

    if revision == STATELESS:
        assert levels() == []
        assert levels(**{"io.modelcontextprotocol/logLevel": "warning"}) == ["error"]
    else:
        assert levels() == ["info", "error"]
        wire.request("logging/setLevel", level="debug")
        assert levels() == ["debug", "info", "error"]
        assert wire.reply("logging/setLevel", level="loud")["error"]["code"] == -32602


def test_a_literal_is_completed(connect, revision):
    result = connect(revision=revision).request(
        "completion/complete",
        ref={"type": "ref/prompt", "name": "greet"},
        argument={"name": "tone", "value": "W"},
    )
    assert result["completion"] == {"values": ["warm", "wry"], "total": 2, "hasMore": False}


def test_what_is_unknown_gets_the_error_of_the_era(connect, revision):
    wire = connect(revision=revision)
    error = wire.reply("resources/read", uri="none://a")["error"]
    assert error["code"] == (-32602 if revision == STATELESS else -32002)
    error = wire.reply("tools/call", name="ad")["error"]
    assert error["code"] == -32602 and "'add'" in error["message"]
    of_other_era = "ping" if revision == STATELESS else "subscriptions/listen"
    with wire.open(of_other_era) as stream:
        assert next(stream)["error"]["code"] == -32601
        assert stream.response.status_code == (404 if revision == STATELESS else 200)


def test_the_server_introduces_itself(connect, revision):
    wire = connect(revision=revision)
    if revision == STATELESS:
        introduction = wire.request("server/discover")
        assert introduction["supportedVersions"] == REVISIONS
    else:
        introduction = wire.server
        assert introduction["protocolVersion"] == revision
        assert wire.request("ping") == {}
    assert introduction["capabilities"]["resources"] == {"listChanged": True, "subscribe": True}
    assert ("completions" in introduction["capabilities"]) == (revision >= "2025-03-26")


def test_batches_are_for_the_revisions_that_have_them(connect, revision):
    wire = connect(revision=revision)
    call = wire.message("tools/call", name="add", arguments={"a": 1, "b": 2})
    told = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    response = wire.post([call, told, 7, wire.message("nothing")], wire.mirror(call))
    if revision >= "2025-06-18":
        assert (response.status_code, response.json()["error"]["code"]) == (400, -32600)
        return
    done, malformed, unknown = response.json()
    validate(revision, "tools/call", done)
    assert text_of(done) == "3"
    assert (malformed["error"]["code"], unknown["error"]["code"]) == (-32600, -32601)
    assert wire.post([told, told]).status_code == 202
    assert wire.post([]).status_code == 400
    assert wire.post([told] * 51).status_code == 413


def test_the_schemas_refuse_a_member_of_no_revision(connect, revision, shared_data):
    reply = connect(revision=revision).reply("tools/list")
    reply["result"]["tools"][0]["colour"] = "red"
    with pytest.raises(Exception, match="colour"):
        validate(revision, "tools/list", reply)
