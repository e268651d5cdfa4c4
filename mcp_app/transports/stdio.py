"""Standard input and output: one message a line, for one user."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from django.db import connections

from mcp_app.auth import caller_for
from mcp_app.conf import conf
from mcp_app.core.registry import Registry
from mcp_app.models import Session
from mcp_app.protocol import jsonrpc, listening, methods, sessions
from mcp_app.protocol.exchange import Exchange, Steps, Wait
from mcp_app.runtime import mode, tenants
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.tenants import Tenant
from mcp_app.runtime.transactions import bookkeeping
from mcp_app.transports import pipes
from mcp_app.transports.http import body_too_large
from mcp_app.transports.runner import Runner

CLOSING_SECONDS = 5
MAX_UNDER_WAY = 200  # Beyond that the writer is kept waiting, where HTTP would refuse it.
# A script writes its next line without waiting for these, and still expects them to apply.
IN_ORDER = ("initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")


class LineExchange(Exchange):
    def __init__(self, server: Registry, session: Session, tenant: Tenant, line: bytes):
        super().__init__(server, MCPRequest.local(server.path or "/", body=line))
        self.session_id = session.pk
        self.user_id = session.user_id
        self.users_tenant = tenant

    def authenticate(self) -> None:
        self.request.caller = caller_for(self.user_id, "stdio", tenant=self.users_tenant)

    def converse(self) -> Steps[None]:
        return methods.respond(self)


class ListeningExchange(LineExchange):
    def converse(self) -> Steps[None]:
        return listening.follow_session(self)


class LineWriter(Runner):
    def __init__(self, exchange: Exchange, output: BinaryIO):
        super().__init__(exchange)
        self.output = output

    async def flush(self, keep_alive: bool) -> bool:
        exchange = self.exchange
        finished = exchange.finished  # Read first: messages may be added until it is set.
        messages = exchange.take_messages()
        if finished and exchange.reply and not isinstance(exchange, ListeningExchange):
            messages.append(exchange.reply)
        if messages and not exchange.cancelled:
            exchange.bytes_sent = 0  # A full pipe blocks, so nothing piles up.
            with suppress(BrokenPipeError):  # The client has gone, and our input will end too.
                self.output.write(b"\n".join(messages) + b"\n")
                self.output.flush()
        return True


def read_lines(source: BinaryIO) -> Iterator[bytes | None]:
    """Yield each line that is not blank, or None for one that is over the limit."""
    while line := source.readline(conf.MAX_BODY_BYTES + 1):
        if len(line) > conf.MAX_BODY_BYTES:
            while line and not line.endswith(b"\n"):
                line = source.readline(conf.MAX_BODY_BYTES)
            yield None
        elif line := line.strip():
            yield line


def serve(server: Registry, user_id: str) -> None:
    with bookkeeping(Session):
        session = Session.objects.create(server=server.name, user_id=user_id)
    tenant = tenants.current()
    connections.close_all()
    mode.serve()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(Pipe(server, session, tenant, *pipes.claim()).run())
    finally:
        sessions.end(session)


class Pipe:
    def __init__(
        self, server: Registry, session: Session, tenant: Tenant, source: BinaryIO, output: BinaryIO
    ):
        self.server = server
        self.session = session
        self.tenant = tenant
        self.source = source
        self.output = output
        self.running: dict[asyncio.Task[None], Exchange] = {}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        closed = asyncio.Event()

        def read() -> None:
            try:
                for line in read_lines(self.source):
                    asyncio.run_coroutine_threadsafe(self.take(line), loop).result()
            finally:
                loop.call_soon_threadsafe(closed.set)

        self.start(ListeningExchange(self.server, self.session, self.tenant, b""))
        threading.Thread(target=read, name="mcp_app.stdio", daemon=True).start()
        await closed.wait()
        await self.close()

    async def take(self, line: bytes | None) -> None:
        """Start on a line, and return when the next may be read."""
        while len(self.running) >= MAX_UNDER_WAY:
            await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
        exchange = LineExchange(self.server, self.session, self.tenant, line or b"")
        if line is None:
            exchange.refuse(body_too_large())
        task = self.start(exchange)
        if jsonrpc.peek(exchange.request.body).get("method") in IN_ORDER:
            await task

    def start(self, exchange: Exchange) -> asyncio.Task[None]:
        task = asyncio.create_task(LineWriter(exchange, self.output).run())
        self.running[task] = exchange
        task.add_done_callback(self.running.pop)
        return task

    async def close(self) -> None:
        """Let calls that are under way finish, since a script may close its end at once."""
        for _ in range(CLOSING_SECONDS * 20):
            for exchange in self.running.values():
                if exchange.ends_on_disconnect and isinstance(exchange.pause, Wait):
                    exchange.disconnect()
            if not self.running:
                return
            await asyncio.wait(self.running, timeout=0.05)
