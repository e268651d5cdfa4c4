"""The host's channel layer as a doorbell: it says "look now", and losing a ring loses nothing."""

import asyncio
import logging
import os
import secrets
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from channels import DEFAULT_CHANNEL_LAYER
from channels.layers import InMemoryChannelLayer, channel_layers

from mcp_app.runtime import mode, scheduler
from mcp_app.runtime.failures import log_failure

logger = logging.getLogger("mcp_app.events")

GROUP = "mcp_app"
PAUSE = 0.005  # Rings that come closer together are heard as one.
RETRY = 1
REJOIN = 30  # Membership lapses, and a restart of Redis forgets it.


def shared_layer() -> Any:
    """Return a layer that reaches other processes, if the host has one.

    It is a new instance, since a layer serves one event loop at a time.
    """
    if DEFAULT_CHANNEL_LAYER not in channel_layers:
        return None
    layer = channel_layers.make_backend(DEFAULT_CHANNEL_LAYER)
    return None if isinstance(layer, InMemoryChannelLayer) else layer


class Doorbell:
    def __init__(self, on_ring: Callable[[], None]):
        self.on_ring = on_ring
        self.reset()
        os.register_at_fork(after_in_child=self.reset)
        scheduler.stopping.connect(self.stop)

    def reset(self) -> None:
        self.wire: Wire | None = None
        self.tried = threading.Lock()

    def connect(self) -> None:
        """Done once, when a serving process first has something to say or to hear."""
        if mode.is_serving() and self.tried.acquire(blocking=False):
            try:
                if layer := shared_layer():
                    self.wire = Wire(layer, self.on_ring)
            except Exception as error:
                log_failure(logger, "Loading the channel layer", error)

    def stop(self, **kwargs: Any) -> None:
        if wire := self.wire:
            wire.set(wire.cut)
        self.reset()

    def ring(self) -> None:
        self.connect()
        if wire := self.wire:
            wire.set(wire.pressed)


class Wire:
    """A thread with its own loop, which sends our rings and listens for others'."""

    def __init__(self, layer: Any, on_ring: Callable[[], None]):
        self.layer = layer
        self.on_ring = on_ring
        self.name = secrets.token_hex(8)
        self.pressed, self.cut = asyncio.Event(), asyncio.Event()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.run, name="mcp_app.doorbell", daemon=True).start()

    def set(self, event: asyncio.Event) -> None:
        with suppress(RuntimeError):  # The loop has just closed.
            self.loop.call_soon_threadsafe(event.set)

    def run(self) -> None:
        # Closing tells the layer's server goodbye, which fails if that is down.
        with suppress(Exception), asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self.serve())

    async def serve(self) -> None:
        tasks = {asyncio.create_task(self.keep(work)) for work in (self.speak, self.listen)}
        await self.cut.wait()
        while tasks:  # redis-py can swallow a cancellation.
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=RETRY)

    async def keep(self, work: Callable[[], Awaitable[None]]) -> None:
        while not self.cut.is_set():
            began = monotonic()
            try:
                await work()
            except Exception as error:  # Some layers raise whenever they have been idle.
                logger.debug("The channel layer raised %s.", type(error).__name__)
                await asyncio.sleep(began + RETRY - monotonic())

    async def speak(self) -> None:
        await self.pressed.wait()
        self.pressed.clear()
        await self.layer.group_send(GROUP, {"type": "ring", "from": self.name})
        await asyncio.sleep(PAUSE)

    async def listen(self) -> None:
        channel = await self.layer.new_channel()
        await self.layer.group_add(GROUP, channel)
        try:
            async with asyncio.timeout(REJOIN):
                while True:
                    if (await self.layer.receive(channel)).get("from") != self.name:
                        self.on_ring()
        finally:
            await self.layer.group_discard(GROUP, channel)
