"""daphne, with the two bounds that it lacks: on a request's body, and on a reader that stalls."""

import asyncio
import io
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

from daphne.endpoints import build_endpoint_description_strings
from daphne.server import Server

from mcp_app.conf import conf
from mcp_app.exceptions import ProtocolError
from mcp_app.protocol import jsonrpc
from mcp_app.runtime import internals, mode
from mcp_app.transports.http import body_too_large

LINGER_SECONDS = 2


class GuardedServer(Server):  # type: ignore[misc]
    is_ours: Callable[[str], bool]

    def protocol_connected(self, protocol: Any) -> None:
        super().protocol_connected(protocol)
        if hasattr(protocol, "gotLength"):  # WebSockets come here too.
            protocol.gotLength = partial(self.prepare_for_body, protocol)

    def prepare_for_body(self, request: Any, length: int | None) -> None:
        """Cap a body that is meant for us. The host's own uploads are left alone."""
        del request.gotLength
        fits = length is not None and length <= conf.MAX_BODY_BYTES
        path = request.channel._path.partition(b"?")[0]
        if fits or not self.is_ours(unquote(path.decode("latin-1"))):
            request.gotLength(length)
            return
        request.content = CappedBody(request)
        if length is not None:
            request.content.refuse()

    async def handle_reply(self, protocol: Any, message: Any) -> None:
        """Wait until the reader has taken what came before, and drop it if the sender gives up."""
        channel: Any = getattr(protocol, "channel", None)
        try:
            while getattr(channel, "_waitingForTransport", False) and protocol.channel:
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            channel.transport.abortConnection()
            raise
        await super().handle_reply(protocol, message)


class CappedBody(io.BytesIO):
    """Refuses its request as soon as that is over the limit, and keeps no more of it."""

    is_refused = False

    def __init__(self, request: Any):
        self.request = request

    def write(self, chunk: Any) -> int:
        if not self.is_refused and self.tell() + len(chunk) > conf.MAX_BODY_BYTES:
            self.refuse()
        return len(chunk) if self.is_refused else super().write(chunk)

    def refuse(self) -> None:
        self.is_refused = True
        request, transport = self.request, self.request.channel.transport
        request.requestHeaders.removeHeader(b"Expect")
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
    internals.verify("twisted")
    endpoints = build_endpoint_description_strings(host=host, port=port)
    endpoints = [f"{endpoint}:backlog=2048" for endpoint in endpoints]
    server = GuardedServer(application, endpoints, ready_callable=mode.serve)
    server.is_ours = is_ours
    server.run()
    return not server.abort_start
