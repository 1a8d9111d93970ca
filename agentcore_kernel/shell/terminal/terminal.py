"""A shell for a person to type in. It has no marks, so a replay is aligned by its content."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Any

from agentcore_kernel.shell.recovery.overlap import REPLAY_WINDOW, Recent
from agentcore_kernel.wire.frames import Diagnostic
from agentcore_kernel.wire.link import Dial, Link, LinkEvent, Opened
from agentcore_kernel.wire.link_state import Phase
from agentcore_kernel.wire.pacing import Timing, TokenBucket

REPLAY_PAUSE = 0.15
REPLAY_SECONDS = 1
SETUP_SECONDS = 5
_SET_UP = b"\x1b]7770;ready\a"

# A flood is thinned to what a browser can draw. What is dropped would have scrolled away.
BYTES_PER_SECOND = 600_000
BATCH = 24_000
SCROLLBACK = 200_000
# A terminal answers these, and an answer to an old one would be typed into the shell.
_QUERY = re.compile(rb"\x1b\[[>=?]?[0-9]*(?:[cn]|\$p)|\x1b\]1[0-2];\?(?:\a|\x1b\\)")


class Screen:
    """Paces output on its way to a browser, and keeps the end of it for a page that reloads."""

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
        self._history[:] = _QUERY.sub(b"", self._history)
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


class Terminal:
    def __init__(self, dial: Dial, timing: Timing) -> None:
        self.link, self.screen = Link(dial, timing, self._receive), Screen()
        # A command to run unseen before the first prompt.
        self.setup = ""
        self._recent = Recent()
        self._replay: bytearray | None = None
        self._hidden: bytearray | None = None
        self._typed_ahead = b""
        self._task: asyncio.Task[None] | None = None
        self._timers: list[asyncio.TimerHandle] = []

    def handle(self, kind: str, detail: Any) -> None:
        """Obeys a viewer: input (bytes), resize (columns and rows), redraw, reconnect or close."""
        if kind == "input":
            self._type(detail)
        elif kind == "resize":
            self.link.resize(*detail)
        elif kind == "reconnect" and self.link.state.value.phase is not Phase.ENDED:
            self.link.start()
        elif kind == "close" or (kind == "redraw" and self.screen.has_wrapped):
            self._task = asyncio.create_task(self.link.end() if kind == "close" else self.link.nudge())

    def _type(self, data: bytes) -> None:
        # Keys pressed while the link is down would surprise whoever finds them run later.
        if self.link.generation == 0 or self._hidden is not None:
            self._typed_ahead += data
        else:
            self.link.send(data)

    def _receive(self, event: LinkEvent) -> None:
        loop = asyncio.get_running_loop()
        match event:
            case Diagnostic():
                self.screen.show(f"\r\n{event.text.strip()}\r\n".encode())
            case Opened() if self.link.generation > 1:
                self._end_replay()
                self._replay = bytearray()
                self._timers = [loop.call_later(REPLAY_SECONDS, self._on_pause)]
            case Opened() if self.setup:
                self._hidden = bytearray()
                self.link.send(f"{self.setup}; history -d $HISTCMD || history -d -1; ".encode())
                self.link.send(b"printf '\\e]7770;ready\\a'\n")
                loop.call_later(SETUP_SECONDS, self._reveal)
            case Opened():
                self._reveal()
            case bytes() if self._replay is not None:
                self._replay += event
                if len(self._replay) >= REPLAY_WINDOW:
                    self._end_replay()
                elif len(self._timers) > 1:
                    self._timers.pop().cancel()
                if self._replay is not None:
                    self._timers.append(loop.call_later(REPLAY_PAUSE, self._on_pause))
            case bytes():
                self._take(event)

    def _on_pause(self) -> None:
        # On a slow link, the first heartbeat's echo queues behind the replay.
        if self.link.connected and self.link.state.value.round_trip is None:
            self._timers.append(asyncio.get_running_loop().call_later(REPLAY_PAUSE, self._on_pause))
        else:
            self._end_replay()

    def _end_replay(self) -> None:
        while self._timers:
            self._timers.pop().cancel()
        replay, self._replay = bytes(self._replay or b""), None
        self._take(replay[self._recent.repeated_by(replay) :])

    def _take(self, data: bytes) -> None:
        self._recent.add(data)
        if self._hidden is None:
            self.screen.show(data)
        else:
            self._hidden += data
            if _SET_UP in self._hidden:
                self._reveal()

    def _reveal(self) -> None:
        hidden, self._hidden = self._hidden or b"", None
        self.screen.show(bytes(hidden.rpartition(_SET_UP)[2]))
        self.link.send(self._typed_ahead)
        self._typed_ahead = b""
