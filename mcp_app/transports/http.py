"""Streamable HTTP, for ASGI and WSGI alike: plain JSON, until there is an event to send."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from time import monotonic
from typing import NamedTuple

from mcp_app import auth
from mcp_app.conf import conf
from mcp_app.core.addresses import account_path
from mcp_app.core.registry import Registry
from mcp_app.events import hub
from mcp_app.exceptions import Cancelled, Refusal
from mcp_app.protocol import listening, methods, session_era, sessions
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.streams import holding_stream
from mcp_app.runtime.request import MCPRequest
from mcp_app.transports import origins

JSON_HEADERS = {"Content-Type": "application/json"}
STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}
LISTENING = "listen"  # In event ids, the names of a session's own streams begin so.
RETRY_MILLISECONDS = 1000
RECORDING_LAG = 2  # How long another process may take to record a stream's first event.


class Piece(NamedTuple):
    """Part of a response. Only the first has a status and headers."""

    status: int | None
    headers: Mapping[str, str]
    body: bytes
    is_last: bool


@lru_cache(maxsize=64)
def accepted(accept: str) -> tuple[bool, bool]:
    """Whether the client takes JSON, and whether it takes a stream."""
    ranges = [part.lower().replace(" ", "").split(";") for part in accept.split(",")]
    types = {media for media, *options in ranges if not {"q=0", "q=0.0"} & set(options)}
    stream = bool(types & {"text/event-stream", "text/*", "*/*", ""})
    return not stream or bool(types & {"application/json", "application/*", "*/*", ""}), stream


def is_browser(request: MCPRequest) -> bool:
    """Whether a person has opened the endpoint's address."""
    accept = request.header_map.get("accept", "")
    return request.method == "GET" and "text/html" in accept and "event-stream" not in accept


def body_too_large() -> Refusal:
    return Refusal(413, f"The body is over the limit of {conf.MAX_BODY_BYTES} bytes. Send less.")


def expired() -> Refusal:
    return Refusal(410, "The stream is unknown, or its events have expired. Send a new request.")


