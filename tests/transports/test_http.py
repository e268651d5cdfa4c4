import json

import pytest

from tests.transports.wire import SESSIONS, http, text_of

ADD = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "add", "arguments": {"a": 1, "b": 2}},
}


@pytest.fixture(params=["serve", "uvicorn", "gunicorn", "wrapped"])
def kind(request):
    return request.param


@pytest.fixture
def curl(project, worker, kind):
    """Sends no header but the token and those that it is given."""

    def curl(body=ADD, *, method="POST", path="", **headers):
        headers = {"authorization": f"Bearer {project.token()}", **headers}
        content = json.dumps(body) if isinstance(body, dict) else body
        request = http.build_request(method, worker(kind).url + path, content=content)
        del request.headers["accept"]
        request.headers.update({k.replace("_", "-"): v for k, v in headers.items() if v})
        return http.send(request)

    return curl


def test_a_bare_request_is_answered_statelessly(curl):
    for path in ("", "/"):
        response = curl(path=path, content_type="application/x-www-form-urlencoded")
        assert response.json()["result"]["structuredContent"] == {"result": 3}
        assert "mcp-session-id" not in response.headers
    listed = curl({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).json()["result"]
    assert list(listed) == ["tools"]


def test_the_answer_is_in_a_type_that_the_client_accepts(curl):
    for accept in (None, "*/*", "application/json", "Application/JSON; charset=utf-8"):
        assert curl(accept=accept).headers["content-type"] == "application/json"
    for accept in ("text/event-stream", "application/json;q=0, text/*"):
        response = curl(accept=accept)
        assert response.headers["content-type"] == "text/event-stream"
        assert '"structuredContent":{"result":3}' in response.text
    params = {"name": "count", "arguments": {"to": 2}, "_meta": {"progressToken": 1}}
    assert text_of(curl(ADD | {"params": params}, accept="application/json").json()) == "2"


def test_a_notification_gets_an_empty_202(curl):
    response = curl({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (response.status_code, response.content) == (202, b"")
    assert "content-type" not in response.headers


def test_bad_input_gets_an_error_that_names_the_cause(curl):
    for body, status, code, cause in [
        (b"", 400, -32700, "not JSON"),
        (b'{"jsonrpc": "2.0", "id"', 400, -32700, "not JSON"),
        (json.dumps(ADD).encode("utf-16"), 400, -32700, "UTF-8"),
        (b"[" * 50_000 + b"]" * 50_000, 400, -32600, "nests"),
        (b"7", 400, -32600, "an object"),
        (ADD | {"id": None}, 400, -32600, '"id"'),
        (ADD | {"method": 7}, 400, -32600, '"method"'),
        (ADD | {"params": []}, 400, -32600, '"params"'),
        (ADD | {"method": "tool/call"}, 200, -32601, "tools/call"),
        (ADD | {"params": {"name": 7}}, 200, -32602, '"name" must be a string'),
        (ADD | {"params": {"name": "add", "_meta": 7}}, 200, -32602, '"_meta"'),
        (b" " * 200_001, 413, 413, "200000 bytes"),
    ]:
        response = curl(body)
        error = response.json()["error"]
        assert (response.status_code, error["code"]) == (status, code)
        assert cause in error["message"]
    assert curl(json.dumps(ADD).encode("utf-8-sig")).status_code == 200


def test_other_methods_are_refused(curl):
    for method in ("GET", "DELETE", "PUT", "HEAD"):
        response = curl(b"", method=method)
        assert (response.status_code, response.headers["allow"]) == (405, "POST")


def test_no_token_is_a_401(curl):
    response = curl(authorization=None)
    assert (response.status_code, response.json()["id"]) == (401, 1)
    assert response.headers["www-authenticate"].startswith("Bearer")


def test_host_and_origin_are_checked(curl):
    assert curl(host="elsewhere.example.com").status_code == 400
    for origin in ("https://example.com", "null", "http://localhost.example.com"):
        response = curl(origin=origin)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    for origin in ("https://chat.example.com", "http://localhost:6274"):
        response = curl(origin=origin, authorization=None)
        assert response.headers["access-control-allow-origin"] == origin
        assert "Mcp-Session-Id" in response.headers["access-control-expose-headers"]


def test_a_preflight_needs_no_token(curl):
    asked = {
        "method": "OPTIONS",
        "authorization": None,
        "access_control_request_headers": "mcp-name",
    }
    response = curl(b"", origin="https://chat.example.com", **asked)
    assert response.status_code == 204
    assert response.headers["access-control-allow-headers"] == "mcp-name"
    assert curl(b"", origin="https://example.com", **asked).status_code == 403


def test_an_unknown_version_is_a_400_on_every_kind_of_request(connect, kind):
    wire, unknown = connect(kind, SESSIONS), {"mcp-protocol-version": "1999-01-01"}
    response = wire.post(ADD, unknown)
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32022)
    assert wire.post({"jsonrpc": "2.0", "method": "notifications/x"}, unknown).status_code == 400
    assert http.delete(wire.url, headers=wire.headers | unknown).status_code == 400


def test_a_repeated_header_cannot_show_a_proxy_another_name(connect, kind):
    wire = connect(kind)
    message = wire.message("tools/call", name="groups")
    headers = [("mcp-name", "add"), *(wire.headers | wire.mirror(message)).items()]
    assert http.post(wire.url, json=message, headers=headers).json()["error"]["code"] == -32020


def test_progress_arrives_while_the_call_still_runs(connect, kind, group):
    wire = connect(kind)
    with wire.start("count", to=2, pause=0.3, group=group) as stream:
        assert next(stream)["params"]["progress"] == 1
        assert wire.endings(group) == []
        assert text_of(list(stream)[-1]) == "2"
        assert stream.comments > 1  # Keep-alives.


def test_an_async_tool_that_fails_leaves_no_row(connect, kind, group):
    wire = connect(kind)
    assert wire.call("nap", seconds=0, group=group, fail=True) == "Failed."
    assert group not in wire.groups()
    assert wire.call("nap", seconds=0, group=group) == "Rested."
    assert group in wire.groups()


def test_a_tool_that_exits_fails_alone(connect, kind):
    wire = connect(kind)
    for tool in ("leave", "leave_async"):
        result = wire.request("tools/call", name=tool)
        assert result["isError"] and "secret" not in text_of(result)
    assert wire.call("add", a=1, b=2) == "3"
