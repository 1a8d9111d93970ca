"""A cell's stdout or stderr: from the terminal's bytes to text in the notebook, within its limits."""

import re
from functools import partial

from agentcore_kernel.base.sequences import plain
from agentcore_kernel.jupyter.output.canvas import MOVES
from agentcore_kernel.jupyter.output.frontend import Frontend, LiveText
from agentcore_kernel.jupyter.output.overflow import Limits, Overflow
from agentcore_kernel.jupyter.output.painter import Painter, Size
from agentcore_kernel.shell.text import TextDecoder

PART_CHARACTERS = 65_536
# Drawing is slow. More parts than this to draw at once mean that it would never catch up.
MOST_DRAWN_PARTS = 8
_FULL_SCREEN = re.compile(r"\x1b\[\?(?:1049|1047|47)h|\x1b\[[1-9][0-9]+;[0-9]+H")


class Stream:
    def __init__(self, frontend: Frontend, name: str, size: Size, limits: Limits) -> None:
        self.painter = Painter(frontend, name, size, self._show)
        self.saw_full_screen = False
        self._frontend, self._name, self._size = frontend, name, size
        self._decoder, self._overflow = TextDecoder(), Overflow(limits)
        self._glimpse: LiveText | None = None

    def write(self, data: bytes, final: bool = False) -> None:
        text, drawn = self._decoder.decode(data, final), 0
        for start in range(0, len(text), PART_CHARACTERS):
            if drawn == MOST_DRAWN_PARTS:
                self.painter.settle()
                self._overflow.hold()
            if self._overflow.holding:
                self.painter.settle()
                self._overflow.take(text[start:])
                return
            part = text[start : start + PART_CHARACTERS]
            if MOVES.search(part):
                drawn += self._overflow.has_limit
                self.saw_full_screen |= bool(_FULL_SCREEN.search(part))
            self.painter.paint(part)

    def tick(self) -> None:
        self.painter.tick()
        if self._overflow.holding:
            self._glimpse = self._glimpse or LiveText(self._frontend)
            lines = "\n".join(plain(line)[-200:] for line in self._overflow.last_lines())
            self._glimpse.set(f"… {self._overflow.total:,} bytes so far, the latest being:\n{lines}", 0.5)

    def finish(self) -> None:
        self.write(b"", final=True)
        self.painter.settle()
        note, tail = self._overflow.finish()
        if self._glimpse:
            self._glimpse.clear()
        if note:
            self._frontend.notify(note)
        painter = Painter(self._frontend, self._name, self._size, partial(self._frontend.write, self._name))
        painter.paint(tail)
        painter.settle()

    def _show(self, text: str) -> None:
        self._frontend.write(self._name, self._overflow.take(text))
