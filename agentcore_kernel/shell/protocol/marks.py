"""The invisible marks that our bash writes among its output. No I/O."""

import hashlib
import re
from dataclasses import dataclass, field
from enum import StrEnum

from agentcore_kernel.base.bash_text import mark_opening

# A token ends in the version of what passes between us and the shell.
VERSION = "h"
# The longest is an idle mark, which holds two paths.
MAX_MARK = 10_000

_END = re.compile(rb"[\a\x1b\n]")
_IDLE = re.compile(
    r"idle;(\d{1,9});(\d{1,9});([tergx])(z?);(\d{1,3});(\d+:\d*);([\w./-]*);(.*)", re.ASCII | re.DOTALL
)
_END_OF_CELL = re.compile(r"end;(\d{1,9});(\d{1,3});(.*)", re.ASCII | re.DOTALL)


class Kind(StrEnum):
    """What a launch is."""

    CELL_WITH_TERMINAL = "t"
    CELL_WITHOUT_INPUT = "e"
    # Our own code, which leaves `$?` and the user's traps alone.
    REQUEST = "r"
    # Only in marks: a line that a person typed, and a cell of which some piece was never entered.
    GUEST = "g"
    UNPROVED = "x"

    @property
    def is_cell(self) -> bool:
        return self not in (Kind.REQUEST, Kind.GUEST)


@dataclass(frozen=True)
class Idle:
    """The shell waits for a launch with `ticket`. The last one that it ran had the ticket `ran`."""

    ticket: int
    ran: int
    kind: Kind
    exit_code: int
    identity: str
    journal: str
    cwd: str
    has_gzip: bool = False


@dataclass(frozen=True)
class Start:
    ticket: int
    kind: Kind = field(default=Kind.REQUEST, compare=False)


@dataclass(frozen=True)
class End:
    """A cell's last line has run. Not every cell says so, but the idle mark always has its result."""

    ticket: int
    exit_code: int
    cwd: str


@dataclass(frozen=True)
class NamedMark:
    """Any other mark: origin, sync, display, data, shown, jobs, reader or stalled."""

    name: str
    detail: str = ""


@dataclass(frozen=True)
class Gap:
    """Output is missing here. Without a count, it may be that none is."""

    count: int | None = None
    reported: int = 0  # what the service says its buffer dropped

    def __str__(self) -> str:
        if self.count:
            return f"{self.count:,} bytes of output were lost here while the link was down."
        if self.reported:
            return (
                "Output was lost here while the link was down. "
                f"The service reports {self.reported:,} bytes dropped."
            )
        return "Output may have been lost here while the link was down."


Mark = Idle | Start | End | NamedMark
# The shell's output is a series of these.
Item = bytes | Mark | Gap


def token_for(session_id: str, shell_id: str) -> str:
    """The same for every client of a shell, so that a new one can attach."""
    return hashlib.sha256(f"{session_id}/{shell_id}".encode()).hexdigest()[:11] + VERSION


class MarkParser:
    def __init__(self, token: str) -> None:
        self._opening = mark_opening(token)
        self.held = b""

    def feed(self, data: bytes) -> list[tuple[bytes, Mark | None]]:
        """Cuts the stream into pieces, each with its meaning. What may begin a mark is held."""
        data, self.held = self.held + data, b""
        pieces: list[tuple[bytes, Mark | None]] = []
        done = searched = 0
        while (start := data.find(self._opening, searched)) >= 0:
            searched = start + len(self._opening)
            end = _END.search(data, searched, start + MAX_MARK)
            if end and end[0] == b"\a":
                mark = _parse(data[searched : end.start()].decode(errors="replace"))
                pieces += [(data[done:start], None), (data[start : end.end()], mark)]
                done = searched = end.end()
            elif not end and len(data) < start + MAX_MARK:
                self.held = data[start:]
                break
        else:
            start = data.rfind(b"\x1b", max(done, len(data) - len(self._opening)))
            if start >= 0 and self._opening.startswith(data[start:]):
                self.held = data[start:]
        pieces.append((data[done : len(data) - len(self.held)], None))
        return [piece for piece in pieces if piece[0]]


def _parse(body: str) -> Mark:
    if idle := _IDLE.fullmatch(body):
        return Idle(
            int(idle[1]), int(idle[2]), Kind(idle[3]), int(idle[5]), idle[6], idle[7], idle[8], bool(idle[4])
        )
    if start := re.fullmatch(r"start;([0-9]{1,9});([terg])", body):
        return Start(int(start[1]), Kind(start[2]))
    if end := _END_OF_CELL.fullmatch(body):
        return End(int(end[1]), int(end[2]), end[3])
    name, _, detail = body.partition(";")
    return NamedMark(name, detail)
