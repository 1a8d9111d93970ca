"""What a running cell reports."""

from collections.abc import Callable
from dataclasses import dataclass

from agentcore_kernel.base.caller import CodeRequest


@dataclass(frozen=True)
class Notice:
    """Words of ours or the platform's. Never part of the output."""

    text: str
    is_loss: bool = False


@dataclass(frozen=True)
class Arrival:
    """A client has its first shell. The text says on which VM, and whether that is new."""

    text: str


@dataclass(frozen=True)
class Background:
    """Output that belongs to no cell of ours, such as a job's between cells."""

    data: bytes


@dataclass(frozen=True)
class Display:
    mime: str
    data: bytes


@dataclass(frozen=True, eq=False)
class Prompt:
    """The command waits for the terminal."""

    text: str
    masked: bool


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


# Plain bytes are the command's output.
Event = (
    bytes | Notice | Arrival | Background | Display | Prompt | NoPrompt | UnseenWait | Progress | CodeRequest
)
Sink = Callable[[Event], None]
