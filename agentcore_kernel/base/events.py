"""What a call is told while it runs."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Notice:
    """Words of ours or the platform's. Never part of the output."""

    text: str
    is_loss: bool = False
    # It tells how a cell ended that nobody was waiting for.
    is_result: bool = False


@dataclass(frozen=True)
class Arrival:
    """A client has reached a VM. The text says which, and whether it may be new."""

    text: str


@dataclass(frozen=True)
class Background:
    """Output that is not the present cell's: a job's between cells, or that of an earlier cell."""

    data: bytes
    is_of_cell: bool = False


@dataclass(frozen=True)
class Display:
    mime: str
    data: bytes


@dataclass(frozen=True, eq=False)
class Prompt:
    """The command waits for the terminal. An answer replaces `default`, and an empty one keeps it."""

    text: str
    masked: bool
    default: str = ""


@dataclass(frozen=True)
class NoPrompt:
    """The command does not wait, or no longer does."""


@dataclass(frozen=True)
class UnseenWait:
    """The command seems to wait for the terminal, but we can't be sure."""


@dataclass(frozen=True)
class Progress:
    done: int
    total: int


@dataclass(frozen=True)
class Ended:
    exit_code: int
    cwd: str
    duration: float


@dataclass(frozen=True)
class CodeRequest:
    """botocore waits on a worker thread for an MFA code, which only the user's thread can ask for."""

    prompt: str
    _code: Future[str | None] = field(default_factory=Future)

    @property
    def is_open(self) -> bool:
        return not self._code.done()

    def answer(self, code: str | None) -> None:
        """None declines. Only the first answer counts."""
        with suppress(InvalidStateError):
            self._code.set_result(code)

    def wait(self) -> str | None:
        return self._code.result()


# Plain bytes are the command's output.
Event = (
    bytes | Notice | Arrival | Background | Display | Prompt | NoPrompt | UnseenWait | Progress | CodeRequest
)
Sink = Callable[[Event], None]
