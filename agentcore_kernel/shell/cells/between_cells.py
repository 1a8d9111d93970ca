"""Notices and background output, kept until a cell is there to show them."""

from collections import deque

from agentcore_kernel.shell.events import Background, Notice, Sink

KEPT_BYTES = 64 * 1024


class BetweenCells:
    def __init__(self) -> None:
        self._sink: Sink | None = None
        self._notices: deque[Notice] = deque(maxlen=20)
        self._output = bytearray()
        self._omitted = 0

    def notice(self, text: str) -> None:
        (self._sink or self._notices.append)(Notice(text))

    def background(self, data: bytes) -> None:
        if self._sink:
            self._sink(Background(data))
        else:
            self._output += data
            excess = max(len(self._output) - KEPT_BYTES, 0)
            del self._output[:excess]
            self._omitted += excess

    def show_in(self, sink: Sink | None) -> None:
        self._sink = sink
        if sink:
            while self._notices:
                sink(self._notices.popleft())
            if self._omitted:
                self.notice(f"{self._omitted:,} earlier bytes of background output are left out.")
            if self._output:
                self.background(bytes(self._output))
            self._output.clear()
            self._omitted = 0
