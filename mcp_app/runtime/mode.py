"""Whether work may be put off to other threads. The entry point says so; it is never guessed.

Only a process that serves has background threads, caches and batches. A test's transaction is
invisible to other threads, and a command ends before they would run.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any

from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_started
from django.db import connections
from django.dispatch import Signal, receiver


class Mode(Enum):
    COMMAND = "one command, or a Celery worker"
    SERVING = "serving"
    TEST = "a test client"


process = Mode.COMMAND
# A test may run a live server and a test client in one process.
override: ContextVar[Mode | None] = ContextVar("mcp_app.mode", default=None)
# Each alias's NAME when serving began, before any middleware could change it.
database_names: dict[str, Any] = {}
started = Signal()
# Set where the server itself drops its connections as it stops, so no client has chosen to leave.
dropping_clients = threading.Event()


def current() -> Mode:
    return override.get() or process


def is_serving() -> bool:
    return current() is Mode.SERVING


def serve() -> None:
    """Called by each entry point that serves MCP, when it starts."""
    if begin():
        started.send(sender=None)


def begin() -> bool:
    global process, database_names
    if override.get():
        override.set(None)
    if process is Mode.SERVING:
        return False
    database_names = {alias: each["NAME"] for alias, each in connections.settings.items()}
    process = Mode.SERVING
    return True


def end() -> None:
    global process
    process = Mode.COMMAND


@contextmanager
def use(mode: Mode) -> Iterator[None]:
    token = override.set(mode)
    try:
        yield
    finally:
        override.reset(token)


@receiver(request_started)
def follow_handler(sender: Any, **kwargs: Any) -> None:
    """For our views and admin pages the entry point is Django's handler, or its test client's."""
    if isinstance(sender, type) and issubclass(sender, WSGIHandler | ASGIHandler):
        begin()
    elif "environ" in kwargs or "scope" in kwargs:
        override.set(Mode.TEST)
