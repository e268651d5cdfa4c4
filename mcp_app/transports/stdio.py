"""Standard input and output: one message a line, for one user."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO

from mcp_app import background
from mcp_app.auth.callers import caller_for, callers
from mcp_app.conf import conf
from mcp_app.models import Session
from mcp_app.protocol import listening, methods, sessions
from mcp_app.protocol.exchange import Exchange, Steps, Wait
from mcp_app.registry import Registry
from mcp_app.request import MCPRequest
from mcp_app.transports.http import body_too_large
from mcp_app.transports.runner import Runner

CLOSING_SECONDS = 5


class LineExchange(Exchange):
    def __init__(self, server: Registry, session: Session, line: bytes):
        super().__init__(server, MCPRequest.local(server.path or "/", body=line))
        self.session_id = session.pk
        self.user_id = session.user_id

    def authenticate(self) -> None:
        self.request.caller = callers.get(self.user_id, caller_for, self.user_id, "stdio")

    def converse(self) -> Steps[None]:
        return methods.respond(self) if self.request.body else listening.follow_session(self)


class Writer(Runner):
    def __init__(self, exchange: Exchange, output: BinaryIO):
        super().__init__(exchange)
        self.output = output

    async def flush(self, keep_alive: bool) -> bool:
        exchange = self.exchange
        reply = exchange.reply if exchange.finished and exchange.request.body else None
        if messages := exchange.take_messages() + ([reply] if reply else []):
            exchange.bytes_sent = 0  # A full pipe blocks, so nothing piles up.
            self.output.write(b"\n".join(messages) + b"\n")
            self.output.flush()
        return True


def claim_stdout() -> BinaryIO:
    """Keep the real standard output for messages, and send all else that is printed to stderr."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return output


def read_lines(source: BinaryIO) -> Iterator[bytes | None]:
    """Yield each line, or None for one that is over the limit."""
    while line := source.readline(conf.MAX_BODY_BYTES + 1):
        if len(line) <= conf.MAX_BODY_BYTES:
            yield line.strip()
            continue
        while line and not line.endswith(b"\n"):
            line = source.readline(conf.MAX_BODY_BYTES)
        yield None


def serve(server: Registry, user_id: str, output: BinaryIO) -> None:
    session = Session.objects.create(server=server.name, user_id=user_id)
    background.start()
    try:
        asyncio.run(Pipe(server, session, output).run())
    finally:
        sessions.end(session)


class Pipe:
    def __init__(self, server: Registry, session: Session, output: BinaryIO):
        self.server = server
        self.session = session
        self.output = output
        self.running: dict[asyncio.Task[None], Exchange] = {}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        closed = asyncio.Event()

        def read() -> None:
            for line in read_lines(os.fdopen(os.dup(0), "rb")):
                if line != b"":
                    loop.call_soon_threadsafe(self.start, line)
            loop.call_soon_threadsafe(closed.set)

        self.start(b"")
        threading.Thread(target=read, name="mcp_app.stdio", daemon=True).start()
        await closed.wait()
        await self.close()

    def start(self, line: bytes | None) -> None:
        exchange = LineExchange(self.server, self.session, b"{}" if line is None else line)
        if line is None:
            exchange.refuse(body_too_large())
        task = asyncio.create_task(Writer(exchange, self.output).run())
        self.running[task] = exchange
        task.add_done_callback(self.running.pop)

    async def close(self) -> None:
        """Let calls that are under way finish, since a script may close its end at once."""
        for _ in range(CLOSING_SECONDS * 20):
            for exchange in self.running.values():
                if exchange in listening.open_streams and isinstance(exchange.pause, Wait):
                    exchange.cancel()
            if not self.running:
                return
            await asyncio.wait(self.running, timeout=0.05)
