"""Driving an exchange from an event loop: steps on the pool, pauses on the loop."""

import asyncio
import math
from collections.abc import Coroutine
from contextvars import copy_context
from time import monotonic
from typing import Any

from mcp_app.conf import conf
from mcp_app.core.calls import Await, ends_without_blocking
from mcp_app.exceptions import Refusal
from mcp_app.protocol.exchange import Exchange, Wait
from mcp_app.runtime import internals
from mcp_app.runtime.executor import listeners, pool

SETTLING_TIME = 0.03
# A call that notices its deadline gets this long to say so itself.
GRACE = 1

tasks: set[asyncio.Task[Any]] = set()


def spawn(coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    task = asyncio.create_task(coroutine)
    tasks.add(task)  # The loop keeps only a weak reference.
    task.add_done_callback(tasks.discard)
    return task


class Runner:
    """Subclasses say in ``flush()`` where the exchange's messages go."""

    is_woken = False
    is_busy = False
    is_settled = False
    waiter: asyncio.Future[None] | None = None
    task: asyncio.Task[Any] | None = None
    keep_alive_at = math.inf
    alarm: asyncio.TimerHandle | None = None
    alarm_at = math.inf

    def __init__(self, exchange: Exchange):
        self.exchange = exchange
        self.loop = asyncio.get_running_loop()
        exchange.wake = self.wake  # type: ignore[method-assign]
        exchange.can_await = True

    async def flush(self, keep_alive: bool) -> bool:
        """Write what is ready. Return False to leave the rest of the run to a task of its own."""
        raise NotImplementedError

    def settle(self) -> None:
        """The request is not a quick one after all."""
        self.is_settled = True
        self.keep_alive_at = monotonic() + conf.KEEP_ALIVE

    def run(self) -> Coroutine[Any, Any, None]:
        if pool.is_full:
            message = "The server is busy. Try again in a moment."
            self.exchange.refuse(Refusal(503, message, headers={"Retry-After": "1"}))
        if self.exchange.reply:
            self.exchange.finish()
            self.is_woken = True
        else:
            self.set_alarm(SETTLING_TIME)
            self.advance()
        return self.follow()

    async def follow(self) -> None:
        exchange = self.exchange
        while True:
            if not self.is_woken:
                self.waiter = self.loop.create_future()
                if self.is_settled:
                    self.set_alarm(self.patience())
                await self.waiter
            self.is_woken = False
            finished = exchange.finished
            if keep_alive := self.is_settled and monotonic() >= self.keep_alive_at:
                self.keep_alive_at = monotonic() + conf.KEEP_ALIVE
            if not await self.flush(keep_alive) and not finished:
                return self.follow_alone()
            if finished:
                if self.alarm:
                    self.alarm.cancel()
                del exchange.wake  # Ends a cycle, so that memory is freed without the collector.
                return
            self.proceed()

    def follow_alone(self) -> None:
        """Leave the rest of the run to a task of its own."""
        self.is_woken = True
        spawn(self.follow())

    def proceed(self) -> None:
        exchange = self.exchange
        if self.is_busy:
            is_late = monotonic() >= exchange.deadline
            if self.task and (is_late or exchange.is_cancelled) and not self.task.cancelling():
                self.task.cancel()
            if monotonic() >= exchange.deadline + GRACE:
                exchange.abandon()
                if exchange.finished:
                    self.is_woken = True
        elif exchange.finished:
            self.is_woken = True
        elif isinstance(exchange.pause, Await):
            self.is_busy = True
            self.task = self.loop.create_task(exchange.pause.coroutine, context=self.context.copy())
            exchange.pause.task = self.task
            self.task.add_done_callback(self.follow_up)
        elif exchange.is_due:
            self.advance()

    def follow_up(self, task: asyncio.Task[Any]) -> None:
        self.task = None
        if self.exchange.has_awaited and ends_without_blocking(task):
            self.exchange.advance()
            self.is_busy = False
            self.resume()
        else:
            self.advance()

    def advance(self) -> None:
        self.is_busy = True
        self.context = copy_context()
        (listeners if self.exchange.is_listening else pool).submit(self.step)

    def step(self) -> None:
        internals.return_to(self.loop)
        try:
            self.context.run(self.exchange.advance)
        finally:
            self.is_busy = False
            self.wake()

    def wake(self) -> None:
        if not (self.is_woken or self.loop.is_closed()):
            self.is_woken = True
            self.loop.call_soon_threadsafe(self.resume)

    def resume(self) -> None:
        self.is_woken = True
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(None)

    def set_alarm(self, seconds: float) -> None:
        """An alarm that comes in time is kept: a new one costs as much as sending an event."""
        due = monotonic() + seconds
        if due < self.alarm_at - 0.001:
            if self.alarm:
                self.alarm.cancel()
            self.alarm, self.alarm_at = self.loop.call_later(seconds, self.ring), due

    def ring(self) -> None:
        self.alarm, self.alarm_at = None, math.inf
        if not self.is_settled:
            self.settle()
        self.resume()

    def patience(self) -> float:
        """The seconds until something is due that no one will wake us for."""
        exchange, now = self.exchange, monotonic()
        if self.is_busy:  # A step may set its deadline at any moment.
            moments = (exchange.deadline, exchange.deadline + GRACE, now + GRACE)
            due = min(moment for moment in moments if moment > now)
        else:
            due = exchange.pause.until if isinstance(exchange.pause, Wait) else now
        return max(min(due, self.keep_alive_at) - now, 0.001)
