"""daphne, with the two bounds that it lacks: on a request's body, and on a reader that stalls."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from daphne.endpoints import build_endpoint_description_strings
from daphne.server import Server

from mcp_app import background
from mcp_app.conf import conf
from mcp_app.exceptions import ProtocolError
from mcp_app.protocol import jsonrpc
from mcp_app.transports.http import body_too_large

LINGER_SECONDS = 2


class GuardedServer(Server):  # type: ignore[misc]
    is_ours: Callable[[str], bool]

    def protocol_connected(self, protocol: Any) -> None:
        super().protocol_connected(protocol)
        if hasattr(protocol, "gotLength"):  # WebSockets come here too.
            BodyGuard(protocol, self.is_ours)

    async def handle_reply(self, protocol: Any, message: Any) -> None:
        try:
            while getattr(getattr(protocol, "channel", None), "_waitingForTransport", False):
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            if protocol.channel is not None:
                protocol.channel.transport.abortConnection()
            raise
        await super().handle_reply(protocol, message)


class BodyGuard:
    """Refuses an oversized body as it arrives. The host's own uploads are left alone."""

    def __init__(self, request: Any, is_ours: Callable[[str], bool]):
        self.request = request
        self.is_ours = is_ours
        self.size = 0
        request.gotLength = self.got_length

    def got_length(self, length: int | None) -> None:
        request = self.request
        del request.gotLength
        request.gotLength(length)
        if length is not None and length <= conf.MAX_BODY_BYTES:
            return
        if self.is_ours(unquote(request.channel._path.partition(b"?")[0].decode("latin-1"))):
            request.handleContentChunk = self.got_chunk
            if length is not None:
                self.refuse()

    def got_chunk(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > conf.MAX_BODY_BYTES:
            return self.refuse()
        self.request.content.write(chunk)

    def refuse(self) -> None:
        request, transport = self.request, self.request.channel.transport
        request.handleContentChunk = lambda chunk: None
        request.process = transport.loseConnection
        body = jsonrpc.error(None, ProtocolError(str(body_too_large()), code=413))
        transport.write(
            b"HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\n"
            b"Connection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        # Closing at once would reset a client that is still sending, before it reads this.
        asyncio.get_running_loop().call_later(LINGER_SECONDS, transport.abortConnection)


def serve(application: Any, is_ours: Callable[[str], bool], host: str, port: int) -> bool:
    """Serve until stopped. Return False if the port could not be had."""
    endpoints = build_endpoint_description_strings(host=host, port=port)
    endpoints = [f"{endpoint}:backlog=2048" for endpoint in endpoints]
    server = GuardedServer(application, endpoints, ready_callable=background.start)
    server.is_ours = is_ours
    server.run()
    return not server.abort_start
