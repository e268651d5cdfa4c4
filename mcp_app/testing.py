"""A client for tests. It takes the real path, on the test's own thread and transaction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from itertools import count
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.db import connections

from mcp_app import auth
from mcp_app.core.content import Result
from mcp_app.core.registry import Registry
from mcp_app.exceptions import ProtocolError
from mcp_app.inputs import codec
from mcp_app.protocol import headers as mirrors
from mcp_app.protocol import stateless_era
from mcp_app.protocol.revisions import REVISIONS, STATELESS
from mcp_app.runtime import internals, mode, tenants
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.server import mcp
from mcp_app.transports.blocking import Driver
from mcp_app.transports.http import HTTPExchange, Piece

Script = Iterable[Any] | Callable[[dict[str, Any]], Any]

CAN_ANSWER: dict[str, Any] = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


class SignedIn(HTTPExchange):
    user: Any = None
    users_tenant: tenants.Tenant | None = None
    runs_in = mode.Mode.TEST

    def advance(self) -> None:
        with mode.use(self.runs_in):
            super().advance()

    def authenticate(self) -> None:
        if self.user is None:
            return super().authenticate()
        anonymous = isinstance(self.user, AnonymousUser)
        self.request.caller = (
            Caller(user=self.user)
            if anonymous
            else auth.caller_for(str(self.user.pk), tenant=self.users_tenant)
        )


def messages_in(piece: Piece | None) -> list[dict[str, Any]]:
    lines = piece.body.split(b"\n") if piece else []
    texts = (line.removeprefix(b"data: ") for line in lines)
    return [codec.decode(text) for text in texts if text.startswith(b"{")]


def result_of(reply: dict[str, Any]) -> dict[str, Any]:
    if error := reply.get("error"):
        raise ProtocolError(error["message"], code=error["code"], data=error.get("data"))
    return dict(reply.get("result", {}))


def pump(stream: HTTPExchange) -> list[dict[str, Any]]:
    """Let a stream do all that it can without waiting, and return what it sent."""
    while not stream.finished and (stream.pause is None or stream.is_due):
        copy_context().run(stream.advance)
    return messages_in(stream.take_piece())


@contextmanager
def committing() -> Iterator[None]:
    """Run the block's ``on_commit()`` callbacks, for which a test's transaction never commits."""
    known: Iterable[Any] = connections.all(initialized_only=True)
    starts = {c: len(internals.commit_hooks(c)) for c in known if c.in_atomic_block}
    with mode.use(mode.Mode.TEST):
        yield
        for connection, start in starts.items():
            while hooks := internals.take_commit_hooks(connection, start):
                for hook in hooks:
                    hook()


class Client:
    """Speaks to ``server`` as ``user``, or with ``token`` or other ``headers`` as a client would.

    ``answers`` scripts the replies to questions, in order or as a function of the request: True
    or False to accept or decline, a dict to fill in a form, a string for the model's reply, a
    list for roots. A JSON-RPC error is raised as ``ProtocolError``.
    """

    def __init__(
        self,
        user: Any = None,
        *,
        token: str | None = None,
        server: Registry = mcp,
        revision: str = STATELESS.name,
        headers: Mapping[str, str] | None = None,
        answers: Script | None = None,
        capabilities: Mapping[str, Any] | None = None,
    ):
        self.user = user
        self.tenant = tenants.current() if user else None
        self.server = server
        self.revision = REVISIONS[revision]
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        if token:
            self.headers["authorization"] = f"Bearer {token}"
        self.answers = answers if answers is None or callable(answers) else iter(answers)
        usual = {} if answers is None else CAN_ANSWER
        self.capabilities = usual if capabilities is None else capabilities
        self.notifications: list[dict[str, Any]] = []
        self.questions: list[dict[str, Any]] = []
        self.ids = count(1)

    @property
    def progress(self) -> list[dict[str, Any]]:
        return [n["params"] for n in self.notifications if n["method"] == "notifications/progress"]

    def call(self, name: str, arguments: Mapping[str, Any] | None = None, /, **more: Any) -> Result:
        result = self.request("tools/call", name=name, arguments={**(arguments or {}), **more})
        structured = result.get("structuredContent")
        return Result(result["content"], structured, result["isError"], result.get("_meta"))

    def read(self, uri: str) -> Result:
        return Result(self.request("resources/read", uri=uri)["contents"])

    def prompt(self, name: str, /, **arguments: Any) -> list[dict[str, Any]]:
        return list(self.request("prompts/get", name=name, arguments=arguments)["messages"])

    def tools(self) -> dict[str, dict[str, Any]]:
        return {tool["name"]: tool for tool in self.list_all("tools/list", "tools")}

    def resources(self) -> dict[str, dict[str, Any]]:
        """Resources and templates, by their URI."""
        templates = self.list_all("resources/templates/list", "resourceTemplates")
        fixed = self.list_all("resources/list", "resources")
        return {r["uri"]: r for r in fixed} | {t["uriTemplate"]: t for t in templates}

    def prompts(self) -> dict[str, dict[str, Any]]:
        return {prompt["name"]: prompt for prompt in self.list_all("prompts/list", "prompts")}

    def complete(self, name_or_uri: str, argument: str, value: str = "") -> list[str]:
        reference = {"type": "ref/prompt", "name": name_or_uri}
        if ":" in name_or_uri:
            reference = {"type": "ref/resource", "uri": name_or_uri}
        asked = {"name": argument, "value": value}
        result = self.request("completion/complete", ref=reference, argument=asked)
        return list(result["completion"]["values"])

    def list_all(self, method: str, member: str) -> Iterator[dict[str, Any]]:
        page = self.request(method)
        yield from page[member]
        while "nextCursor" in page:
            page = self.request(method, cursor=page["nextCursor"])
            yield from page[member]

    def request(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Send any request, answer its questions, and return its result."""
        self.initialize()
        result = self.exchange(method, params)
        while result.get("resultType") == "input_required":
            responses = {key: self.answer(asked) for key, asked in result["inputRequests"].items()}
            retry = {"inputResponses": responses, "requestState": result["requestState"]}
            result = self.exchange(method, params | retry)
        return result

    @contextmanager
    def listen(self, *uris: str) -> Iterator[list[dict[str, Any]]]:
        """Collect the list changes, and updates of ``uris``, that happen inside the block."""
        if self.revision is STATELESS:
            wanted = {f"{kind}sListChanged": True for kind in ("tool", "resource", "prompt")}
            params = {"notifications": {**wanted, "resourceSubscriptions": uris}}
            stream = self.open(*self.spell("subscriptions/listen", params))
        else:
            self.initialize()
            for uri in uris:
                self.request("resources/subscribe", uri=uri)
            stream = self.open(None, {})
        heard: list[dict[str, Any]] = []
        try:
            for message in pump(stream):
                result_of(message)
            with committing():
                yield heard
            stream.post()  # So that it reads its rows again now.
            heard += pump(stream)
        finally:
            stream.disconnect()
            pump(stream)

    def initialize(self) -> None:
        if self.revision is not STATELESS and "mcp-session-id" not in self.headers:
            hello = {"protocolVersion": self.revision.name, "capabilities": self.capabilities}
            self.exchange("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}})

    def exchange(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """Send one request, and return its result as it comes."""
        reply: dict[str, Any] = {}
        with committing():
            for received in self.post(*self.spell(method, params)):
                if "method" not in received:
                    reply = received
                elif "id" in received:
                    list(self.post({"id": received["id"], "result": self.answer(received)}, {}))
                else:
                    self.notifications.append(received)
        return result_of(reply)

    def spell(self, method: str, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """Return a request, and the headers that its revision requires."""
        request_id = next(self.ids)
        meta, headers = {"progressToken": request_id, **params.get("_meta", {})}, {}
        if self.revision is STATELESS:
            meta[stateless_era.VERSION] = self.revision.name
            meta[stateless_era.CAPABILITIES] = self.capabilities
            meta.setdefault(stateless_era.LOG_LEVEL, "info")
            headers = {"mcp-protocol-version": self.revision.name, "mcp-method": method}
            if isinstance(name := params.get(mirrors.NAMED_BY.get(method, "")), str):
                headers["mcp-name"] = mirrors.spell(name)
            if method == "tools/call":
                headers |= self.mirror_arguments(params)
        return {"id": request_id, "method": method, "params": params | {"_meta": meta}}, headers

    def mirror_arguments(self, params: dict[str, Any]) -> Iterator[tuple[str, str]]:
        tool: Any = self.server.index.shown["tool"].get(params.get("name", ""))
        for header, path in mirrors.mirrored(tool) if tool else ():
            value = mirrors.value_at(params.get("arguments"), path)
            if value is not None:
                text = value if isinstance(value, str) else codec.encode(value).decode()
                yield header.lower(), mirrors.spell(text)

    def open(self, message: dict[str, Any] | None, headers: dict[str, str]) -> SignedIn:
        body = codec.encode({"jsonrpc": "2.0", **message}) if message else b""
        path = self.server.path or "/"
        request = MCPRequest.local(path, body=body, headers=headers | self.headers)
        request.method = "POST" if message else "GET"
        exchange = SignedIn(self.server, request)
        exchange.user, exchange.users_tenant = self.user, self.tenant
        return exchange

    def post(self, message: dict[str, Any], headers: dict[str, str]) -> Iterator[dict[str, Any]]:
        for piece in Driver(self.open(message, headers)).pieces():
            if "Mcp-Session-Id" in piece.headers:
                self.headers["mcp-session-id"] = piece.headers["Mcp-Session-Id"]
            yield from messages_in(piece)

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        self.questions.append(question)
        script: Any = self.answers
        reply = script(question) if callable(script) else next(script, None)
        match reply:
            case bool():
                return {"action": "accept" if reply else "decline"}
            case dict():
                return {"action": "accept", "content": reply}
            case str():
                content = {"type": "text", "text": reply}
                return {"role": "assistant", "content": content, "model": "test"}
            case list():
                return {"roots": [{"uri": uri} for uri in reply]}
        raise AssertionError(f"No answer is scripted for {question}.")
