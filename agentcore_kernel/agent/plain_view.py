"""Prints a growing reply where nothing can be redrawn: text and JSON on stdout, and the rest on stderr."""

import sys
from typing import TextIO

from agentcore_kernel.agent.transcript import Kind, Part, Transcript
from agentcore_kernel.base.sequences import SEQUENCE

SUMMARY_CHARACTERS = 160


class PlainView:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        # How many parts are done with, and how many bytes of the next.
        self._parts = self._bytes = 0
        self._is_mid_line = self._was_text = False

    def tick(self, is_over: bool = False) -> None:
        parts = self._transcript.parts[self._parts :]
        for part in parts:
            is_done = is_over or not (part.is_open or part is parts[-1])
            if part.kind is not Kind.FOLDED:
                self._print_more(part)
            if not is_done:
                return
            self._end(part)

    def finish(self) -> None:
        self.tick(is_over=True)
        if self._transcript.has_begun:
            _write(sys.stderr, f"[{self._transcript.last_line()}]\n")

    def _print_more(self, part: Part) -> None:
        start, self._bytes = self._bytes, len(part.data)
        if text := part.text(start, self._bytes):
            is_next_message = not start and self._was_text and part.kind is Kind.TEXT
            self._is_mid_line = not text.endswith("\n")
            _write(sys.stdout, "\n" * is_next_message + text)

    def _end(self, part: Part) -> None:
        if self._is_mid_line:
            _write(sys.stdout, "\n")
        self._parts, self._bytes = self._parts + 1, 0
        self._is_mid_line, self._was_text = False, part.kind is Kind.TEXT
        if part.kind is Kind.FOLDED:
            summary = " ".join(f"[{part.title}] {part.text()}"[: 10 * SUMMARY_CHARACTERS].split())
            _write(
                sys.stderr, summary[:SUMMARY_CHARACTERS] + "…" * (len(summary) > SUMMARY_CHARACTERS) + "\n"
            )


def _write(stream: TextIO, text: str) -> None:
    # A terminal would obey the agent's escape sequences.
    safe = SEQUENCE.sub("", text) if stream.isatty() or stream is sys.stderr else text
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "replace").decode(encoding), end="", file=stream, flush=True)
