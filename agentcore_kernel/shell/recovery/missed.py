"""What a client that attaches has missed of the last cell.

A client keeps a bookmark on this machine, so that a later one repeats nothing that it has shown.
"""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field

from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.events import Background, Notice
from agentcore_kernel.shell.protocol.marks import End, Idle, MarkParser, NamedMark, Start
from agentcore_kernel.shell.recovery.transcript import Position

MISSED = "An earlier cell went on while no client was here. This is what it printed meanwhile:"
# In a flood, the bookmark is written this often.
WRITE_SECONDS = 0.02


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


class BookmarkFile:
    def __init__(self, notes: VmNotes, shell_id: str) -> None:
        self._notes, self._shell_id = notes, shell_id
        self._unwritten: Bookmark | None = None
        self._timer: asyncio.TimerHandle | None = None

    def read(self, identity: str) -> Bookmark:
        return Bookmark.read(self._notes.bookmark_of(self._shell_id), identity)

    def keep(self, bookmark: Bookmark) -> None:
        self._unwritten = bookmark
        if not self._timer or not bookmark.is_in_cell:
            self._write()

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        bookmark, self._unwritten, self._timer = self._unwritten, None, None
        if bookmark:
            self._notes.set_bookmark(self._shell_id, bookmark.spell())
        if bookmark and bookmark.is_in_cell:
            self._timer = asyncio.get_running_loop().call_later(WRITE_SECONDS, self._write)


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
    return [Notice(MISSED), Background(bytes(output), is_of_cell=True)] if output else []
