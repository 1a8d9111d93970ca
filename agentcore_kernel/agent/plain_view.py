"""Prints a growing reply where nothing can be redrawn: text and JSON on stdout, and the rest on stderr."""

import sys
from typing import TextIO

from agentcore_kernel.agent.reply import Kind, Part, Transcript
from agentcore_kernel.base.sequences import SEQUENCE

SUMMARY_CHARACTERS = 160


class PlainView:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        # How many parts are done with, and how many pieces of the next.
        self._parts = self._pieces = 0
        self._is_mid_line = False

    def tick(self, is_over: bool = False) -> None:
        parts = self._transcript.parts[self._parts :]
        for part in parts:
            if part.kind is not Kind.FOLDED:
                pieces = part.pieces[self._pieces :]
                self._print_text("".join(pieces) if self._pieces else "".join(pieces).lstrip("\n"))
                self._pieces += len(pieces)
            if is_over or part is not parts[-1]:
                self._end(part)

    def finish(self) -> None:
        self.tick(is_over=True)
        if self._transcript.events:
            _write(sys.stderr, f"[{self._transcript.last_line()}]\n")

    def _print_text(self, text: str) -> None:
        if text:
            self._is_mid_line = not text.endswith("\n")
            _write(sys.stdout, text)

    def _end(self, part: Part) -> None:
        self._print_text("\n" if self._is_mid_line else "")
        self._parts, self._pieces = self._parts + 1, 0
        if part.kind is Kind.FOLDED:
            summary = " ".join(f"[{part.title}] {''.join(part.pieces)}"[: 10 * SUMMARY_CHARACTERS].split())
            _write(
                sys.stderr, summary[:SUMMARY_CHARACTERS] + "…" * (len(summary) > SUMMARY_CHARACTERS) + "\n"
            )


def _write(stream: TextIO, text: str) -> None:
    # A terminal would obey the agent's escape sequences.
    safe = SEQUENCE.sub("", text) if stream.isatty() or stream is sys.stderr else text
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "replace").decode(encoding), end="", file=stream, flush=True)
