"""The endpoint as a Django view, for WSGI."""

import socket
from collections.abc import Generator, Iterator
from contextvars import copy_context
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse

from mcp_app.conf import conf
from mcp_app.core.registry import Registry
from mcp_app.runtime import internals, mode
from mcp_app.runtime.request import MCPRequest
from mcp_app.transports.blocking import Driver, is_in_projects_transaction
from mcp_app.transports.http import HTTPExchange, Piece, body_too_large


class ViewExchange(HTTPExchange):
    can_listen = False
    client: socket.socket | None = None

    def has_left(self) -> bool:
        if self.client is None or self.client.gettimeout():  # With one, even peeking would wait.
            return False
        try:
            return not socket.socket.recv(self.client, 1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, ConnectionError)


def endpoint(request: Any, server: Registry) -> HttpResponseBase:
    exchange = ViewExchange(server, rebuild(request, request.read(conf.MAX_BODY_BYTES + 1)))
    response = respond(request, exchange)
    request.mcp_request, request.mcp_reply = exchange.request, response  # For outages.py.
    return response


def respond(request: HttpRequest, exchange: ViewExchange) -> HttpResponseBase:
    body = exchange.request.body
    # With one thread in one process, the answer would queue behind its own question.
    meta = request.META
    exchange.can_ask = bool(meta.get("wsgi.multithread") or meta.get("wsgi.multiprocess"))
    # WSGI has no word of a disconnect, but gunicorn hands over its socket.
    if isinstance(client := meta.get("gunicorn.socket"), socket.socket):
        exchange.client = client
    if isinstance(request, ASGIRequest):  # Its handler would hold a stream back until the end.
        exchange.can_stream = False
    if len(body) > conf.MAX_BODY_BYTES:
        exchange.refuse(body_too_large())
        exchange.finish()
    live = mode.is_serving() and (b'"progressToken"' in body or b'/logLevel"' in body)
    streams = exchange.can_stream and "text/event-stream" in meta.get("HTTP_ACCEPT", "")
    exchange.can_commit = live or streams or not is_in_projects_transaction()
    if not (live or exchange.finished):
        copy_context().run(exchange.advance)  # Most requests end here, and need no driver.
    if exchange.finished and (only := exchange.take_piece()):
        return whole_response(only)
    pieces = Driver(exchange, live=live).pieces()
    first = next(pieces)
    if first.is_last and exchange.finished:
        pieces.close()
        return whole_response(first)
    # Naming an encoding keeps GZipMiddleware from holding events back.
    headers = {**first.headers, "Content-Encoding": "identity"}
    return StreamingHttpResponse(stream(first, pieces), status=first.status, headers=headers)


def whole_response(piece: Piece) -> HttpResponse:
    response = HttpResponse(piece.body, status=piece.status, headers=piece.headers)
    if not piece.body:
        del response["Content-Type"]
    if piece.status == 405:  # Every client with a session asks once whether there is a stream.
        internals.mark_logged(response)
    return response


def stream(first: Piece, pieces: Generator[Piece, None, None]) -> Iterator[bytes]:
    try:
        yield first.body
        for piece in pieces:
            yield piece.body
    finally:
        pieces.close()


def rebuild(request: HttpRequest, body: bytes) -> MCPRequest:
    """The host's middleware saw this request before its caller was known, so it sees a new one."""
    meta = request.META
    return MCPRequest(
        method=request.method or "",
        path=request.path_info,
        header_map={
            name[5:].lower().replace("_", "-"): value
            for name, value in meta.items()
            if name[:5] == "HTTP_"
        }
        | ({} if "HTTP_HOST" in meta else {"host": request.get_host()}),
        scheme=request.scheme or "http",
        script_name=request.path.removesuffix(request.path_info),
        query_string=meta.get("QUERY_STRING", ""),
        remote_addr=meta.get("REMOTE_ADDR", ""),
        body=body,
    )
