"""A client's requests go to different processes, with nothing but the database between them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.services import free_port
from tests.transports.wire import ACCEPT, SESSIONS, STATELESS, Wire, eventually, http, text_of

PAIRS = [("serve", "uvicorn"), ("gunicorn", "serve"), ("uvicorn", "gunicorn")]


@pytest.fixture(params=PAIRS, ids="-".join)
def pair(request, connect, worker):
    def pair(revision=SESSIONS):
        first = connect(request.param[0], revision)
        return first, first.at(worker(request.param[1]).url)

    return pair


def test_a_session_holds_everywhere_and_ends_everywhere_at_once(pair):
    first, second = pair("2025-03-26")
    result = second.request("tools/call", name="add", arguments={"a": 1, "b": 2})
    assert "structuredContent" not in result  # The negotiated revision, with no header to say so.
    first.request("logging/setLevel", level="error")
    second.call("chatter")
    assert len(second.heard) == 1
    assert http.delete(first.url, headers=first.headers).status_code == 200
    assert second.post(second.message("ping")).status_code == 404


def test_a_session_is_unknown_to_another_user(connect):
    owner, other = connect(revision=SESSIONS), connect(revision=SESSIONS, user="clerk")
    for key in (owner.headers["mcp-session-id"], "unknown", "../x"):
        other.headers["mcp-session-id"] = key
        assert other.post(other.message("ping")).status_code == 404
        assert http.get(other.url, headers=other.headers).status_code == 404
        assert http.delete(other.url, headers=other.headers).status_code == 404
    assert owner.request("ping") == {}


def test_an_answer_finds_the_worker_that_asked(pair, group):
    first, second = pair()
    with first.start("pay", group=group) as stream:
        for text in ("Pay 10?", "Sure?"):
            question = next(stream)
            assert question["params"]["message"] == text
            assert group not in second.groups()
            second.tell(id=question["id"], result=ACCEPT)
        assert text_of(next(stream)) == "Paid."
    second.tell(id=question["id"], result=ACCEPT)
    assert second.groups().count(group) == 1


def test_stateless_rounds_alternate_between_workers_and_complete_once(pair, group):
    first, second = pair(STATELESS)
    params = {"name": "pay", "arguments": {"group": group}}
    for wire in (first, second):
        asked = wire.request("tools/call", **params)
        params["inputResponses"] = dict.fromkeys(asked["inputRequests"], ACCEPT)
        params["requestState"] = asked["requestState"]
    assert text_of(first.request("tools/call", **params)) == "Paid."
    assert "already been completed" in second.reply("tools/call", **params)["error"]["message"]
    assert second.groups().count(group) == 1


def test_a_broken_stream_is_resumed_elsewhere_with_no_event_lost_or_doubled(pair):
    first, second = pair()
    with first.start("count", to=6, pause=0.05) as stream:
        heard = [next(stream), next(stream)]
    with second.get(stream.last_id) as resumed:
        *rest, reply = resumed
    assert [message["params"]["progress"] for message in heard + rest] == [1, 2, 3, 4, 5, 6]
    assert (reply["id"], text_of(reply)) == (first.id, "6")
    with second.get(resumed.last_id) as finished:
        assert finished.response.status_code == 204


def test_a_question_that_was_lost_is_asked_on_the_resumed_stream(pair):
    first, second = pair()
    with first.start("confirm") as stream:
        stream.until(lambda: stream.last_id)
    with second.get(stream.last_id) as resumed:
        second.tell(id=next(resumed)["id"], result=ACCEPT)
        assert text_of(next(resumed)) == "accept"


def test_a_tool_may_let_go_of_its_connection(connect, worker):
    wire = connect("serve", SESSIONS)
    with wire.start("step_out") as stream:
        assert list(stream) == []
    with wire.at(worker("uvicorn").url).get(stream.last_id) as resumed:
        assert text_of(next(resumed)) == "Back."


def test_a_stream_of_another_session_is_unknown(connect):
    with connect(revision=SESSIONS).start("count", to=1) as stream:
        list(stream)
    other = connect(revision=SESSIONS)
    other.headers["accept"] = "*/*"
    with other.get(stream.last_id.replace(".2", ".0")) as resumed:
        assert resumed.response.status_code == 410


def test_copies_of_the_last_round_that_race_leave_one_row(connect, worker, group):
    wire = connect()
    params = {"name": "tip", "arguments": {"group": group}}
    asked = wire.request("tools/call", **params)
    responses = dict.fromkeys([*asked["inputRequests"], "never asked"], ACCEPT)
    params |= {"inputResponses": responses, "requestState": asked["requestState"]}

    def send(kind):
        return connect(kind).reply("tools/call", **params)

    kinds = [kind for kind in ("serve", "uvicorn", "gunicorn") * 2 if worker(kind)]
    with ThreadPoolExecutor(len(kinds)) as threads:
        replies = list(threads.map(send, kinds))
    assert [text_of(reply) for reply in replies if "result" in reply] == ["Tipped."]
    assert sum(name.startswith(group) for name in wire.groups()) == 1


def test_a_server_with_one_thread_refuses_a_question_that_it_could_not_hear_answered(project):
    port = free_port()
    running = project.start(
        "gunicorn", "-b", f"127.0.0.1:{port}", "tests.live_entry:wsgi", port=port
    )
    eventually(lambda: "Booting worker" in running.log.read_text())
    wire = Wire(running.url, project.token(), SESSIONS).initialize()
    assert "one thread" in wire.call("confirm")
    running.stop()
