"""The firm's project under one of the modules in settings/, and the official client for it."""

import socket
import time
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.live import Project
from tests.services import free_port

EMAIL = "owner@example.com"
PROGRAMS = {
    "runserver": "django runserver --noreload {port}",
    "gunicorn": "gunicorn --preload -w 2 -b 127.0.0.1:{port} tests.hosts.firm.wsgi",
    "uvicorn": "uvicorn --log-level warning --port {port} tests.hosts.firm.asgi:application",
}


class Host(Project):
    """``databases`` is a URL with a gap for each alias."""

    def __init__(self, folder, name, *, databases=None, settings=None):
        super().__init__(folder, module=f"tests.hosts.settings.{name}", settings=settings)
        self.env["HOST_DATABASE_URL"] = databases or f"sqlite:///{folder}/{{}}.sqlite3"
        (folder / "firm_migrations").mkdir()
        (folder / "firm_migrations" / "__init__.py").touch()

    def __enter__(self):
        return self

    def run(self, chore, *arguments):
        return self.shell(f"from tests.hosts.firm import chores; chores.{chore}(*{arguments!r})")

    def open(self, program):
        self.secret = self.run("install").strip()
        port = free_port()
        self.web = self.start(*PROGRAMS[program].format(port=port).split(), port=port)
        while True:
            assert self.web.process.poll() is None, self.web.log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.05)

    @asynccontextmanager
    async def connect(self, mode="auto", token=None, **headers):
        async def accept(context, params):
            return types.ElicitResult(action="accept")

        headers["Authorization"] = f"Bearer {token or self.secret}"
        async with httpx2.AsyncClient(headers=headers, timeout=30) as http:
            transport = streamable_http_client(self.web.url, http_client=http)
            async with Client(transport, mode=mode, elicitation_callback=accept) as client:
                yield client
