"""The Channels consumer."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from channels.generic.http import AsyncHttpConsumer

from mcp_app.conf import conf
from mcp_app.core.registry import Registry
from mcp_app.runtime import mode
from mcp_app.runtime.request import MCPRequest
from mcp_app.transports.http import JSON_HEADERS, HTTPExchange, Piece, body_too_large
from mcp_app.transports.runner import Runner

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]

STALLED_READER_SECONDS = 30
BUFFERED = 16 * 1024  # So much fits in a socket, whether or not anyone reads.


class MCPConsumer(AsyncHttpConsumer):
    """One instance serves every request to its path.

    The stock ``__call__`` opens a layer channel for each request, is deaf to disconnects while it
    works, and sends every message through one shared thread; so it is replaced.
    """

    def __init__(self, server: Registry, exchange_class: type[HTTPExchange], script_name: str):
        self.server = server
        self.exchange_class = exchange_class
        self.script_name = script_name

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        mode.serve()  # Under a server that has no lifespan.
        headers = read_headers(scope["headers"])
        body = None
        declared = headers.get("content-length", "")
        if not declared.isdecimal() or int(declared[:20]) <= conf.MAX_BODY_BYTES:
            message = await receive()
            if message.get("more_body"):
                message = await read_rest(message, receive)
            if message["type"] != "http.request":
                return
            body = message.get("body", b"")
        script_name = self.script_name or scope.get("root_path", "").rstrip("/")
        request = MCPRequest(
            method=scope["method"],
            path=scope["path"].removeprefix(script_name),
            header_map=headers,
            scheme=scope.get("scheme", "http"),
            script_name=script_name,
            query_string=scope.get("query_string", b"").decode("latin-1"),
            remote_addr=(scope.get("client") or ("",))[0],
            body=body or b"",
        )
        exchange = self.exchange_class(self.server, request)
        if body is None or len(body) > conf.MAX_BODY_BYTES:
            exchange.refuse(body_too_large())
        connection = Connection(exchange, receive, send)
        try:
            await connection.run()
        except BaseException:  # Some servers report a disconnect by cancelling, or by raising.
            exchange.disconnect()
            connection.follow_alone()
            raise


def read_headers(pairs: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    headers = {name.decode("latin-1"): text.decode("latin-1") for name, text in pairs}
    if len(headers) == len(pairs):
        return headers
    # Repeats are joined, as under WSGI. Choosing one might not choose as a proxy did.
    repeated = defaultdict(list)
    for name, text in pairs:
        repeated[name.decode("latin-1")].append(text.decode("latin-1"))
    return {name: ",".join(texts) for name, texts in repeated.items()}


def encode_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), text.encode()) for name, text in headers.items()]


USUAL_HEADERS = encode_headers(JSON_HEADERS)


async def read_rest(message: Mapping[str, Any], receive: Receive) -> Mapping[str, Any]:
    """Return the body's parts as one message, stopping as soon as they are over the limit."""
    body = bytearray(message.get("body", b""))
    while message.get("more_body") and len(body) <= conf.MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
    return {"type": message["type"], "body": bytes(body)}


class Connection(Runner):
    exchange: HTTPExchange
    watcher: asyncio.Task[None] | None = None
    is_attached = True

    def __init__(self, exchange: HTTPExchange, receive: Receive, send: Send):
        super().__init__(exchange)
        self.receive = receive
        self.send = send

    def settle(self) -> None:
        if self.is_attached:
            self.watcher = self.loop.create_task(self.watch())
        super().settle()

    async def watch(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.exchange.disconnect()

    async def flush(self, keep_alive: bool) -> bool:
        exchange = self.exchange
        piece = exchange.take_piece(keep_alive=keep_alive)
        if not self.is_attached:
            return True
        if piece is not None and exchange.connected:
            try:
                may_stall = exchange.is_streaming and (
                    piece.is_last or exchange.bytes_sent > BUFFERED
                )
                await (self.write_in_time if may_stall else self.write)(piece)
            except OSError:
                exchange.disconnect()
        if exchange.is_released or not exchange.connected:
            # Servers kill an application that outlives its connection.
            self.is_attached = False
            if self.watcher is not None:
                self.watcher.cancel()
                self.watcher = None  # Its exception will refer back to this.
        return self.is_attached

    async def write_in_time(self, piece: Piece) -> None:
        async with asyncio.timeout(STALLED_READER_SECONDS):
            await self.write(piece)

    async def write(self, piece: Piece) -> None:
        status, headers, body, is_last = piece
        if status is not None:
            encoded = [*USUAL_HEADERS] if headers is JSON_HEADERS else encode_headers(headers)
            if is_last and status != 204:
                encoded.append((b"content-length", b"%d" % len(body)))
            await self.send({"type": "http.response.start", "status": status, "headers": encoded})
        await self.send({"type": "http.response.body", "body": body, "more_body": not is_last})
