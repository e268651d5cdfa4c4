"""Rate limits."""

import math
import re
from functools import cache
from time import monotonic

from mcp_app import audit
from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry
from mcp_app.request import MCPRequest

PERIODS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
RATE = re.compile(
    r"\s*([1-9]\d*)\s*(?:/|per)\s*(s|sec|second|m|min|minute|h|hour|d|day)s?\s*", re.I
)
MAX_KEYS = 100_000


@cache
def read_rate(rate: str) -> tuple[int, int]:
    """Read ``"600/minute"`` as a count and its period in seconds."""
    match = RATE.fullmatch(rate)
    if match is None:
        raise ValueError(f"{rate!r} is not a rate such as '600/minute'.")
    return int(match[1]), PERIODS[match[2][0].lower()]


class Limiter:
    """Counts in windows, each opened by a key's first request."""

    def __init__(self) -> None:
        self.windows: dict[str, list[float]] = {}

    def hit(self, key: str, rate: str) -> tuple[float, int]:
        """Return how many requests are now over the limit, and the seconds until it lifts."""
        count, period = read_rate(rate)
        now = monotonic()
        window = self.windows.get(key)
        if window is None or window[0] <= now:
            self.windows.pop(key, None)
            if len(self.windows) >= MAX_KEYS:
                self.windows = dict(list(self.windows.items())[MAX_KEYS // 2 :])
            window = self.windows[key] = [now + period, 0]
        window[1] += 1
        return max(window[1] - count, 0), math.ceil(window[0] - now)


requests = Limiter()
sign_ins = Limiter()


def too_many(what: str, rate: str, wait: int) -> Refusal:
    message = f"Too many {what}: the limit is {rate}. Try again in {wait} seconds."
    return Refusal(429, message, headers={"Retry-After": str(wait)})


def count_request(server: str, request: MCPRequest) -> None:
    if rate := conf.RATE_LIMIT:
        excess, wait = requests.hit(request.caller.id or f"from {request.remote_addr}", rate)
        if excess == 1:  # One entry for a window, so that a flood cannot fill the log.
            audit.record(request, server, AuditEntry.Outcome.REFUSED, detail="Over the rate limit.")
        if excess:
            raise too_many("requests", rate, wait)


def count_failed_sign_in(request: MCPRequest) -> None:
    """Only failures are counted or refused, so nobody can lock out a neighbour."""
    if rate := conf.SIGN_IN_RATE_LIMIT:
        excess, wait = sign_ins.hit(request.remote_addr, rate)
        if excess:
            raise too_many("failed sign-ins", rate, wait)
