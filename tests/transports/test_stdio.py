import json
import subprocess
import sys

import pytest

from tests.protocol.schemas import validate
from tests.transports.wire import ACCEPT, SESSIONS, STATELESS, Speaker, eventually, text_of

COMMAND = [sys.executable, "-m", "django", "mcp", "stdio", "--user", "root"]


class Child(Speaker):
    def __init__(self, process, revision):
        super().__init__(revision)
        self.process = process

    def write(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\r\n")
        self.process.stdin.flush()

    def start(self, tool, **arguments):
        meta = {"progressToken": 1}
        self.write(**self.message("tools/call", name=tool, arguments=arguments, _meta=meta))

    def read(self, method="tools/call"):
        message = json.loads(self.process.stdout.readline())
        validate(self.revision, method, message)
        return message

    def call(self, tool, **arguments):
        self.start(tool, **arguments)
        return text_of(self.read())


@pytest.fixture(params=[STATELESS, SESSIONS])
def child(request, project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(COMMAND, env=project.env, text=True, **pipes) as process:
        child = Child(process, request.param)
        try:
            yield child
            process.stdin.close()
            assert (process.stdout.read(), process.wait(20)) == ("", 0)
        finally:
            process.kill()


def test_a_conversation_has_questions_cancellation_and_notifications(child, group):
    if child.revision == STATELESS:
        child.write(
            **child.message("subscriptions/listen", notifications={"toolsListChanged": True})
        )
        assert child.read()["method"] == "notifications/subscriptions/acknowledged"
        child.start("confirm")
        assert child.read()["result"]["resultType"] == "input_required"
    else:
        child.write(**child.message("initialize", **child.hello()))
        child.start("confirm")  # Without waiting, as a script does.
        child.read("initialize")
        child.write(id=child.read()["id"], result=ACCEPT)
        assert text_of(child.read()) == "accept"

    child.start("nap", seconds=60, group=group)
    assert child.read()["method"] == "notifications/progress"
    child.write(method="notifications/cancelled", params={"requestId": child.id})
    eventually(lambda: [group, "cancelled"] in json.loads(child.call("endings")))
    assert group not in child.call("groups")

    child.start("plug", name=group)
    methods = {child.read().get("method") for _ in range(2)}
    assert methods == {None, "notifications/tools/list_changed"}


def test_a_script_gets_every_reply_and_nothing_else(project):
    speaker = Speaker(STATELESS)
    calls = [speaker.message("tools/call", name="noisy")]
    calls += [speaker.message("tools/call", name="add", arguments={"a": 1, "b": 2})] * 600
    lines = ["not JSON", "", "x" * 500_000, *map(json.dumps, calls)]
    done = subprocess.run(
        COMMAND,
        input="\n".join(lines),
        env=project.env | {"DESK_IS_NOISY": "1", "PYTHONUNBUFFERED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    replies = list(map(json.loads, done.stdout.splitlines()))
    assert sorted(r["error"]["code"] for r in replies if "error" in r) == [-32700, 413]
    assert sorted(text_of(r) for r in replies if "result" in r) == ["3"] * 600 + ["Quiet."]
    assert done.stderr.count("A stray line") == 3
