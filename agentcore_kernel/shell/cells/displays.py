"""Puts together what bash/display.bash sends as a series of marks."""

import base64

from agentcore_kernel.base.events import Display, Notice, Sink
from agentcore_kernel.shell.protocol.marks import NamedMark

MAX_ENCODED = 14_000_000


class Displays:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._mime: str | None = None
        self._encoded = bytearray()

    def take(self, mark: NamedMark) -> None:
        if mark.name == "display":
            self._mime, self._encoded = mark.detail, bytearray()
        elif mark.name == "data" and self._mime is not None:
            self._encoded += mark.detail.encode()[: MAX_ENCODED - len(self._encoded)]
        elif mark.name == "shown" and self._mime is not None:
            try:
                self._sink(Display(self._mime, base64.b64decode(self._encoded, validate=True)))
            except ValueError:
                self._sink(Notice("A display arrived damaged."))
            self.discard()

    def discard(self) -> None:
        self._mime, self._encoded = None, bytearray()
