"""Waiting for a condition that callbacks change."""

import asyncio
from collections.abc import Callable


class Changes:
    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self, *_: object) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Returns False if the time runs out first."""
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return bool(condition())
        return True
