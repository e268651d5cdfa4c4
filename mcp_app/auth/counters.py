"""Counters that all processes share, in whichever Redis the project already has."""

import logging
import threading
from functools import cache
from time import monotonic
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.crypto import salted_hmac

logger = logging.getLogger("mcp_app.limits")

SCHEMES = ("redis://", "rediss://", "unix://")
TIMEOUT = 0.25
RETRY = 2


def find_redis() -> dict[str, Any] | None:
    """Return a host as channels-redis spells one: the layer's, else the cache's or the broker's."""
    layer = getattr(settings, "CHANNEL_LAYERS", {}).get("default", {})
    if layer.get("BACKEND", "").startswith("channels_redis."):
        host = (layer.get("CONFIG", {}).get("hosts") or ["redis://localhost:6379"])[0]
        if isinstance(host, tuple | list):
            return {"host": host[0], "port": host[1]}
        if isinstance(host, str):
            return {"address": host}
        if "sentinels" not in host:
            return dict(host)
    cached = settings.CACHES.get("default", {}).get("LOCATION")
    for url in (cached, getattr(settings, "CELERY_BROKER_URL", None)):
        url = url[0] if url and isinstance(url, tuple | list) else url
        if isinstance(url, str) and url.startswith(SCHEMES):
            return {"address": url.replace(";", ",").partition(",")[0]}
    return None


class Counters:
    def __init__(self, host: dict[str, Any]):
        self.host = host
        self.client: Any = None
        self.lock = threading.Lock()
        self.retry_at = 0.0

    def connect(self) -> Any:
        import redis

        # Our own client, since the host's may wait for ever on a server that hangs.
        options: dict[str, Any] = self.host | {
            "socket_timeout": TIMEOUT,
            "socket_connect_timeout": TIMEOUT,
            "retry": redis.retry.Retry(redis.backoff.NoBackoff(), 0),
        }
        address = options.pop("address", None)
        return redis.Redis.from_url(address, **options) if address else redis.Redis(**options)

    def increment(self, key: str, amount: int, period: int) -> tuple[int, float]:
        """Return the new count, and the seconds until it starts again from zero."""
        with self.lock:  # A client that another replaced would close its connections while in use.
            self.client = self.client or self.connect()
        # Keyed with the project's secret, so that projects can share a server.
        key = f"mcp_app:{salted_hmac('mcp_app.counters', key, algorithm='sha256').hexdigest()[:32]}"
        commands = self.client.pipeline().set(key, 0, ex=period, nx=True)
        _, count, milliseconds = commands.incrby(key, amount).pttl(key).execute()
        return count, milliseconds / 1000

    def add(self, key: str, amount: int, period: int) -> tuple[int, float] | None:
        """As ``increment()``, but return None while Redis is down."""
        now, was_down = monotonic(), bool(self.retry_at)
        if now < self.retry_at:
            return None
        if was_down:  # One request tries again, and the others do not wait for it.
            self.retry_at = now + RETRY
        try:
            counted = self.increment(key, amount, period)
        except Exception as error:
            self.retry_at = monotonic() + RETRY
            if not was_down:
                name = type(error).__name__
                logger.warning("Redis failed (%s), so each process counts requests alone.", name)
            return None
        if was_down:
            logger.warning("Redis is back, and rate limits are shared again.")
        self.retry_at = 0
        return counted


@cache
def shared_counters() -> Counters | None:
    host = find_redis()
    return None if host is None else Counters(host)


@receiver(setting_changed)
def forget_counters(*, setting: str, **kwargs: Any) -> None:
    if setting in ("CHANNEL_LAYERS", "CACHES", "CELERY_BROKER_URL"):
        shared_counters.cache_clear()
