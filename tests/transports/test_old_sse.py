from contextlib import contextmanager

import pytest

from mcp_app.runtime.request import MCPRequest
from mcp_app.transports.old_sse import StreamExchange
from tests.transports.wire import ACCEPT, SESSIONS, Wire, eventually, text_of


@pytest.fixture
def open_session(project, worker):
    @contextmanager
    def open_session(revision, posts_to):
        reader = Wire(worker("serve").url + "/sse", project.token(), revision)
        with reader.get() as stream:
            stream.until(lambda: stream.endpoint)
            writer = reader.at(worker(posts_to).base + stream.endpoint)
            writer.tell(**writer.message("initialize", **writer.hello()))
            stream.method = "initialize"
            assert next(stream)["result"]["protocolVersion"] == revision
            stream.method = "tools/call"
            yield writer, stream

    return open_session


@pytest.mark.parametrize("posts_to", ["serve", "uvicorn"])
def test_replies_and_questions_come_on_the_one_stream(open_session, posts_to):
    with open_session(SESSIONS, posts_to) as (writer, stream):
        writer.tell(**writer.message("tools/call", name="confirm"))
        writer.tell(id=next(stream)["id"], result=ACCEPT)
        assert text_of(next(stream)) == "accept"
        writer.tell(method="tools/call", id=7, params=[])
        assert next(stream)["error"]["code"] == -32600


def test_a_slow_start_does_not_open_the_stream_before_there_is_a_session(server):
    request = MCPRequest.local("/mcp/sse", headers={"accept": "text/event-stream"})
    request.method = "GET"
    assert StreamExchange(server, request).take_piece(keep_alive=True) is None


def test_a_change_to_a_list_is_told(open_session, connect, group):
    with open_session("2024-11-05", "uvicorn") as (_, stream):
        for tool in ("plug", "unplug"):
            connect("serve").call(tool, name=group)
            assert next(stream)["method"] == "notifications/tools/list_changed"


def test_the_session_and_its_calls_end_with_the_stream(open_session, connect, group):
    with open_session("2024-11-05", "uvicorn") as (writer, stream):
        arguments = {"to": 3000, "pause": 0.02, "group": group}
        meta = {"progressToken": 1}
        writer.tell(**writer.message("tools/call", name="count", arguments=arguments, _meta=meta))
        assert next(stream)["params"]["progress"] == 1
    assert eventually(lambda: connect("uvicorn").endings(group)) == ["cancelled"]
    eventually(lambda: writer.post(writer.message("ping")).status_code == 404)


def test_another_user_cannot_post_to_the_session(open_session, project):
    with open_session("2024-11-05", "serve") as (writer, _):
        other = {"authorization": f"Bearer {project.token('clerk')}"}
        assert writer.post(writer.message("ping"), other).status_code == 404
