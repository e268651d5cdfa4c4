"""One JSON-RPC request, which is also the peer that its call reports to."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from mcp_app.core.context import LogLevel, Peer
from mcp_app.exceptions import INVALID_PARAMS, ProtocolError, quote
from mcp_app.protocol import jsonrpc
from mcp_app.protocol.exchange import Exchange

T = TypeVar("T")

LOG_LEVELS = get_args(LogLevel)
TYPE_NAMES = {str: "a string", dict: "an object", list: "a list", bool: "true or false"}


class Interim(Exception):
    """Ends a request with a result other than its method's usual one."""

    def __init__(self, result: dict[str, Any]):
        self.result = result


def invalid_params(message: str, data: Any = None) -> ProtocolError:
    return ProtocolError(message, code=INVALID_PARAMS, data=data)


def member(source: Mapping[str, Any], name: str, kind: type[T], default: T | None = None) -> T:
    """Return a member of an object in ``params``. Without a default, it is required."""
    value = source.get(name)
    if isinstance(value, kind):
        return value
    if value is None and default is not None:
        return default
    found = "it is missing" if value is None else f"got {quote(value)}"
    raise invalid_params(f'"{name}" must be {TYPE_NAMES[kind]}; {found}.')


def read_log_level(level: Any) -> str:
    if level not in LOG_LEVELS:
        raise invalid_params(f"{quote(level)} is no log level. Use {', '.join(LOG_LEVELS)}.")
    return str(level)


class RPC(Peer):
    log_level: str | None = None
    last_progress = -math.inf

    def __init__(self, exchange: Exchange, message: dict[str, Any]):
        self.exchange = exchange
        self.request = exchange.request
        self.id: jsonrpc.RequestId | None = message.get("id")
        self.method: str = message["method"]
        self.params: dict[str, Any] = message.get("params") or {}
        # A malformed one is refused by the era, once it is known which that is.
        meta = self.params.get("_meta")
        self.meta: dict[str, Any] = meta if isinstance(meta, dict) else {}

    def knows(self, feature: str) -> bool:
        return feature in self.exchange.revision.features

    @property
    def cancelled(self) -> bool:  # type: ignore[override]
        return self.exchange.is_cancelled

    def notify(self, method: str, params: dict[str, Any]) -> None:
        exchange = self.exchange
        if exchange.can_stream and not exchange.is_spent:
            exchange.send(jsonrpc.notification(method, params))

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        token = self.meta.get("progressToken")
        # The protocol requires each value to be greater than the last.
        if type(token) not in (str, int) or not self.last_progress < progress < math.inf:
            return
        self.last_progress = progress
        params: dict[str, Any] = {"progressToken": token, "progress": float(progress)}
        if total is not None and math.isfinite(total):
            params["total"] = float(total)
        if message and self.knows("progress messages"):
            params["message"] = str(message)
        self.notify("notifications/progress", params)

    def log(self, level: LogLevel, data: Any, logger: str | None) -> None:
        if self.log_level and LOG_LEVELS.index(level) >= LOG_LEVELS.index(self.log_level):
            named = {"logger": logger} if logger else {}
            self.notify("notifications/message", {"level": level, "data": data, **named})

    def close_stream(self) -> None:
        self.exchange.close_stream()
