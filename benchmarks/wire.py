"""MCP requests as plain HTTP, so that the bytes that are checked are the bytes that are timed."""

import json

import httpx

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
CLIENT = {"name": "benchmark", "version": "1"}


class WrongAnswer(Exception):
    pass


def expect(actual, expected):
    if actual != expected:
        raise WrongAnswer(f"Expected {expected!r:.500}, but got {actual!r:.500}")


class Connection(httpx.Client):
    def __init__(self, url, *, token=None, revision=MODERN, capabilities=None):
        super().__init__(timeout=60, trust_env=False)
        self.url, self.revision, self.capabilities = url, revision, capabilities or {}
        self.sent_headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Accept-Language": "en-GB,en;q=0.9",
            "X-Tenant": "acme",
        }
        if token:
            self.sent_headers["Authorization"] = f"Bearer {token}"

    def __enter__(self):
        super().__enter__()
        if self.revision == LEGACY:
            hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT}
            response = self.send_message(*self.encode("initialize", hello))
            if session := response.headers.get("Mcp-Session-Id"):
                self.sent_headers["Mcp-Session-Id"] = session
        self.sent_headers["MCP-Protocol-Version"] = self.revision
        if self.revision == LEGACY:
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            self.send_message(self.sent_headers, json.dumps(ready))
        return self

    def encode(self, method, params):
        """Return a request's headers and body. The body starts with its id, which is 1."""
        headers = dict(self.sent_headers)
        if self.revision == MODERN:
            headers["Mcp-Method"] = method
            if name := params.get("name") or params.get("uri") or params.get("taskId"):
                headers["Mcp-Name"] = name
            meta = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                "io.modelcontextprotocol/clientInfo": CLIENT,
            }
            params = {**params, "_meta": meta | params.get("_meta", {})}
        message = {"id": 1, "jsonrpc": "2.0", "method": method, "params": params}
        return headers, json.dumps(message, separators=(",", ":"))

    def send_message(self, headers, body):
        response = self.post(self.url, headers=headers, content=body)
        if not response.is_success:
            raise WrongAnswer(f"HTTP {response.status_code}: {response.text:.500}")
        return response

    def ask(self, method, params):
        """Return a request's result, and the notifications that came before it."""
        return decode(self.send_message(*self.encode(method, params)))


def decode(response):
    if response.headers["Content-Type"].startswith("text/event-stream"):
        data = (line[5:] for line in response.text.splitlines() if line.startswith("data:"))
        *notifications, reply = [json.loads(text) for text in data if text.strip()]
    else:
        notifications, reply = [], response.json()
    if "result" not in reply or reply["result"].get("isError"):
        raise WrongAnswer(f"{reply!r:.500}")
    return reply["result"], notifications
