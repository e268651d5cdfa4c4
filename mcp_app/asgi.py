"""``with_mcp()``: the one line for ``asgi.py``."""

import asyncio
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings

from mcp_app.runtime import mode, scheduler, tenants


def with_mcp(application: Any) -> "Router":
    """Serve every MCP server at its path, and pass all else to ``application``."""
    return Router(application)


class Router:
    def __init__(self, application: Any):
        # These need the apps loaded, which the call that made ``application`` has just done.
        from mcp_app.core.registry import served
        from mcp_app.pages.fallback import asgi_pages
        from mcp_app.transports import old_sse
        from mcp_app.transports.consumer import MCPConsumer
        from mcp_app.transports.http import HTTPExchange

        tenants.refuse_if_parted()
        self.application = asgi_pages(application)
        self.script_name = (settings.FORCE_SCRIPT_NAME or "").rstrip("/")
        self.consumers = {
            f"{server.path}{suffix}".rstrip("/"): MCPConsumer(server, exchange, self.script_name)
            for server in served.values()
            for suffix, exchange in (
                ("", HTTPExchange),
                (old_sse.STREAM_PATH, old_sse.StreamExchange),
                (old_sse.MESSAGES_PATH, old_sse.MessageExchange),
            )
        }
        # daphne has no lifespan. It installs this reactor first, and runs it only if it serves.
        if reactor := sys.modules.get("twisted.internet.reactor"):
            reactor.callWhenRunning(mode.serve)
            reactor.addSystemEventTrigger("before", "shutdown", mode.dropping_clients.set)

    def find(self, path: str, root_path: str = "") -> Any:
        return self.consumers.get(path.removeprefix(self.script_name or root_path).rstrip("/"))

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        application = self.application
        if scope["type"] == "http":
            application = self.find(scope["path"], scope.get("root_path", "")) or application
        elif scope["type"] == "lifespan":
            application = self.lifespan
        await application(scope, receive, send)

    async def lifespan(self, scope: Any, receive: Any, send: Any) -> None:
        """Start and flush our chores, whether or not the host's application has a lifespan."""
        heard = []

        async def listen() -> Any:
            heard.append(message := await receive())
            starting = message["type"] == "lifespan.startup"
            if starting:
                end_streams_on_signals()
            await asyncio.to_thread(mode.serve if starting else scheduler.stop)
            return message

        try:
            await self.application(scope, listen, send)
        except Exception:  # Refusing the scope before reading from it is how Django says no.
            if heard:
                raise
        with suppress(asyncio.CancelledError):
            for _ in range(0 if heard else 2):
                await send({"type": f"{(await listen())['type']}.complete"})


def end_streams_on_signals() -> None:
    """A server that drains would wait for ever on streams, and tells us only afterwards."""
    from mcp_app.protocol.streams import close_all

    def end_streams() -> None:
        close_all()
        loop.call_later(0.5, end_streams)  # Some were still opening.

    def handle(servers_own: Any, *details: Any) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(end_streams)
        servers_own(*details)

    loop = asyncio.get_running_loop()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            handler = signal.getsignal(number)
            if callable(handler) and handler is not signal.default_int_handler:
                signal.signal(number, partial(handle, handler))
