"""Paces a terminal's output on its way to a browser, and keeps the end of it for a page that reloads."""

import asyncio
import re
import time
from collections.abc import Callable

from agentcore_kernel.wire.pacing import TokenBucket

# A flood is thinned to what a browser can draw. What is dropped would have scrolled away.
BYTES_PER_SECOND = 600_000
BATCH = 24_000
SCROLLBACK = 200_000
# A terminal answers these, and an answer to an old one would be typed into the shell.
_QUERY = re.compile(rb"\x1b\[[>=?]?[0-9]*(?:[cn]|\$p)|\x1b\]1[0-2];\?(?:\a|\x1b\\)")


def without_queries(old_output: bytes | bytearray) -> bytes:
    return _QUERY.sub(b"", old_output)


class Screen:
    def __init__(self) -> None:
        self._viewer: Callable[[bytes], None] | None = None
        self._history = bytearray()
        self._unsent = 0
        self._bucket = TokenBucket(BYTES_PER_SECOND, BATCH)
        self._timer: asyncio.TimerHandle | None = None

    @property
    def has_wrapped(self) -> bool:
        return len(self._history) == SCROLLBACK

    def attach(self, viewer: Callable[[bytes], None] | None) -> None:
        """The viewer should start blank: the history comes first."""
        self._history[:] = without_queries(self._history)
        self._viewer, self._unsent = viewer, len(self._history)
        self.show(b"")

    def show(self, data: bytes) -> None:
        self._history += data
        del self._history[:-SCROLLBACK]
        self._unsent = min(self._unsent + len(data), len(self._history))
        if not self._timer:
            self._flush()

    def _flush(self) -> None:
        self._timer = None
        if self._viewer and self._unsent:
            start = len(self._history) - self._unsent
            batch = bytes(self._history[start : start + BATCH])
            self._unsent -= len(batch)
            # Small messages count too, since Jupyter limits their rate.
            wait = self._bucket.take(time.monotonic(), max(len(batch), BATCH // 12))
            if wait or self._unsent:
                self._timer = asyncio.get_running_loop().call_later(wait, self._flush)
            self._viewer(batch)
