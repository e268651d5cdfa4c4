"""A small HTTP client, light enough for 10,000 streams and rude enough to stall."""

import asyncio
import functools
import itertools
import json
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

STATELESS = "2026-07-28"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
LIST_CHANGED = "notifications/tools/list_changed"
BROKEN = (OSError, EOFError)

ids = itertools.count(1)


def message(method, params):
    return {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}


def stateless(method, params, capabilities=None):
    """Return the body and headers of a request of the newest revision."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }
    headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method}
    if name := params.get("name") or params.get("taskId"):
        headers["Mcp-Name"] = name
    return message(method, params | {"_meta": meta | params.get("_meta", {})}), headers


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def value(self):
        """What a tool returned; None unless it succeeded."""
        result = self.json.get("result", {}) if self.status == 200 else {}
        return result.get("structuredContent", {}).get("result")

    @property
    def succeeded(self):
        return self.status == 200 and not self.json.get("result", {"isError": 1}).get("isError")


class Wire:
    """One connection, opened at its first request."""

    def __init__(self, url, token, *, headers=None, tls=None):
        self.url, self.tls, self.writer = urlsplit(url), tls, None
        self.headers = {
            "Host": self.url.netloc,
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            **({"Authorization": f"Bearer {token}"} if token else {}),
            **(headers or {}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if self.writer:
            self.writer.transport.abort()
        self.writer = None

    async def send(self, body, headers=None, method="POST"):
        if self.writer is None or self.reader.at_eof():
            self.close()
            address = self.url.hostname, self.url.port
            self.reader, self.writer = await asyncio.open_connection(*address, ssl=self.tls)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = self.headers | {"Content-Length": len(body)} | (headers or {})
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.writer.write(f"{method} {self.url.path} HTTP/1.1\r\n{lines}\r\n".encode() + body)

    async def begin(self):
        """Read a reply; but of a stream, only its head."""
        status, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
        reply = Reply(int(status.split()[1]), headers)
        self.is_streaming = "event-stream" in headers.get("content-type", "")
        if "content-length" in headers:
            reply.body = await self.reader.readexactly(int(headers["content-length"]))
        elif "transfer-encoding" in headers and not self.is_streaming:
            reply.body = b"".join([chunk async for chunk in self.chunks()])
        return reply

    async def chunks(self):
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            yield (await self.reader.readexactly(size + 2))[:-2]
        await self.reader.readexactly(2)

    async def events(self):
        pending = b""
        async for chunk in self.chunks():
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                if line.startswith(b"data: {"):
                    yield json.loads(line[5:])

    async def post(self, body, headers=None):
        await self.send(body, headers)
        reply = await self.begin()
        if self.is_streaming:
            reply.body = json.dumps([{}, *[event async for event in self.events()]][-1]).encode()
        if reply.status == 200 and isinstance(body, dict) and "id" in reply.json:
            assert reply.json["id"] == body["id"], "A reply went to the wrong request."
        return reply

    async def ask(self, method, params=None, capabilities=None):
        return await self.post(*stateless(method, params or {}, capabilities))

    async def call(self, name, **arguments):
        return await self.ask("tools/call", {"name": name, "arguments": arguments})

    async def listen(self, *uris):
        """Open a stream of notifications. Return the reply, whose stream ``next()`` then reads."""
        wanted = {"toolsListChanged": True, "resourceSubscriptions": list(uris)}
        await self.send(*stateless("subscriptions/listen", {"notifications": wanted}))
        reply = await self.begin()
        if self.is_streaming:
            self.stream = self.events()
            assert await self.next() == "notifications/subscriptions/acknowledged"
        return reply

    async def next(self, timeout=30):
        """Return the method of the next notification, or None at the stream's end."""
        async with asyncio.timeout(timeout):
            return (await anext(self.stream, {})).get("method")

    async def initialize(self, revision="2025-11-25", **capabilities):
        client = {"name": "wire", "version": "1"}
        hello = {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client}
        reply = await self.post(message("initialize", hello))
        if reply.status == 200:
            self.headers["Mcp-Session-Id"] = reply.headers["mcp-session-id"]
            await self.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return reply


async def until(condition, what, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"After {timeout} s, still waiting until {what}."
        await asyncio.sleep(0.02)


def in_loop(test):
    """Run an async test in a loop of its own."""

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run