class HTTPExchange(Exchange):
    cors_headers: Mapping[str, str] = {}
    is_streaming = False
    # Whether the response has ended, though the work may go on.
    is_released = False
    wants_release = False
    # A session's streams have names and numbered events, and are recorded for resumption.
    stream = ""
    sequence = 0
    is_recorded = False

    def __init__(self, server: Registry, request: MCPRequest):
        super().__init__(server, request)
        self.headers = headers = request.header_map
        self.session_id = headers.get("mcp-session-id")
        self.takes_json, self.can_stream = accepted(headers.get("accept", ""))

    def admit(self) -> bool:
        self.cors_headers = origins.check(self.request)
        if is_browser(self.request):
            location = f"{self.request.script_name}{account_path()}/"
            self.status, self.reply_headers = 302, {"Location": location}
            return False
        if self.request.method != "OPTIONS":
            return True
        self.status, self.reply_headers = 204, origins.preflight_headers(self.request)
        return False

    def converse(self) -> Steps[None]:
        if self.request.method == "POST":
            return methods.respond(self)
        return self.serve_session()

    def serve_session(self) -> Steps[None]:
        method, last_event = self.request.method, self.request.header_map.get("last-event-id", "")
        stream, _, sequence = last_event.partition(".")
        was_listening = stream.startswith(LISTENING)
        is_replay = stream.isalnum() and not was_listening and sequence[:20].isdecimal()
        allowed = method == "DELETE" or (method == "GET" and (self.can_listen or is_replay))
        if not allowed or not self.session_id:
            message = "Send JSON-RPC by POST. GET and DELETE need an Mcp-Session-Id."
            if self.can_listen:
                message += f" Clients of the older HTTP+SSE transport use {self.server.path}/sse."
            raise Refusal(405, message, headers={"Allow": "POST"})
        auth.count_request(self.server.name, self.request)
        session_era.check_version(self)
        if method == "DELETE":
            return (yield from session_era.end(self))
        sessions.load(self)
        if not self.can_stream:
            raise Refusal(406, "This answers with a stream. Add text/event-stream to Accept.")
        if is_replay:
            self.stream, self.sequence = stream, int(sequence[:20])
            with holding_stream(self), suppress(Cancelled):
                yield from self.replay()
        else:
            self.stream = LISTENING + secrets.token_hex(8)
            yield from listening.follow_session(self, resumed=was_listening)

    @property
    def topic(self) -> str:
        return f"stream:{self.session_id}:{self.stream}"

    def replay(self) -> Steps[None]:
        """Send what a stream carried after the client's last event, and follow it to its end."""
        self.subscribe(self.topic, lambda event: self.post(), eager=True)
        seen, row, until = self.sequence, 0, monotonic() + RECORDING_LAG
        while True:
            for pk, (first, messages, is_last) in hub.history(self.topic, after=row):
                # A call that is still alive records its keep-alives too.
                row, until = pk, monotonic() + RECORDING_LAG + 3 * conf.KEEP_ALIVE
                if first > seen + 1:
                    raise expired()
                for message in messages[seen + 1 - first :]:
                    self.send(message.encode())
                    seen += 1
                if is_last:
                    self.status = 204  # If there was nothing to send, this says not to come again.
                    return
            if monotonic() >= until:
                raise expired()
            if row:
                self.open_stream()
            yield from self.wait(until)

    def close_stream(self) -> None:
        can_resume = self.session and "priming" in self.revision.features
        if can_resume and self.can_stream and self.can_listen:
            self.wants_release = True
            self.open_stream()

    def take_piece(self, *, keep_alive: bool = False) -> Piece | None:
        """Return what is ready to be written, if anything."""
        finished = self.finished  # Read first: messages may be added until it is set.
        if not self.is_streaming:
            is_quiet = not (self.outbox or self.wants_stream)
            if finished and is_quiet and self.has_plain_reply():
                self.is_released = True
                headers = JSON_HEADERS if self.reply else {}
                if self.cors_headers or self.reply_headers:
                    headers = headers | self.all_headers()
                return Piece(self.status, headers, self.reply or b"", True)
            if not finished and is_quiet and not (keep_alive and self.needs_keeping_alive()):
                return None
        is_first = not self.is_streaming
        body = self.begin_stream() if is_first else b""
        messages = self.take_messages()
        # A GET has no request for a reply to answer; its stream just ends.
        if finished and self.reply and self.request.method == "POST":
            messages.append(self.reply)
        if self.is_recorded and (messages or finished or is_first or keep_alive):
            event = [self.sequence + 1, [message.decode() for message in messages], finished]
            hub.broadcast(self.topic, event, tenant=self.tenant)
        body += self.frame(messages)
        if self.is_released or not (body or finished or keep_alive or self.wants_release):
            return None
        self.is_released = finished or self.wants_release
        if is_first:
            return Piece(200, STREAM_HEADERS | self.all_headers(), body, self.is_released)
        return Piece(None, {}, body or (b"" if self.is_released else b":\n\n"), self.is_released)

    def all_headers(self) -> dict[str, str]:
        return {**self.cors_headers, **self.reply_headers}

    def has_plain_reply(self) -> bool:
        if self.status != 200 or not self.can_stream:
            return True
        if self.reply is None:  # A cancelled request gets a stream that holds no response.
            return self.request.method != "POST"
        return self.takes_json

    def needs_keeping_alive(self) -> bool:
        """Only a call that is under way: until then its status and headers are not settled."""
        is_under_way = self.request.method == "POST" and (self.call or self.pause) is not None
        return is_under_way and "text/event-stream" in self.request.header_map.get("accept", "")

    def begin_stream(self) -> bytes:
        """Some servers send no headers until there is a body, so this is never empty."""
        self.is_streaming = True
        if self.session and not self.stream and not self.is_cancelled:
            self.stream, self.is_recorded = secrets.token_hex(8), True
        is_new = self.is_recorded or self.stream.startswith(LISTENING)
        if is_new and "priming" in self.revision.features:
            return b"id: %b.0\nretry: %d\ndata:\n\n" % (self.stream.encode(), RETRY_MILLISECONDS)
        return b":\n\n"

    def frame(self, messages: list[bytes]) -> bytes:
        first = self.sequence + 1
        self.sequence += len(messages)
        if not self.stream:
            return b"".join([b"event: message\ndata: %b\n\n" % message for message in messages])
        stream = self.stream.encode()
        return b"".join(
            b"id: %b.%d\nevent: message\ndata: %b\n\n" % (stream, number, message)
            for number, message in enumerate(messages, first)
        )
