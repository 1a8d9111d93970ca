"""How a cell is spelled on its way to the gate (bash/gate.bash)."""

import base64
import re
from dataclasses import dataclass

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


@dataclass(frozen=True, repr=False)
class Launch:
    mode: str
    code: bytes

    @classmethod
    def cell(cls, text: str, *, terminal_input: bool) -> "Launch":
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        code = text.encode(errors="surrogatepass")
        if len(code) > MAX_CELL_BYTES:
            raise UsageError("The cell is over 16 MB. Send the data as a file, with `put`.")
        if b"\0" in code:
            raise UsageError("The cell holds a NUL character, which bash can't. Write it as \\0 in printf.")
        stdin = "t" if terminal_input else "e"
        return cls(stdin + ("x" if _EXEC_BASH.search(text) else "-") + _grouping(text), code)

    @classmethod
    def request(cls, code: str) -> "Launch":
        """Our own code, which leaves `$?` and the user's traps alone."""
        return cls("r--", code.encode())

    @classmethod
    def framed(cls, code: str) -> "Launch":
        """A request that prints one line of text, which arrives apart from any job's output."""
        return cls("rf-", f"(\\builtin set -o pipefail; {code} | \\__ack_frame)".encode())

    def encode(self, token: str, ticket: int) -> bytes:
        if len(self.code) > _LARGE:
            code, data = b"", base64.b64encode(self.code)
        else:
            code, data = _NEEDS_ESCAPE.sub(lambda match: b"\\x%02x" % match[0][0], self.code or b" "), b""
        header = f"#{token}{ticket:09}{_HEADER + len(code) + len(data):09}{self.mode}{len(code):09}"
        line = header.encode() + code + data
        pieces = (line[start : start + _LINE] for start in range(0, len(line), _LINE))
        return b"\\\n".join(piece.replace(b"\\", b"\\\\") for piece in pieces) + b"\n"


def _grouping(text: str) -> str:
    """Whether the cell is parsed as one command: always (g), under `set -e` or `-u` (u), or never (-)."""
    if (
        text.count("\n") > _MOST_GROUPED_LINES
        or _ONLY_COMMENTS.fullmatch(text)
        or _CHANGES_PARSING.search(text)
    ):
        return "-"
    # A sourced file may define aliases for the lines after it.
    return "u" if _SOURCES.search(text) and not _STRICT.search(text) else "g"
