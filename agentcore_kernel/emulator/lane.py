"""One direction of an emulated connection: frames pass in order, after its latency and at its bandwidth."""

import asyncio
from collections import deque
from collections.abc import Callable

from agentcore_kernel.emulator.behaviour import Behaviour


class Bottleneck:
    """The bandwidth in one direction. All connections share it, as they would a real line."""

    def __init__(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        self._free_at = 0.0

    def passage(self, now: float, size: int) -> float:
        """Books `size` bytes, and returns the seconds until they are through."""
        if not self._behaviour.bandwidth:
            return 0
        self._free_at = max(self._free_at, now) + size / self._behaviour.bandwidth
        return self._free_at - now


class Lane:
    def __init__(self, behaviour: Behaviour, bottleneck: Bottleneck, moving: asyncio.Event) -> None:
        """Nothing arrives while `moving` is clear."""
        self.waiting_bytes = 0
        # The share of a round trip that a frame takes.
        self.share = 0.5
        self._behaviour, self._bottleneck, self._moving = behaviour, bottleneck, moving
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[float, int, Callable[[], object]]] = deque()
        self._pump: asyncio.Task[None] | None = None

    def carry(self, size: int, arrive: Callable[[], object]) -> None:
        is_slow = self._behaviour.latency or self._behaviour.bandwidth or not self._moving.is_set()
        if not (is_slow or self._waiting):
            arrive()
            return
        self._waiting.append((self._loop.time() + self._behaviour.latency * self.share, size, arrive))
        self.waiting_bytes += size
        if not self._pump or self._pump.done():
            self._pump = asyncio.create_task(self._pass_on())

    def discard(self) -> None:
        if self._pump:
            self._pump.cancel()
        self._pump, self.waiting_bytes = None, 0
        self._waiting.clear()

    async def _pass_on(self) -> None:
        while self._waiting:
            due, size, arrive = self._waiting[0]
            if due > self._loop.time():
                await asyncio.sleep(due - self._loop.time())
            if passage := self._bottleneck.passage(self._loop.time(), size):
                await asyncio.sleep(passage)
            await self._moving.wait()
            self._waiting.popleft()
            self.waiting_bytes -= size
            arrive()
