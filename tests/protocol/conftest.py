import json
from types import SimpleNamespace

import pytest

from mcp_app.models import Token
from mcp_app.runtime.request import MCPRequest
from mcp_app.transports.blocking import Driver
from mcp_app.transports.http import HTTPExchange


@pytest.fixture
def post(server, user):
    """Send bytes or a message down the whole request path, as under WSGI."""
    token = Token.objects.issue(user)[1]

    def post(body, headers=(), method="POST"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        header_map = {"host": "localhost", "authorization": f"Bearer {token}", **dict(headers)}
        request = MCPRequest(path="/mcp", method=method, header_map=header_map, body=body)
        exchange = HTTPExchange(server, request)
        exchange.can_listen = False
        pieces = list(Driver(exchange).pieces())
        lines = b"".join(piece.body for piece in pieces).split(b"\n")
        texts = [line.removeprefix(b"data: ") for line in lines]
        messages = [json.loads(text) for text in texts if text.startswith((b"{", b"["))]
        return SimpleNamespace(
            status=pieces[0].status,
            headers=pieces[0].headers,
            messages=messages,
            reply=messages[-1] if messages else None,
        )

    return post
