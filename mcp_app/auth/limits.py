"""Rate limits, and whom they count."""

import math
import re
import threading
from dataclasses import dataclass, field
from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network
from time import monotonic

from django.http import HttpRequest

from mcp_app.auth.counters import shared_counters
from mcp_app.conf import conf
from mcp_app.core import audit
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry
from mcp_app.runtime.request import MCPRequest

PERIODS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
RATE = re.compile(
    r"\s*([1-9]\d*)\s*(?:/|per)\s*(s|sec|second|m|min|minute|h|hour|d|day)s?\s*", re.I
)
MAX_KEYS = 100_000
# A process draws this part of a limit at once, so that most requests need not ask Redis.
DRAW = 0.01
MAX_FORWARDED = 500


@cache
def read_rate(rate: str) -> tuple[int, int]:
    """Read ``"600/minute"`` as a count and its period in seconds."""
    match = RATE.fullmatch(rate)
    if match is None:
        raise ValueError(f"{rate!r} is not a rate such as '600/minute'.")
    return int(match[1]), PERIODS[match[2][0].lower()]


@dataclass(slots=True)
class Window:
    ends: float
    used: int = 0
    drawn: int = 0  # What this process has taken of the shared count, and not yet used.
    is_spent: bool = False
    refused: int = 0
    entry: AuditEntry | None = None  # One for a window, so that a flood cannot fill the log.
    lock: threading.Lock = field(default_factory=threading.Lock)


class Limiter:
    """Counts in windows, each opened by a key's first request. ``name`` sets it apart in Redis."""

    def __init__(self, name: str):
        self.name = name
        self.windows: dict[str, Window] = {}
        self.lock = threading.Lock()

    def hit(self, key: str, rate: str) -> tuple[int, int]:
        """Return how many requests are now over the limit, and the seconds until it lifts."""
        count, period = read_rate(rate)
        window = self.windows.get(key)
        if window is None or window.ends <= monotonic():
            window = self.open(key, period)
        with window.lock:
            if not (window.drawn or window.is_spent):
                self.draw(window, f"{self.name}:{rate}:{key}", count, period)
            if window.drawn and window.used < count:
                window.drawn -= 1
                window.used += 1
                return 0, 0
            window.refused += 1
            return window.refused, max(math.ceil(window.ends - monotonic()), 1)

    def enforce(self, key: str, rate: str, what: str, server: str, request: MCPRequest) -> None:
        """Count a request. If it is one too many, put it in the audit log and raise ``Refusal``."""
        excess, wait = self.hit(key, rate)
        if not excess:
            return
        refusal, window = too_many(what, rate, wait), self.open(key, read_rate(rate)[1])
        with window.lock:
            if window.entry:
                audit.count_again(window.entry)
            else:
                outcome = AuditEntry.Outcome.LIMITED
                window.entry = audit.record(request, server, outcome, error=str(refusal))
        raise refusal

    def open(self, key: str, period: int) -> Window:
        with self.lock:
            window = self.windows.pop(key, None)
            if len(self.windows) >= MAX_KEYS:
                self.windows = dict(list(self.windows.items())[MAX_KEYS // 2 :])
            if window is None or window.ends <= monotonic():
                window = Window(monotonic() + period)
            self.windows[key] = window
            return window

    def draw(self, window: Window, key: str, count: int, period: int) -> None:
        window.drawn = amount = math.ceil(count * DRAW)
        counters = shared_counters()
        if counters and window.used < count and (counted := counters.add(key, amount, period)):
            total, seconds = counted
            window.ends = monotonic() + seconds
            window.drawn = max(amount - max(total - count, 0), 0)
            window.is_spent = total >= count


requests = Limiter("requests")
sign_ins = Limiter("sign-ins")


def who(request: MCPRequest) -> str:
    """Whom a limit on each user counts: the user, or else the address."""
    return request.caller.key or f"from {address_of(request)}"


def address_of(request: HttpRequest) -> str:
    """Return the client's address; for IPv6 its network, all of which is one client's."""
    if isinstance(request, MCPRequest):  # Its META is costly to build.
        peer, forwarded = request.remote_addr, request.header_map.get("x-forwarded-for", "")
    else:
        peer, forwarded = (request.META.get(n, "") for n in ("REMOTE_ADDR", "HTTP_X_FORWARDED_FOR"))
    return find_client(peer, forwarded[-MAX_FORWARDED:], tuple(conf.TRUSTED_PROXIES))


@lru_cache(maxsize=1024)
def find_client(peer: str, forwarded: str, proxies: tuple[str, ...]) -> str:
    """Go back along X-Forwarded-For while the sender is our proxy. Anyone may forge the rest."""
    networks = [ip_network(proxy.strip(), strict=False) for proxy in proxies]
    client = read_address(peer) or ip_address("127.0.0.1")  # A Unix socket has no address.
    for hop in reversed(forwarded.split(",")):
        if not any(client in network for network in networks) or not (sender := read_address(hop)):
            break
        client = sender
    return str(client if client.version == 4 else IPv6Network((int(client), 64), strict=False))


def read_address(text: str) -> IPv4Address | IPv6Address | None:
    text = text.strip()
    if text.startswith("[") or text.count(":") == 1:  # Some proxies add the port.
        text = text.partition("]")[0].lstrip("[") if "]" in text else text.partition(":")[0]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def too_many(what: str, rate: str, wait: int) -> Refusal:
    message = f"Too many {what}: the limit is {rate}. Try again in {wait} seconds."
    return Refusal(429, message, headers={"Retry-After": str(wait)})


def count_request(server: str, request: MCPRequest) -> None:
    if rate := conf.RATE_LIMIT:
        requests.enforce(who(request), rate, "requests", server, request)


def count_failed_sign_in(server: str, request: MCPRequest) -> None:
    """Only failures are counted or refused, so nobody can lock out a neighbour."""
    if rate := conf.SIGN_IN_RATE_LIMIT:
        sign_ins.enforce(address_of(request), rate, "failed sign-ins", server, request)
