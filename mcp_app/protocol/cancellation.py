"""Cancelling a session's requests, in whichever process they run.

Cancellations are rare and calls are not, so a call costs one entry here and no subscription.
"""

from typing import Any

from mcp_app.events import hub
from mcp_app.inputs import codec
from mcp_app.protocol.exchange import Exchange, Steps, T

TOPIC = "cancel"

running: dict[Exchange, Any] = {}


def cancellable(exchange: Exchange, request_id: Any, steps: Steps[T]) -> Steps[T]:
    if TOPIC not in hub.subscribers:
        hub.subscribe(TOPIC, hear)
    running[exchange] = request_id
    try:
        return (yield from steps)
    finally:
        del running[exchange]


def cancel(session_id: str, request_id: Any) -> None:
    hub.broadcast(TOPIC, [session_id, codec.digest(request_id)])


def cancel_all(session_id: str) -> None:
    hub.broadcast(TOPIC, [session_id, None])


def hear(event: list[Any]) -> None:
    session_id, named = event
    for exchange, request_id in running.copy().items():
        if exchange.session_id == session_id and named in (None, codec.digest(request_id)):
            exchange.cancel()
