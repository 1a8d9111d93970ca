"""What a new connection brings before we know our place in it, and where its replay ends."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from agentcore_kernel.shell.recovery.overlap import REPLAY_WINDOW
from agentcore_kernel.wire.link import Link

MAX_BACKLOG = 16 * 1024 * 1024
REPLAY_SECONDS = 1


class Backlog:
    """Offsets count from the connection's first byte. When it is full, the oldest bytes go."""

    def __init__(self) -> None:
        self.start = 0
        # The first bytes, which hold all of any replay.
        self.head = b""
        self.mark_at: int | None = None
        self._data = bytearray()
        self._mark = b""

    @property
    def end(self) -> int:
        return self.start + len(self._data)

    @property
    def is_full(self) -> bool:
        return len(self._data) >= MAX_BACKLOG

    def look_for(self, mark: bytes) -> None:
        """Sets `mark_at` when the mark comes. From then on nothing goes unless it is taken."""
        self._mark, self.mark_at = mark, None

    def append(self, data: bytes) -> None:
        self.head += data[: REPLAY_WINDOW - len(self.head)]
        self._data += data
        if self._mark and self.mark_at is None:
            found = self._data.find(self._mark, max(len(self._data) - len(data) - len(self._mark), 0))
            self.mark_at = None if found < 0 else self.start + found
        if self.mark_at is None:
            self.skip_to(self.end - MAX_BACKLOG)

    def skip_to(self, offset: int) -> None:
        count = min(max(offset - self.start, 0), len(self._data))
        del self._data[:count]
        self.start += count

    def take(self, count: int) -> bytes:
        data = bytes(self._data[:count])
        self.skip_to(self.start + count)
        return data


async def await_replay(
    link: Link, backlog: Backlog, pause: float, is_enough: Callable[[bytes], bool] = lambda _: False
) -> bytes:
    """A replay has no end mark, so a pause stands for one. Later output may come with it."""
    # On a slow link, the first heartbeat's echo queues behind the replay.
    await link.changes.until(lambda: link.state.value.round_trip is not None or not link.active)
    seen = 0
    with suppress(TimeoutError):
        async with asyncio.timeout(REPLAY_SECONDS):
            while await link.changes.until(lambda: len(backlog.head) > seen, pause):
                seen = len(backlog.head)
                if seen == REPLAY_WINDOW or is_enough(backlog.head):
                    break
    return backlog.head
