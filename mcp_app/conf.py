"""The ``MCP`` setting, with its defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

VERSION = "0.2.0.dev0"
MEGABYTE = 1024 * 1024


@dataclass(init=False, repr=False, eq=False)
class Settings:
    """Every key of ``settings.MCP``. Times are in seconds."""

    NAME: str = "Django"
    INSTRUCTIONS: str = ""
    PATH: str = "/mcp"
    PUBLIC_URL: str | None = None
    ALLOW_ANONYMOUS: bool = False
    ALLOWED_ORIGINS: Sequence[str] = ()
    TRUSTED_PROXIES: Sequence[str] = ()
    AUTHENTICATORS: Sequence[Any] | None = None
    OAUTH: bool = False
    OAUTH_TOKEN_LIFETIME: float = 3600
    OAUTH_IDLE_LIFETIME: float = 30 * 24 * 3600
    MIDDLEWARE: Sequence[Any] = ()
    SKIP_HOST_MIDDLEWARE: Sequence[str] = ()
    SEARCH: bool = False
    AUDIT: bool = True
    AUDIT_DAYS: int = 90
    CHANGE_DAYS: float = 30

    RATE_LIMIT: str | None = "600/minute"
    SIGN_IN_RATE_LIMIT: str | None = "60/minute"
    REGISTRATION_RATE_LIMIT: str | None = "60/hour"
    MAX_BODY_BYTES: int = 4 * MEGABYTE
    MAX_JSON_DEPTH: int = 64
    MAX_BATCH: int = 50
    MAX_RESULT_BYTES: int = 4 * MEGABYTE
    MAX_STREAM_BYTES: int = 16 * MEGABYTE
    MAX_STREAMS: int = 20_000
    MAX_STREAMS_PER_USER: int = 100
    MAX_SUBSCRIPTIONS: int = 1000
    MAX_SESSIONS_PER_USER: int = 500
    SESSION_TIMEOUT: float = 7 * 24 * 3600
    CALL_TIMEOUT: float = 120
    QUESTION_TIMEOUT: float = 900
    KEEP_ALIVE: float = 15
    PAGE_SIZE: int = 2000
    THREADS: int = 32
    MAX_QUEUE: int = 1000
    MAX_QUERIES_PER_USER: int = 4
    LOCK_TIMEOUT: float = 3

    MAX_RESULT_CHARS: int = 24_000
    MAX_ROWS: int = 1000
    MAX_CHANGED_ROWS: int = 10_000
    MAX_FILE_BYTES: int = 2 * MEGABYTE
    MAX_EXPORT_ROWS: int = 1_000_000
    EXPORT_TIMEOUT: float = 300
    LINK_LIFETIME: float = 900
    MAX_RELATION_DEPTH: int = 4
    QUERY_TIMEOUT: float = 10

    JOB_TIMEOUT: float = 3600
    JOB_WAIT: float = 45
    JOB_LEASE: float = 30
    JOB_RETENTION: float = 24 * 3600
    JOB_GRACE: float = 25
    APPROVAL_TIMEOUT: float = 24 * 3600
    JOB_THREADS: int = 8
    MAX_JOBS_PER_USER: int = 20

    def load(self) -> None:
        # Unknown keys are left for a system check to report.
        given = getattr(settings, "MCP", {})
        for field in fields(self):
            setattr(self, field.name, given.get(field.name, field.default))


# Loaded when the app is ready, so that reading a key is a plain attribute access.
conf = Settings()


@receiver(setting_changed)
def reload_settings(*, setting: str, **kwargs: Any) -> None:
    if setting == "MCP":
        conf.load()
