"""Driving an exchange from a plain thread, as WSGI and the test client do."""

import math
import threading
from collections.abc import Generator
from contextvars import copy_context
from time import monotonic

from django.db import connections

from mcp_app.conf import conf
from mcp_app.protocol.exchange import Wait
from mcp_app.runtime import mode
from mcp_app.runtime.executor import pool
from mcp_app.runtime.transactions import is_in_transaction
from mcp_app.transports.http import HTTPExchange, Piece

ORPHAN_SECONDS = 60  # How long a call may hold a thread waiting, once its client has gone.


def is_in_projects_transaction() -> bool:
    """Whether the project's middleware has one open around our view."""
    return mode.is_serving() and is_in_transaction()


class Driver:
    """Steps run on the caller's thread, or with ``live`` on the pool, so that what a step
    reports is sent while it still works.
    """

    def __init__(self, exchange: HTTPExchange, *, live: bool = False):
        self.exchange = exchange
        self.live = live
        self.is_busy = False
        self.woken = threading.Event()
        exchange.wake = self.woken.set  # type: ignore[method-assign]

    def pieces(self) -> Generator[Piece, None, None]:
        pieces = self.follow()
        try:
            for piece in pieces:  # noqa: UP028 - closing this must not close that.
                yield piece
        finally:
            # The client has gone. That cancels some exchanges, and others must run to their end.
            self.exchange.disconnect()
            until = monotonic() + ORPHAN_SECONDS
            for _ in pieces:
                if not self.is_busy and monotonic() > until:
                    self.exchange.cancel()

    def follow(self) -> Generator[Piece, None, None]:
        exchange = self.exchange
        keep_alive_at = monotonic() + conf.KEEP_ALIVE
        while True:
            self.woken.clear()
            if not (self.is_busy or exchange.finished) and (not exchange.pause or exchange.is_due):
                self.advance()
            finished = exchange.finished
            if keep_alive := monotonic() >= keep_alive_at:
                keep_alive_at = monotonic() + conf.KEEP_ALIVE
            # Beginning a stream ends the view, so that the wait is outside its transaction.
            if piece := exchange.take_piece(keep_alive=keep_alive or is_in_projects_transaction()):
                yield piece
            if finished:
                return
            # Nothing is held while waiting, unless a test or middleware has a transaction open.
            for connection in connections.all(initialized_only=True):
                if not connection.in_atomic_block:
                    connection.close_if_unusable_or_obsolete()
            self.woken.wait(min(self.next_due(), keep_alive_at) - monotonic())

    def next_due(self) -> float:
        pause = self.exchange.pause
        if self.is_busy or not isinstance(pause, Wait):
            return math.inf
        return 0 if self.exchange.is_due else pause.until

    def advance(self) -> None:
        # A copy, so that a language or time zone that middleware activates does not outlast it.
        self.context = copy_context()
        if self.live:
            self.is_busy = True
            pool.submit(self.step)
        else:
            self.context.run(self.exchange.advance)

    def step(self) -> None:
        try:
            self.context.run(self.exchange.advance)
        finally:
            self.is_busy = False
            self.woken.set()
