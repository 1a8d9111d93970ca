"""Makes a notebook show what a terminal would.

A notebook's stream can only grow, or have its last line overwritten. Plain text goes straight to
it. Text that moves the cursor is drawn on a canvas, and the stream gets the result. Lines that
are drawn again from above live in a display until they are final.
"""

import operator
from collections.abc import Callable
from itertools import takewhile

from agentcore_kernel.base.sequences import only_colours, plain, split_unfinished
from agentcore_kernel.jupyter.output.canvas import MOVES, RESET, Canvas, opening
from agentcore_kernel.jupyter.output.frontend import TICK_SECONDS, Frontend, LiveText

RECENT_CHARACTERS = 20_000
# A display is begun anew when this many of its rows have scrolled off the screen.
LIVE_ROWS = 100
# A canvas that still has more, because one line is that long, is given up.
MOST_ROWS = 1000

Size = tuple[int, int]


class Painter:
    def __init__(self, frontend: Frontend, name: str, size: Size, write: Callable[[str], None]) -> None:
        """`write` leads to the stream called `name`."""
        self._frontend, self._name, self._size, self._write = frontend, name, size, write
        self._unfinished_sequence = ""
        # The end of the stream, while there is no canvas.
        self._recent = ""
        self._canvas: Canvas | None = None
        # The canvas's lines as the stream has them, and how many characters stand in the last.
        self._sent, self._width = [""], 0
        # The colours that plain text left on, and that a line drawn by us must first turn off.
        self._reset = ""
        self._live: LiveText | None = None
        self._first_live_line = 0

    def paint(self, text: str) -> None:
        text, self._unfinished_sequence = split_unfinished(self._unfinished_sequence + text)
        if not self._canvas:
            move = MOVES.search(text)
            end = text.rfind("\n", 0, move.start()) + 1 if move else len(text)
            self._write(clean := only_colours(text[:end]))
            self._recent, text = (self._recent + clean)[-RECENT_CHARACTERS:], text[end:]
        if text:
            canvas = self._canvas or self._open_canvas()
            canvas.draw(text)
            self._show(canvas)

    def tick(self, patience: float = TICK_SECONDS) -> None:
        if self._live and self._canvas:
            self._live.set("\n".join(self._canvas.lines()[self._first_live_line :]), patience)

    def take_back(self, text: str) -> bool:
        """Erases the unfinished line, if it reads so."""
        last_line = self._sent[-1] if self._canvas else self._recent.rpartition("\n")[2]
        if not text or plain(last_line) != text:
            return False
        if not self._canvas:
            self._open_canvas()
        self._erase()
        self.settle()
        return True

    def settle(self) -> None:
        """Makes all that has been drawn final, since other output follows."""
        if self._live and self._canvas:
            self._live.clear()
            # A bar is often wiped with spaces.
            self._write("\n".join(self._canvas.lines()[self._first_live_line :]).rstrip(" "))
        self._canvas, self._live, self._recent = None, None, ""

    def _open_canvas(self) -> Canvas:
        lines = self._recent.split("\n")
        if len(self._recent) == RECENT_CHARACTERS:
            # The first line is not whole, so it can't be drawn again.
            self._write("" if len(lines) > 1 else "\n")
            lines = lines[1:] or [""]
        self._canvas = Canvas(*self._size)
        self._canvas.draw("\n".join(lines))
        self._canvas.drop_scrolled()
        self._sent, self._width = self._canvas.lines(), _length(lines[-1])
        self._reset = RESET if "\x1b" in self._recent else ""
        return self._canvas

    def _show(self, canvas: Canvas) -> None:
        lines, finished = canvas.lines(), self._sent[:-1]
        unchanged = len(list(takewhile(bool, map(operator.eq, finished, lines))))
        if self._live or canvas.has_gone_up or unchanged < len(finished) or unchanged == len(lines):
            self._show_live(canvas, unchanged)
        else:
            self._extend(lines)
            self._sent = lines[canvas.drop_scrolled() :]
            if canvas.is_at_rest and self._width == _length(lines[-1]):
                self._write(opening(canvas.style))
                self._canvas, self._recent = None, "\n".join(self._sent) + opening(canvas.style)
        if self._canvas and canvas.scrolled_rows > MOST_ROWS:
            self.settle()

    def _extend(self, lines: list[str]) -> None:
        """Jupyter overwrites character by character, colour codes included."""
        old, (line, *later) = self._sent[-1], lines[len(self._sent) - 1 :]
        if line.startswith(old) and not self._reset:
            text = line[len(old) :]
        else:
            line = self._reset + line
            blank = " " * self._width + "\r" if _length(line) < self._width else ""
            text = ("\r" if self._width else "") + blank + line
        self._write("\n".join([text, *later]))
        self._width = _length(later[-1]) if later else max(self._width, _length(line))
        self._reset = "" if later else self._reset

    def _show_live(self, canvas: Canvas, unchanged: int) -> None:
        finished = len(self._sent) - 1
        if (unchanged < finished or self._width) and self._frontend.retract(self._name, finished):
            self._sent, self._width, unchanged = [""], 0, 0
        self._erase()
        self._first_live_line = min(self._first_live_line, unchanged) if self._live else unchanged
        if not self._live:
            self._live = LiveText(self._frontend)
            self.tick(0)
        elif canvas.scrolled_rows > LIVE_ROWS:
            self._shed_rows(canvas, self._live)

    def _shed_rows(self, canvas: Canvas, live: LiveText) -> None:
        lines, dropped = canvas.lines(), canvas.drop_scrolled()
        if not dropped:
            return
        live.clear()
        self._write("".join(f"{line}\n" for line in lines[self._first_live_line : dropped]))
        self._sent, self._live = [""], None
        # If the cursor has not gone up since the last time, this leads back to the stream.
        self._show(canvas)
        canvas.has_gone_up = False

    def _erase(self) -> None:
        """Jupyter's backspace takes a character away."""
        if self._width:
            self._write("\r" + " " * self._width + "\b" * self._width)
        self._sent[-1], self._width, self._reset = "", 0, ""


def _length(text: str) -> int:
    """As JavaScript counts."""
    return len(text.encode("utf-16-le")) // 2
