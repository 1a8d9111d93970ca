"""How a cell is spelled on its way to the gate (bash/gate.bash)."""

import base64
import gzip
import re
from dataclasses import dataclass, field

from agentcore_kernel.base.bash_text import clean_code
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.shell.protocol.marks import Kind

MAX_CELL_BYTES = 16_000_000

# Past this, decoding with the base64 program beats unescaping in bash.
_LARGE = 16_000
# Doubled backslashes and all, a line stays within a terminal's 4096 bytes.
_LINE = 2000
_FRAME = 34
_NEEDS_ESCAPE = re.compile(rb"[^ -\[\]-~]")


@dataclass(frozen=True)
class Launch:
    kind: Kind
    code: bytes = field(repr=False)
    # A request that prints one line of text, which arrives apart from any job's output.
    is_framed: bool = False

    @classmethod
    def cell(cls, text: str, *, terminal_input: bool) -> "Launch":
        code = clean_code(text, "cell")
        if len(code) > MAX_CELL_BYTES:
            raise UsageError("The cell is over 16 MB. Send the data as a file, with `put`.")
        kind = Kind.CELL_WITH_TERMINAL if terminal_input else Kind.CELL_WITHOUT_INPUT
        return cls(kind, code)

    @classmethod
    def request(cls, code: str) -> "Launch":
        return cls(Kind.REQUEST, code.encode())

    @classmethod
    def framed(cls, code: str) -> "Launch":
        framing = f"(\\builtin set -o pipefail; {code} | \\__ack_frame)"
        return cls(Kind.REQUEST, framing.encode(), is_framed=True)

    @property
    def is_cell(self) -> bool:
        return self.kind.is_cell

    def encode(self, token: str, ticket: int, has_gzip: bool = False) -> bytes:
        if len(self.code) > _LARGE and has_gzip:
            spelling, code = "z", base64.b64encode(gzip.compress(self.code, 1))
        elif len(self.code) > _LARGE:
            spelling, code = "b", base64.b64encode(self.code)
        else:
            spelling, code = "e", _NEEDS_ESCAPE.sub(lambda match: b"\\x%02x" % match[0][0], self.code or b" ")
        line = f"#{token}{ticket:09}{_FRAME + len(code):09}{self.kind}{spelling}".encode() + code + b"#"
        pieces = (line[start : start + _LINE] for start in range(0, len(line), _LINE))
        return b"\\\n".join(piece.replace(b"\\", b"\\\\") for piece in pieces) + b"\n"
