"""Cancelling a session's requests, in whichever process they run."""

from typing import Any

from mcp_app.events import hub
from mcp_app.inputs import codec
from mcp_app.protocol.exchange import Exchange, Steps, T


def cancellable(exchange: Exchange, request_id: Any, steps: Steps[T]) -> Steps[T]:
    def hear(named: str | None) -> None:
        if named in (None, codec.digest(request_id)):
            exchange.cancel()

    hub.subscribe(topic := f"cancel:{exchange.session_id}", hear, brief=True)
    try:
        return (yield from steps)
    finally:
        hub.unsubscribe(topic, hear)


def cancel(session_id: str, request_id: Any) -> None:
    hub.broadcast(f"cancel:{session_id}", codec.digest(request_id))


def cancel_all(session_id: str) -> None:
    hub.broadcast(f"cancel:{session_id}")
