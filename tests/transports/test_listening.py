import pytest

from tests.transports.wire import SESSIONS, STATELESS, Wire, text_of

TOOLS_CHANGED = "notifications/tools/list_changed"
both_eras = pytest.mark.parametrize("revision", [STATELESS, SESSIONS, "2024-11-05"])


@both_eras
def test_adding_and_removing_a_tool_notifies(connect, revision, group):
    wire = connect(revision=revision)
    with wire.listen() as stream:
        for tool, is_listed in (("plug", True), ("unplug", False)):
            wire.call(tool, name=group)
            assert next(stream)["method"] == TOOLS_CHANGED
            assert (group in [t["name"] for t in wire.request("tools/list")["tools"]]) == is_listed


def test_a_switch_reaches_every_client_and_binds_those_that_do_not_listen(connect, project):
    modern, legacy, deaf = connect("serve"), connect("uvicorn", SESSIONS), connect("gunicorn")
    with modern.listen() as one, legacy.listen() as other:
        project.manage("mcp", "disable", "media")
        try:
            assert next(one)["method"] == next(other)["method"] == TOOLS_CHANGED
            other.stays_quiet()
            assert "Unknown tool" in deaf.reply("tools/call", name="media")["error"]["message"]
        finally:
            project.manage("mcp", "enable", "media")
        assert next(one)["method"] == next(other)["method"] == TOOLS_CHANGED


@both_eras
def test_a_subscriber_hears_of_its_resource_alone(connect, revision, group):
    wire, editor = connect("serve", revision), connect("uvicorn")
    with wire.listen(f"notes://{group}") as stream:
        editor.call("edit_note", name="another")
        editor.call("edit_note", name=group)
        # A change that races with the subscription may be told twice, so that it is never missed.
        heard = [next(stream), *stream.until_quiet()]
        assert {message["params"]["uri"] for message in heard} == {f"notes://{group}"}


def test_a_session_subscribes_through_any_worker_and_misses_no_change(connect, worker, group):
    wire = connect("serve", SESSIONS)
    other, uri = wire.at(worker("uvicorn").url), f"notes://{group}"
    with wire.listen() as stream:
        for _ in range(2):  # The second time, nothing makes the subscription wait.
            other.request("resources/subscribe", uri=uri)
            other.call("edit_note", name=group)
            assert next(stream)["params"]["uri"] == uri
            other.request("resources/unsubscribe", uri=uri)
            stream.stays_quiet()
        other.call("edit_note", name=group)
        stream.stays_quiet()


def test_a_subscription_is_acknowledged_with_what_will_be_sent(connect, group):
    wire = connect()
    wanted = {"promptsListChanged": True, "resourceSubscriptions": [f"notes://{group}", "none://a"]}
    with wire.open("subscriptions/listen", notifications=wanted) as stream:
        meta = {"io.modelcontextprotocol/subscriptionId": wire.id}
        agreed = wanted | {"resourceSubscriptions": [f"notes://{group}"]}
        assert next(stream)["params"] == {"_meta": meta, "notifications": agreed}
        for tool in ("plug", "unplug", "edit_note"):
            wire.call(tool, name=group)
        assert next(stream)["params"] == {"_meta": meta, "uri": f"notes://{group}"}


def test_a_new_stream_takes_over_and_a_resumed_one_says_to_list_again(connect, worker):
    wire = connect("serve", SESSIONS)
    with wire.listen() as old:
        old.until(lambda: old.last_id)
        with wire.at(worker("uvicorn").url).get(old.last_id) as new:
            assert TOOLS_CHANGED in [next(new)["method"] for _ in range(3)]
            assert list(old) == []


def test_under_wsgi_no_long_lived_stream_is_promised_or_opened(connect):
    legacy, modern = connect("gunicorn", SESSIONS), connect("gunicorn")
    for introduction in (legacy.server, modern.request("server/discover")):
        assert introduction["capabilities"]["tools"] == {"listChanged": False}
        assert introduction["capabilities"]["resources"]["subscribe"] is False
    with legacy.get() as stream:
        assert stream.response.status_code == 405
    assert "WSGI" in modern.reply("subscriptions/listen", notifications={})["error"]["message"]


def test_a_server_that_closes_down_answers_subscriptions_and_open_questions(project):
    running = project.serve("uvicorn")
    wire = Wire(running.url, project.token())
    asked = Wire(running.url, project.token(), SESSIONS).initialize()
    with wire.listen() as subscription, asked.start("confirm") as call:
        assert next(call)["method"] == "elicitation/create"
        running.process.terminate()
        (reply,) = subscription
        assert "restarting" in text_of(next(call))
    assert reply["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"] == wire.id


def test_no_two_streams_of_a_session_share_an_event_id(connect):
    wire, ids = connect(revision=SESSIONS), set()
    for _ in range(2):
        with wire.listen() as stream:
            stream.until(lambda: stream.last_id)
            ids.add(stream.last_id)
    assert len(ids) == 2
