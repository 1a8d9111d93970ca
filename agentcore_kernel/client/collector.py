"""Turns a cell's events into text, and then into its Result."""

from dataclasses import dataclass
from typing import Self

from agentcore_kernel.base.errors import CommandError, OutputCarryingError
from agentcore_kernel.base.events import Ended, Notice
from agentcore_kernel.client.job import Batch
from agentcore_kernel.shell.text import TextDecoder

TAIL_CHARACTERS = 65_536


@dataclass(frozen=True)
class Result:
    """`notices` says if output was lost, or the shell was new."""

    output: str
    exit_code: int
    duration: float
    notices: tuple[str, ...] = ()


class Collector:
    """A timeout or an interrupt that leaves its `with` block is given the output so far."""

    def __init__(self, command: str = "", *, keep: bool = True) -> None:
        """Without `keep`, only the output's end is kept."""
        self._command, self._keep, self._decoder = command, keep, TextDecoder()
        self._parts: list[str] = []
        self._notices: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OutputCarryingError | KeyboardInterrupt):
            vars(error).setdefault("output", "".join(self._parts))

    def take(self, batch: Batch) -> str:
        self._notices += [event.text for event in batch.events if isinstance(event, Notice)]
        output = b"".join(event for event in batch.events if isinstance(event, bytes))
        self._parts.append(text := self._decoder.decode(output, batch.is_last))
        if not self._keep:
            self._parts = ["".join(self._parts)[-TAIL_CHARACTERS:]]
        return text

    def result(self, ended: Ended, check: bool) -> Result:
        output = "".join(self._parts)
        if check and ended.exit_code:
            raise CommandError(ended.exit_code, output, self._command)
        return Result(output, ended.exit_code, ended.duration, tuple(self._notices))
