"""What passes between us and bash/dispatcher.bash, and how it is spelled. No I/O.

We type lines that start with `#`, so that a shell at its prompt would take them for comments. The helper
writes marks. Either way a message is any lines of data, and then a line with their length and some words.
"""

import binascii
import re
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

# A terminal in line mode holds 4096 bytes.
_LINE = 4000
_MARK = re.compile(rb"\x1b\]7770;(\w{1,20});(\d{1,15});([+=])([^\a\x1b]*)\a")
MAX_MARK = 10_000
MAX_UNFINISHED = 8 * 1024 * 1024


class Verb(StrEnum):
    START = auto()
    INPUT = auto()
    CLOSE = auto()  # its input
    SIGNAL = auto()
    HOLD = auto()  # one of its output streams
    GO = auto()
    FORGET = auto()


@dataclass(frozen=True)
class Order:
    """`data` is printable ASCII."""

    verb: Verb
    process: int
    detail: str = ""
    data: bytes = field(default=b"", repr=False)


def spell(nonce: str, number: int, words: str, data: bytes = b"") -> bytes:
    lines = [b"#+%b\n" % data[start : start + _LINE] for start in range(0, len(data), _LINE)]
    return b"".join([*lines, f"#{nonce} {number} {len(data)} {words} .\n".encode()])


@dataclass(frozen=True)
class Message:
    """`series` is the helper's token for a report, and our latest nonce for anything else."""

    series: str
    number: int
    words: list[str]
    body: bytes = field(repr=False)


class MessageParser:
    """It passes over other text, and over any message that lacks a part."""

    def __init__(self) -> None:
        self._rest = b""
        self._unfinished: dict[tuple[bytes, bytes], list[bytes]] = {}
        self._size = 0

    def lines_of(self, series: str, number: int) -> int:
        """How many lines of that message have come."""
        return len(self._unfinished.get((series.encode(), b"%d" % number), ()))

    def feed(self, data: bytes) -> list[Message]:
        data = self._rest + data
        last = data.rfind(b"\x1b", -MAX_MARK)
        self._rest = data[last:] if last >= 0 and data.find(b"\a", last) < 0 else b""
        messages = []
        for series, number, kind, text in _MARK.findall(data):
            if kind == b"+":
                self._unfinished.setdefault((series, number), []).append(text)
                self._size += len(text) + 100
                continue
            lines = self._unfinished.pop((series, number), [])
            self._size -= sum(map(len, lines)) + 100 * len(lines)
            body, (length, *words) = b"\n".join(lines), text.decode(errors="replace").split(" ")
            if words[:1] == ["hello"]:
                # Whatever was begun before it will be sent again whole.
                self._unfinished, self._size = {}, 0
            if length == str(len(body)):
                messages.append(Message(series.decode(), int(number), words, body))
        if self._size > MAX_UNFINISHED:
            self._unfinished, self._size = {}, 0
        return messages


class Source(Enum):
    STDOUT = "1"
    STDERR = "2"


@dataclass(frozen=True)
class Started:
    pid: int


@dataclass(frozen=True)
class Refused:
    """It never ran. `reason` is a word from runner.bash or command.py."""

    reason: str


@dataclass(frozen=True)
class Printed:
    source: Source
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class OutputEnded:
    source: Source


@dataclass(frozen=True)
class InputTaken:
    """One INPUT order is done with."""

    is_pipe_broken: bool


@dataclass(frozen=True)
class Exited:
    exit_code: int


@dataclass(frozen=True)
class Garbled:
    """Bytes were lost on the VM, or the report makes no sense."""


Report = Started | Refused | Printed | OutputEnded | InputTaken | Exited | Garbled


def parse_report(words: list[str], body: bytes) -> Report:
    """The words are those after the process's number."""
    try:
        match words:
            case ["started", pid]:
                return Started(int(pid))
            case ["refused", reason]:
                return Refused(reason)
            case ["bytes", source]:
                return Printed(Source(source), binascii.a2b_base64(body))
            case ["bytes", source, digits]:
                return Printed(Source(source), bytes.fromhex(digits))
            case ["end", source]:
                return OutputEnded(Source(source))
            # base64 fails with 1 where SIGPIPE is ignored.
            case ["taken", "0" | "1" | "141" as status]:
                return InputTaken(status != "0")
            case ["exited", status]:
                return Exited(int(status))
    except ValueError:
        pass
    return Garbled()
