"""Where one cell's output goes and its answers come from. Usable from a worker thread."""

import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Any

from agentcore_kernel.base.sequences import only_colours
from agentcore_kernel.jupyter.output.keyboard import Boxes, Keyboard
from agentcore_kernel.jupyter.output.rich import Bundle

# Of a cell's history.
MOST_CHARACTERS = 3_000_000
MOST_RETRACTIONS = 20

# The server drops what exceeds 3 MB of serialized stream text, or 3000 messages, in any 3 s.
WINDOW_SECONDS = 3.3
WINDOW_COST = 2_400_000
MESSAGE_COST = 1500
MESSAGE_CHARACTERS = 100_000

TICK_SECONDS = 0.25


@dataclass
class Text:
    stream: str
    parts: list[str]


@dataclass
class Shown:
    data: Bundle
    display_id: str | None


class History:
    """All that a cell has shown, so that it can be shown again without its last lines."""

    def __init__(self) -> None:
        self.outputs: list[Text | Shown] = []
        self._characters = self._retractions = 0

    @property
    def is_spent(self) -> bool:
        """Showing it again would cost too much."""
        return self._characters > MOST_CHARACTERS or self._retractions >= MOST_RETRACTIONS

    def add_text(self, stream: str, text: str) -> None:
        self._characters += len(text)
        match self.outputs[-1:]:
            case [Text() as last] if last.stream == stream:
                last.parts.append(text)
            case _:
                self.outputs.append(Text(stream, [text]))

    def add_display(self, data: Bundle, display_id: str | None) -> None:
        for output in reversed(self.outputs if display_id else []):
            if isinstance(output, Shown) and output.display_id == display_id:
                output.data = data
                return
        self._characters += len(str(data))
        self.outputs.append(Shown(data, display_id))

    def retract(self, stream: str, lines: int) -> None:
        """Drops the stream's unfinished line, and that many before it."""
        self._retractions += 1
        for output in reversed(self.outputs):
            if isinstance(output, Text) and output.stream == stream:
                kept, *dropped = "".join(output.parts).rsplit("\n", lines + 1)
                if len(dropped) > lines:
                    output.parts = [kept, "\n"]
                    return
                output.parts, lines = [], lines - len(dropped)


class Frontend(ABC):
    can_update_displays = True

    def __init__(self, keyboard: Keyboard | None, *, owns_cell: bool) -> None:
        self.keyboard, self.paced = keyboard, True
        self._history = History() if owns_cell else None
        self._sent: deque[tuple[float, int]] = deque()
        self._cost = 0

    def write(self, name: str, text: str) -> None:
        if text and (history := self._usable_history()):
            history.add_text(name, text)
        self._write_paced(name, text)

    def notify(self, text: str) -> None:
        self.write("stderr", f"[agentcore] {only_colours(text.strip())}\n")

    def show(self, data: Bundle, display_id: str | None = None, update: bool = False) -> None:
        if history := self._usable_history():
            history.add_display(data, display_id)
        self._show_paced(data, display_id, update)

    def retract(self, name: str, lines: int) -> bool:
        """Takes a stream's unfinished line back, and that many before it, if that can be done.

        The only way is to clear the cell and show all the rest again.
        """
        if not (history := self._usable_history()):
            return False
        history.retract(name, lines)
        self._clear()
        for output in history.outputs:
            if isinstance(output, Text):
                self._write_paced(output.stream, "".join(output.parts))
            else:
                self._show_paced(output.data, output.display_id, update=False)
        return True

    @abstractmethod
    def _write(self, name: str, text: str) -> None: ...

    @abstractmethod
    def _show(self, data: Bundle, transient: dict[str, str], update: bool) -> None: ...

    @abstractmethod
    def _clear(self) -> None: ...

    def _usable_history(self) -> History | None:
        # The front end itself adds an input box and its answer to the cell.
        if self._history and (self._history.is_spent or (self.keyboard and self.keyboard.has_asked)):
            self._history = None
        return self._history

    def _write_paced(self, name: str, text: str) -> None:
        for start in range(0, len(text), MESSAGE_CHARACTERS):
            part = text[start : start + MESSAGE_CHARACTERS]
            escaped = sum(map(part.count, '\n\r\t\b"\\')) + 5 * part.count("\x1b")
            self._pace(len(part.encode(errors="replace")) + escaped)
            self._write(name, part)

    def _show_paced(self, data: Bundle, display_id: str | None, update: bool) -> None:
        self._pace(0)
        self._show(data, {"display_id": display_id} if display_id else {}, update)

    def _pace(self, size: int) -> None:
        if self.paced:
            self._cost += size + MESSAGE_COST
            while self._cost > WINDOW_COST:
                sent, cost = self._sent.popleft()
                time.sleep(max(sent + WINDOW_SECONDS - time.monotonic(), 0))
                self._cost -= cost
            self._sent.append((time.monotonic(), size + MESSAGE_COST))


class KernelFrontend(Frontend):
    def __init__(self, kernel: Any, boxes: Boxes, allow_stdin: bool, silent: bool) -> None:
        super().__init__(Keyboard(kernel, boxes) if allow_stdin else None, owns_cell=True)
        self._kernel, self._parent, self._silent = kernel, kernel.get_parent("shell"), silent

    def send(self, kind: str, content: dict[str, Any]) -> None:
        if not self._silent:
            self._kernel.session.send(self._kernel.iopub_socket, kind, content, self._parent)

    def _write(self, name: str, text: str) -> None:
        self.send("stream", {"name": name, "text": text})

    def _show(self, data: Bundle, transient: dict[str, str], update: bool) -> None:
        kind = "update_display_data" if update else "display_data"
        self.send(kind, {"data": data, "metadata": {}, "transient": transient})

    def _clear(self) -> None:
        self.send("clear_output", {"wait": False})


class PythonFrontend(Frontend):
    """Goes through IPython, so that %%capture and Output widgets see it."""

    def __init__(self, ipython: Any, boxes: Boxes, *, owns_cell: bool) -> None:
        kernel = getattr(ipython, "kernel", None)
        keyboard = Keyboard(kernel, boxes) if kernel and kernel._allow_stdin else None
        super().__init__(keyboard, owns_cell=owns_cell)
        self._ipython, self.can_update_displays = ipython, kernel is not None

    def _write(self, name: str, text: str) -> None:
        print(text, end="", file=getattr(sys, name), flush=True)

    def _show(self, data: Bundle, transient: dict[str, str], update: bool) -> None:
        self._ipython.display_pub.publish(data, transient=transient, update=update)

    def _clear(self) -> None:
        self._ipython.display_pub.clear_output()


class LiveText:
    """A display that is rewritten in place."""

    def __init__(self, frontend: Frontend) -> None:
        self._frontend, self._id, self._text = frontend, "", ""
        self._shown_at = time.monotonic()

    def set(self, text: str, patience: float = TICK_SECONDS) -> None:
        """Does nothing until `patience` seconds after the last change."""
        if text != self._text and time.monotonic() - self._shown_at >= patience:
            update, self._id = bool(self._id), self._id or uuid.uuid4().hex
            self._frontend.show({"text/plain": text}, self._id, update)
            self._text, self._shown_at = text, time.monotonic()

    def clear(self) -> None:
        self.set("", 0)
