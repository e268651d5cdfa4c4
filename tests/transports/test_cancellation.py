import httpx
import pytest

from tests.transports.wire import SESSIONS, eventually, http, text_of

LONG_CALLS = [("count", {"to": 3000, "pause": 0.02}), ("nap", {"seconds": 60})]


@pytest.mark.parametrize("kind", ["serve", "uvicorn"])
@pytest.mark.parametrize(("tool", "arguments"), LONG_CALLS)
def test_a_disconnect_cancels_a_stateless_call(connect, kind, tool, arguments, group):
    wire = connect(kind)
    with wire.start(tool, **arguments, group=group) as stream:
        next(stream)
    assert eventually(lambda: wire.endings(group)) == ["cancelled"]
    assert group not in wire.groups()


def test_under_wsgi_a_disconnect_is_noticed_at_the_next_event(connect, group):
    wire = connect("gunicorn")
    with wire.start("count", to=3000, pause=0.02, group=group) as stream:
        next(stream)
    assert eventually(lambda: wire.endings(group)) == ["cancelled"]


def test_under_gunicorn_a_quiet_call_commits_nothing_once_its_client_has_left(connect, group):
    wire = connect("wrapped")
    message = wire.message(
        "tools/call", name="count", arguments={"to": 1, "pause": 0.5, "group": group}
    )
    with pytest.raises(httpx.TimeoutException):
        http.post(wire.url, json=message, headers=wire.headers | wire.mirror(message), timeout=0.1)
    assert eventually(lambda: wire.endings(group)) == ["cancelled"]
    assert group not in wire.groups()


@pytest.mark.parametrize("kind", ["serve", "uvicorn", "gunicorn"])
def test_a_disconnect_does_not_cancel_a_call_in_a_session(connect, kind, group):
    wire = connect(kind, SESSIONS)
    with wire.start("count", to=5, pause=0.05, group=group) as stream:
        next(stream)
    assert eventually(lambda: wire.endings(group)) == ["ok"]
    assert group in wire.groups()


@pytest.mark.parametrize("kind", ["serve", "uvicorn"])
def test_a_notification_to_any_worker_cancels_just_its_call(connect, worker, kind, group):
    wire = connect("serve", SESSIONS)
    other = wire.at(worker(kind).url)
    with wire.start("count", to=3000, pause=0.02, group=group) as doomed:
        cancel = {"requestId": wire.id}
        with wire.start("nap", seconds=0.5) as spared:
            other.tell(method="notifications/cancelled", params=cancel)
            assert all("id" not in message for message in doomed)
            assert text_of(list(spared)[-1]) == "Rested."
    assert wire.endings(group) == ["cancelled"]


def test_ending_a_session_ends_the_call_that_awaits_an_answer(connect, worker, group):
    wire = connect("serve", SESSIONS)
    with wire.start("pay", group=group) as stream:
        assert next(stream)["method"] == "elicitation/create"
        assert http.delete(worker("uvicorn").url, headers=wire.headers).status_code == 200
        assert list(stream) == []
    assert group not in connect().groups()


def test_a_call_that_is_stuck_is_answered_and_later_undone(connect, group):
    wire = connect()
    reply = wire.reply("tools/call", name="stuck", arguments={"seconds": 2, "group": group})
    assert "out of time" in reply["error"]["message"]
    assert eventually(lambda: wire.endings(group)) == ["cancelled"]
    assert group not in wire.groups()


def test_an_async_call_is_stopped_at_its_deadline(connect):
    assert "out of time" in connect().call("oversleep")


def test_a_call_that_has_committed_is_not_reported_as_undone(connect, group):
    wire = connect()
    assert wire.call("slow_to_commit", group=group) == "Saved."
    assert group in wire.groups()
