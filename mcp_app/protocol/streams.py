"""The streams that this process holds open: their limits, and their end when it closes down."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_app.auth.limits import who
from mcp_app.auth.streams import guarding
from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.protocol.exchange import Exchange

open_streams: set[Exchange] = set()
streams_by_user: Counter[str] = Counter()
lock = threading.Lock()


@contextmanager
def holding_stream(exchange: Exchange, *, resumable: bool = False) -> Iterator[None]:
    """Count a stream against this process's limits. Unless resumable, a disconnect ends it."""
    user = who(exchange.request)
    with lock:
        if len(open_streams) >= conf.MAX_STREAMS:
            raise Refusal(
                503, "The server has too many open streams.", headers={"Retry-After": "5"}
            )
        if streams_by_user[user] >= conf.MAX_STREAMS_PER_USER:
            message = f"You have {conf.MAX_STREAMS_PER_USER} streams open. Close one first."
            raise Refusal(429, message, headers={"Retry-After": "5"})
        open_streams.add(exchange)
        streams_by_user[user] += 1
    exchange.ends_on_disconnect = exchange.is_listening = not resumable
    try:
        with guarding(exchange):
            yield
    finally:
        with lock:
            open_streams.discard(exchange)
            streams_by_user[user] -= 1
            if not streams_by_user[user]:
                del streams_by_user[user]


def close_all() -> None:
    for exchange in open_streams.copy():
        exchange.is_closing = True
        exchange.cancel()
