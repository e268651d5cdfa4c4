"""The first HTTP transport: one GET carries every reply, and each POST is only acknowledged."""

from django.utils.encoding import iri_to_uri

from mcp_app import auth
from mcp_app.events import hub
from mcp_app.exceptions import Refusal
from mcp_app.protocol import listening, methods, sessions
from mcp_app.protocol.exchange import Steps
from mcp_app.transports.http import HTTPExchange, Piece

STREAM_PATH = "/sse"
MESSAGES_PATH = "/messages"


def allow_only(exchange: HTTPExchange, method: str) -> None:
    if exchange.request.method != method:
        message = f"This takes {method}. Newer clients POST to {exchange.server.path}."
        raise Refusal(405, message, headers={"Allow": method})


class StreamExchange(HTTPExchange):
    def converse(self) -> Steps[None]:
        allow_only(self, "GET")
        auth.count_request(self.server.name, self.request)
        session = sessions.create(self)
        self.subscribe(f"outbound:{session.pk}", self.forward)
        try:
            yield from listening.follow_session(self)
        finally:
            sessions.end(session)

    def forward(self, messages: list[str]) -> None:
        for message in messages:
            self.send(message.encode())
        if self.is_spent:
            self.post()

    def begin_stream(self) -> bytes:
        self.is_streaming = True
        base = f"{self.request.script_name}{self.server.path}".rstrip("/")
        endpoint = f"{iri_to_uri(base)}{MESSAGES_PATH}?session_id={self.session_id}"
        return f"event: endpoint\ndata: {endpoint}\n\n".encode()


class MessageExchange(HTTPExchange):
    is_accepted = False

    def converse(self) -> Steps[None]:
        allow_only(self, "POST")
        self.headers, self.can_stream = None, True
        self.session_id = self.request.GET.get("session_id")
        sessions.load(self)
        self.is_accepted = True
        self.wake()
        yield from methods.respond(self)

    def close_stream(self) -> None:
        pass

    def disconnect(self) -> None:
        """The request's own connection says nothing of the client, whose stream is another."""

    def take_piece(self, *, keep_alive: bool = False) -> Piece | None:
        finished = self.finished
        if not self.is_accepted:
            return super().take_piece() if finished else None
        messages = self.take_messages() + ([self.reply] if finished and self.reply else [])
        if messages:
            texts = [message.decode() for message in messages]
            hub.send(f"outbound:{self.session_id}", texts, tenant=self.tenant)
        if self.is_released:
            return None
        self.is_released = True
        return Piece(202, self.cors_headers, b"", True)
