"""The host's channel layer as a doorbell: it says "look now", and losing a ring loses nothing."""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Any

from channels import DEFAULT_CHANNEL_LAYER
from channels.layers import InMemoryChannelLayer, channel_layers

from mcp_app import background

logger = logging.getLogger("mcp_app.events")

GROUP = "mcp_app"
PAUSE = 0.005  # Rings that come closer together are heard as one.
RETRY = 0.5


class Doorbell:
    def __init__(self, on_ring: Callable[[], None]):
        self.on_ring = on_ring
        self.loop: asyncio.AbstractEventLoop | None = None
        background.started.connect(self.start)

    def start(self, **kwargs: Any) -> None:
        self.loop = None
        if DEFAULT_CHANNEL_LAYER not in channel_layers:
            return
        # Our own instance, since a layer serves one event loop at a time.
        layer = channel_layers.make_backend(DEFAULT_CHANNEL_LAYER)
        if not isinstance(layer, InMemoryChannelLayer):
            run = asyncio.run
            threading.Thread(target=run, args=[self.serve(layer)], name=GROUP, daemon=True).start()

    def ring(self) -> None:
        if self.loop and background.running:
            self.loop.call_soon_threadsafe(self.pressed.set)

    async def serve(self, layer: Any) -> None:
        self.pressed = asyncio.Event()
        self.loop = asyncio.get_running_loop()
        await asyncio.gather(self.keep(self.speak, layer), self.keep(self.listen, layer))

    async def keep(self, work: Callable[[Any], Any], layer: Any) -> None:
        while True:
            try:
                await work(layer)
            except Exception as error:  # Some layers raise whenever they have been idle.
                logger.debug("The channel layer raised %s.", type(error).__name__)
                await asyncio.sleep(RETRY)

    async def speak(self, layer: Any) -> None:
        await self.pressed.wait()
        self.pressed.clear()
        await layer.group_send(GROUP, {"type": "ring"})
        await asyncio.sleep(PAUSE)

    async def listen(self, layer: Any) -> None:
        channel = await layer.new_channel()
        await layer.group_add(GROUP, channel)
        try:
            # Membership lapses, and a restart of Redis forgets it, so join anew now and then.
            async with asyncio.timeout(60):
                while True:
                    await layer.receive(channel)
                    self.on_ring()
        finally:
            await layer.group_discard(GROUP, channel)
