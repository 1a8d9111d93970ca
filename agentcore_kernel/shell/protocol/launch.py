"""How a cell is spelled on its way to the gate (bash/gate.bash)."""

import base64
import re
from dataclasses import dataclass, field
from enum import Enum, auto

from agentcore_kernel.errors import UsageError

MAX_CELL_BYTES = 16_000_000

# Past this, decoding with the base64 program beats unescaping in bash.
_LARGE = 16_000
# Doubled backslashes and all, a line stays within a terminal's 4096 bytes.
_LINE = 2000
_HEADER = 43
_NEEDS_ESCAPE = re.compile(rb"[^ -\[\]-~]")
_EXEC_BASH = re.compile(r"\bexec\b.*(bash|\$\{?(SHELL|BASH|0))")
_STRICT = re.compile(r"\$\{[^}\s]+:?\?|\bset\s+(\S+\s+)*?(-[a-zA-Z]*[eu]|errexit|nounset)")
_CHANGES_PARSING = re.compile(r"\b(alias\s+\S+=|shopt\s[^\n]*(extglob|expand_aliases))")
_SOURCES = re.compile(r"(?m)(^|[;&])[ \t]*(source|\.)[ \t]")
# Bash recurses once for each command of a group.
_MOST_GROUPED_LINES = 2000
_ONLY_COMMENTS = re.compile(r"(?:\s|#[^\n]*+)*+")


class Kind(Enum):
    CELL_WITH_TERMINAL = auto()
    CELL_WITHOUT_INPUT = auto()
    # Our own code, which leaves `$?` and the user's traps alone.
    REQUEST = auto()
    # A request that prints one line of text, which arrives apart from any job's output.
    FRAMED_REQUEST = auto()


class Grouping(Enum):
    """When bash parses the whole cell as one command."""

    ALWAYS = auto()
    IF_STRICT = auto()  # under `set -e` or `set -u`
    NEVER = auto()


_KIND_LETTERS = {
    Kind.CELL_WITH_TERMINAL: "t",
    Kind.CELL_WITHOUT_INPUT: "e",
    Kind.REQUEST: "r",
    Kind.FRAMED_REQUEST: "r",
}
_GROUPING_LETTERS = {Grouping.ALWAYS: "g", Grouping.IF_STRICT: "u", Grouping.NEVER: "-"}


@dataclass(frozen=True)
class Launch:
    kind: Kind
    code: bytes = field(repr=False)
    grouping: Grouping = Grouping.NEVER
    may_exec_bash: bool = False

    @classmethod
    def cell(cls, text: str, *, terminal_input: bool) -> "Launch":
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        code = text.encode(errors="surrogatepass")
        if len(code) > MAX_CELL_BYTES:
            raise UsageError("The cell is over 16 MB. Send the data as a file, with `put`.")
        if b"\0" in code:
            raise UsageError("The cell holds a NUL character, which bash can't. Write it as \\0 in printf.")
        kind = Kind.CELL_WITH_TERMINAL if terminal_input else Kind.CELL_WITHOUT_INPUT
        return cls(kind, code, _grouping(text), bool(_EXEC_BASH.search(text)))

    @classmethod
    def request(cls, code: str) -> "Launch":
        return cls(Kind.REQUEST, code.encode())

    @classmethod
    def framed(cls, code: str) -> "Launch":
        return cls(Kind.FRAMED_REQUEST, f"(\\builtin set -o pipefail; {code} | \\__ack_frame)".encode())

    @property
    def is_cell(self) -> bool:
        return self.kind in (Kind.CELL_WITH_TERMINAL, Kind.CELL_WITHOUT_INPUT)

    def encode(self, token: str, ticket: int) -> bytes:
        if len(self.code) > _LARGE:
            code, data = b"", base64.b64encode(self.code)
        else:
            code, data = _NEEDS_ESCAPE.sub(lambda match: b"\\x%02x" % match[0][0], self.code or b" "), b""
        mode = (
            _KIND_LETTERS[self.kind] + ("x" if self.may_exec_bash else "-") + _GROUPING_LETTERS[self.grouping]
        )
        header = f"#{token}{ticket:09}{_HEADER + len(code) + len(data):09}{mode}{len(code):09}"
        line = header.encode() + code + data
        pieces = (line[start : start + _LINE] for start in range(0, len(line), _LINE))
        return b"\\\n".join(piece.replace(b"\\", b"\\\\") for piece in pieces) + b"\n"


def _grouping(text: str) -> Grouping:
    if (
        text.count("\n") > _MOST_GROUPED_LINES
        or _ONLY_COMMENTS.fullmatch(text)
        or _CHANGES_PARSING.search(text)
    ):
        return Grouping.NEVER
    # A sourced file may define aliases for the lines after it.
    return Grouping.IF_STRICT if _SOURCES.search(text) and not _STRICT.search(text) else Grouping.ALWAYS
