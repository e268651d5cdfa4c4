import json
import logging
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_app import Context, ProtocolError
from mcp_app.inputs.uris import URITemplate
from mcp_app.protocol import headers, jsonrpc, methods
from tests.protocol.schemas import REVISIONS
from tests.transports.wire import CAPABILITIES, STATELESS, Speaker, Wire

shared_fixtures = settings(max_examples=120, suppress_health_check=list(HealthCheck))

AWKWARD = ["", "\0", "echo", "notes://a", "{}", "[" * 2000, "tools:1", "9" * 5000, 10**30, 1e308]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.sampled_from(AWKWARD),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
header_text = st.text(st.characters(min_codepoint=9, max_codepoint=255), max_size=20)

# One object that is sound for every method.
PARAMS = {
    "name": "echo",
    "arguments": {"text": "a", "times": "2"},
    "uri": "notes://a",
    "cursor": None,
    "level": "info",
    "protocolVersion": "2025-11-25",
    "capabilities": CAPABILITIES,
    "clientInfo": {"name": "a"},
    "ref": {"type": "ref/prompt", "name": "echo", "uri": "notes://{text}"},
    "argument": {"name": "text", "value": "a"},
    "context": {"arguments": {"times": "2"}},
    "inputResponses": {"a": {"action": "accept"}},
    "requestState": None,
    "requestId": 1,
    "taskId": "a",
    "_meta": {"progressToken": 1, "io.modelcontextprotocol/clientInfo": {"name": "a"}},
}
METHODS = sorted({*methods.SESSION_ERA, *methods.STATELESS_ERA, "notifications/cancelled"})


@pytest.fixture(autouse=True)
def components(server):
    def echo(text: str, ctx: Context, times: int = 1):
        ctx.progress(1)
        return text

    server.tool(echo)
    server.tool(echo, name="later", task=True)
    server.prompt(echo)
    server.resource("notes://{text}")(echo)


@pytest.fixture
def survives(post, caplog):
    def survives(*args):
        response = post(*args)
        assert response.status < 500
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
        for message in response.messages:
            for part in message if isinstance(message, list) else [message]:
                assert part["jsonrpc"] == "2.0" and part.keys() & {"result", "error", "method"}

    return survives


def places(node):
    for key, value in node.items():
        yield node, key
        if isinstance(value, dict):
            yield from places(value)


@given(st.binary(max_size=30) | st.text('[]{}",:\\ud80e-+.019', max_size=30).map(str.encode))
@settings(max_examples=500)
def test_the_decoder_agrees_with_pythons_or_refuses(body):
    try:
        message = jsonrpc.decode(body)
    except ProtocolError as error:
        assert error.code == -32700
    else:
        assert json.loads(json.dumps(message, default=float)) == json.loads(body)


@pytest.mark.parametrize("revision", [STATELESS, "2025-11-25", "2025-03-26"])
def test_no_wrong_value_anywhere_in_a_message_crashes_a_request(post, survives, revision):
    wire = Wire("", "", revision)
    opened = post(Speaker("").message("initialize", **wire.hello()))
    session = {} if revision == STATELESS else {"mcp-session-id": opened.headers["Mcp-Session-Id"]}

    @given(st.sampled_from(METHODS), st.lists(st.tuples(st.integers(0), values), max_size=3))
    @shared_fixtures
    def check(method, changes):
        message = json.loads(json.dumps(wire.message(method, **PARAMS)))
        mirrored = wire.mirror(message)
        if mirrored and method == "resources/read":
            mirrored["mcp-name"] = PARAMS["uri"]
        for position, value in changes:
            found = list(places(message))
            node, key = found[position % len(found)]
            node[key] = json.loads(json.dumps(value))
        survives([message, message] if revision == "2025-03-26" else message, session | mirrored)

    check()


@pytest.mark.parametrize("method", METHODS)
def test_no_awkward_value_in_any_one_place_crashes_a_request(survives, method):
    for position, _ in enumerate(places(PARAMS)):
        for value in ("\0", "[" * 2000, 10**30, [{}]):
            params = json.loads(json.dumps(PARAMS))
            node, key = list(places(params))[position]
            node[key] = value
            survives(Speaker("").message(method, **params))


@given(
    method=st.sampled_from(["POST", "GET", "DELETE", "OPTIONS"]),
    sent=st.dictionaries(
        st.sampled_from(
            [
                *("accept", "authorization", "host", "origin", "x-forwarded-host"),
                *("last-event-id", "mcp-session-id", "mcp-protocol-version", "mcp-name"),
            ]
        ),
        header_text | st.sampled_from([*REVISIONS, "http://[", "=?base64?/w==?=", "a.²"]),
        max_size=2,
    ),
)
@shared_fixtures
def test_no_header_crashes_a_request(survives, method, sent):
    wire = Wire("", "")
    message = wire.message("tools/call", **PARAMS)
    survives(message, wire.mirror(message) | sent, method)


@given(st.text())
def test_any_text_survives_a_header(text):
    assert headers.read({"mcp-name": headers.spell(text)}, "Mcp-Name") == text


names = st.text(min_size=1).filter(lambda text: "\0" not in text and ".." not in text)


@given(names, names)
def test_a_template_matches_what_a_client_expands(first, second):
    first_, second_ = quote(first, safe=""), quote(second, safe="")
    expected = {"a": first, "b": second}
    assert URITemplate("x://{a}/of/{+b}").match(f"x://{first_}/of/{second_}") == expected
    assert URITemplate("x://{a}{?b}").match(f"x://{first_}?b={second_}") == expected


@given(st.text("a/.%02eEfF\\?#\0é", max_size=15))
@shared_fixtures
def test_no_uri_crashes_a_read(survives, tail):
    survives(Speaker("").message("resources/read", uri=f"notes://{tail}"))
