"""Prompts in a cell. The input box shows a prompt and its answer, so the output must not."""

import re
import time
from typing import Any

from agentcore_kernel.base.events import Prompt
from agentcore_kernel.base.sequences import plain
from agentcore_kernel.client.job import Job
from agentcore_kernel.jupyter.output.keyboard import Keyboard
from agentcore_kernel.jupyter.output.stream import Stream
from agentcore_kernel.shell.cells.prompts import asks

# An unfinished line may be a prompt, and so may one that reads like a question. It is held until we know,
# so that nobody answers before the box is there. But no longer than this, or than GROWING_SECONDS if it
# keeps growing.
HOLD_SECONDS = 3
GROWING_SECONDS = 0.25
LONGEST_PROMPT = 4096
_LINE_END = re.compile(rb"\r*\n")


class Dialogue:
    def __init__(self, keyboard: Keyboard, output: Stream) -> None:
        self._keyboard, self._output = keyboard, output
        self._held, self._held_at, self._opened_at = b"", 0.0, 0.0
        # The one in the box, and the one that a late answer would be for.
        self._open: Prompt | None = None
        self._asked: Prompt | None = None
        self._box_ended_line = False

    def write(self, data: bytes) -> None:
        if self._box_ended_line and (line_end := _LINE_END.match(data)):
            data = data[line_end.end() :]
        self._box_ended_line = False
        if self._open:
            self.release()
        if data and self._held.endswith(b"\n"):
            self.release()
        end = data.rfind(b"\n", 0, len(data) - (asks(data) and not self._open)) + 1
        if end or not self._held:
            self._output.write(self._held + data[:end])
            self._held, self._held_at = b"", time.monotonic()
        self._held += data[end:]
        if len(self._held) > LONGEST_PROMPT or time.monotonic() - self._held_at > GROWING_SECONDS:
            self.release()

    def release(self) -> None:
        held, self._held = self._held, b""
        self._output.write(held)

    def ask(self, prompt: Prompt) -> None:
        if self._held.endswith(b"\n"):
            self.release()
        held, shown = plain(self._held.decode(errors="replace")), prompt.text + prompt.default
        if shown.endswith(held) and self._output.painter.take_back(shown.removesuffix(held)):
            self._held = shown.encode()
        self._open, self._asked, self._opened_at = prompt, prompt, time.monotonic()
        self._keyboard.ask(prompt.text, prompt.masked, prompt.default)

    def withdraw(self) -> None:
        # What has come since the box opened may be the next prompt.
        if not self._open or self._held_at < self._opened_at:
            self.release()
        self._open = None
        self._keyboard.withdraw()

    def abandon(self) -> None:
        """The next box is for someone else, so no answer is ours."""
        self.withdraw()
        self._asked = None

    def tick(self, job: Job[Any]) -> None:
        if self._asked and (text := self._keyboard.answer()) is not None:
            job.answer(self._asked, text)
            if self._open:
                self._output.painter.settle()
                self._held, self._box_ended_line = b"", True
            self._open = self._asked = None
        if not self._open and time.monotonic() - self._held_at > HOLD_SECONDS:
            self.release()
