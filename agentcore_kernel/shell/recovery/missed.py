"""What a client that attaches has missed of the last cell.

A client keeps a bookmark on this machine, so that a later one repeats nothing that it has shown.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from agentcore_kernel.base.events import Background, Notice
from agentcore_kernel.shell.protocol.marks import End, Idle, MarkParser, NamedMark, Start
from agentcore_kernel.shell.recovery.transcript import Position

MISSED = "An earlier cell went on while no client was here. This is what it printed meanwhile:"


@dataclass(frozen=True)
class Bookmark:
    identity: str = ""
    # The ticket of the last launch whose result was shown, and whether a later cell has begun.
    shown: int = 0
    is_in_cell: bool = True
    position: Position = field(default_factory=Position)

    def spell(self) -> str:
        at = self.position
        facts = [
            self.identity,
            self.shown,
            self.is_in_cell,
            at.anchor.hex(),
            at.since_anchor,
            at.journal_offset,
        ]
        return json.dumps(facts)

    @classmethod
    def read(cls, text: str, identity: str) -> "Bookmark":
        """That of another shell is none."""
        with suppress(ValueError):
            match json.loads(text):
                case [owner, int(shown), bool(is_in_cell), str(anchor), int(since), int() | None as offset]:
                    if owner == identity or not identity:
                        return cls(owner, shown, is_in_cell, Position(bytes.fromhex(anchor), since, offset))
        return cls()


def has_start(past: bytes, token: str) -> bool:
    return any(isinstance(mark, Start) for _, mark in MarkParser(token).feed(past))


def missed_in(past: bytes, token: str, bookmark: Bookmark) -> list[Notice | Background]:
    """`past` is output up to the present. None of it comes before the bookmark."""
    output, is_in_cell = bytearray(), bookmark.is_in_cell
    for raw, mark in MarkParser(token).feed(past):
        match mark:
            case None if is_in_cell:
                output += raw
            case Start():
                output, is_in_cell = bytearray(), mark.kind.is_cell
            case Idle() if not mark.kind.is_cell or mark.ran == bookmark.shown:
                output, is_in_cell = bytearray(), False
            case Idle() | End():
                is_in_cell = False
            case NamedMark("shown") if is_in_cell:
                output += b"[a display]\r\n"
    return [Notice(MISSED), Background(bytes(output))] if output else []
