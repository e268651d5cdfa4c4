"""A client that hides nothing, and validates all that it hears against its revision's schema."""

import json
import time
from contextlib import contextmanager
from itertools import count

import httpx

from tests.protocol.schemas import validate

STATELESS, SESSIONS = "2026-07-28", "2025-11-25"
CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
ACCEPT = {"action": "accept"}

http = httpx.Client(timeout=20, verify=False, trust_env=False)


def eventually(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


class Speaker:
    """Makes the messages of a revision."""

    def __init__(self, revision):
        self.revision = revision
        self.ids = count(1)

    def message(self, method, **params):
        if self.revision == STATELESS:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.revision,
                "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
                **params.get("_meta", {}),
            }
        self.id = next(self.ids)
        return {"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}

    def hello(self):
        client = {"name": "wire", "version": "1"}
        return {
            "protocolVersion": self.revision,
            "capabilities": CAPABILITIES,
            "clientInfo": client,
        }


class Stream:
    """The messages of a response, whether it is JSON or events."""

    last_id = endpoint = None
    comments = 0

    def __init__(self, response, revision, method):
        self.response = response
        self.revision = revision
        self.method = method
        self.lines = response.iter_lines()

    def __iter__(self):
        return self

    def __next__(self):
        deadline = time.monotonic() + 20
        for line in self.lines:
            assert time.monotonic() < deadline, "Nothing but keep-alives came."
            if message := self.read(line):
                return message
        raise StopIteration

    def read(self, line):
        self.comments += line == ":"
        if line.startswith("id: "):
            self.last_id = line[4:]
        elif line.startswith("data: /"):
            self.endpoint = line[6:]
        elif line.startswith(("{", "data: {")):
            message = json.loads(line.removeprefix("data: "))
            validate(self.revision, self.method, message)
            return message

    def until(self, condition):
        """Read on, where no message is expected."""
        while not condition():
            assert self.read(next(self.lines)) is None

    def until_quiet(self):
        wanted = self.comments + 2
        while self.comments < wanted:
            if message := self.read(next(self.lines)):
                yield message

    def stays_quiet(self):
        assert list(self.until_quiet()) == []


class Wire(Speaker):
    def __init__(self, url, token, revision=STATELESS):
        super().__init__(revision)
        self.url = url
        self.headers = {
            "authorization": f"Bearer {token}",
            "accept": "application/json, text/event-stream",
        }

    def initialize(self):
        with self.open("initialize", **self.hello()) as stream:
            self.server = next(stream)["result"]
            self.headers["mcp-session-id"] = stream.response.headers["mcp-session-id"]
        self.tell(method="notifications/initialized")
        return self

    def at(self, url):
        """The same client, as a load balancer sends it to another worker."""
        other = Wire(url, "", self.revision)
        other.headers, other.ids = self.headers, self.ids
        return other

    def mirror(self, message):
        if self.revision != STATELESS:
            return {}
        headers = {"mcp-protocol-version": self.revision, "mcp-method": message["method"]}
        name = message["params"].get("name") or message["params"].get("uri")
        return headers | ({"mcp-name": name} if name else {})

    def post(self, message, headers=None):
        return http.post(self.url, json=message, headers=self.headers | (headers or {}))

    def tell(self, **message):
        response = self.post({"jsonrpc": "2.0", **message})
        assert (response.status_code, response.content) == (202, b""), response.text

    @contextmanager
    def open(self, method, **params):
        message = self.message(method, **params)
        headers = self.headers | self.mirror(message)
        with http.stream("POST", self.url, json=message, headers=headers) as response:
            yield Stream(response, self.revision, method)

    @contextmanager
    def get(self, last_id=None):
        headers = self.headers | ({"last-event-id": last_id} if last_id else {})
        with http.stream("GET", self.url, headers=headers) as response:
            yield Stream(response, self.revision, "tools/call")

    @contextmanager
    def listen(self, *uris):
        """Hear of changes to tools and to ``uris``, in the way of either era."""
        if self.revision == STATELESS:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": uris}
            with self.open("subscriptions/listen", notifications=wanted) as stream:
                assert next(stream)["method"] == "notifications/subscriptions/acknowledged"
                yield stream
        else:
            with self.get() as stream:
                for uri in uris:
                    self.request("resources/subscribe", uri=uri)
                yield stream

    def reply(self, method, **params):
        with self.open(method, **params) as stream:
            *self.heard, reply = stream
        assert reply["id"] == self.id
        return reply

    def request(self, method, **params):
        reply = self.reply(method, **params)
        assert "result" in reply, reply
        return reply["result"]

    def start(self, tool, **arguments):
        return self.open("tools/call", name=tool, arguments=arguments, _meta={"progressToken": 1})

    def call(self, tool, **arguments):
        return text_of(self.request("tools/call", name=tool, arguments=arguments))

    def groups(self):
        return json.loads(self.call("groups"))

    def endings(self, group):
        return [how for name, how in json.loads(self.call("endings")) if name == group]


def text_of(result):
    return result.get("result", result)["content"][0]["text"]
