"""Our place in a shell's output, and how to find it again in a replay. No I/O.

The place is known in two ways: as a count of bytes after the newest unique mark, which a replay
may hold, and as an offset in the journal on the VM.
"""

import re
from dataclasses import dataclass

from agentcore_kernel.shell.protocol.marks import End, Idle, Item, MarkParser, NamedMark, Start
from agentcore_kernel.shell.recovery.overlap import Recent

_REST_OF_MARK = re.compile(rb"[^\x1b\a\n]{0,300}\a")


@dataclass(frozen=True)
class Position:
    """A point in the output, known in both ways."""

    anchor: bytes = b""
    since_anchor: int = 0
    journal_offset: int | None = None

    def find_in(self, replay: bytes) -> int | None:
        """Where the later bytes start, for certain. That may be past the part given."""
        start = replay.find(self.anchor) if self.anchor else -1
        return None if start < 0 else start + len(self.anchor) + self.since_anchor


class Transcript:
    def __init__(self, token: str) -> None:
        self.journal_offset: int | None = None
        self._parser = MarkParser(token)
        self._recent = Recent()
        self._anchor = b""
        self._since_anchor = 0
        self._newest = (0, False)
        self._after_gap = False

    def advance(self, data: bytes) -> list[Item]:
        """Takes the very next bytes of the output."""
        self._recent.add(data)
        self._since_anchor += len(data)
        if self.journal_offset is not None:
            self.journal_offset += len(data)
        if self._after_gap and data:
            self._after_gap = False
            if torn := _REST_OF_MARK.match(data):
                data = data[torn.end() :]
        items: list[Item] = []
        after = len(self._parser.held) + len(data)
        for raw, mark in self._parser.feed(data):
            after -= len(raw)
            if mark is None:
                items.append(raw)
            elif mark == NamedMark("origin"):
                if self._newest == (0, False):
                    self.journal_offset = after - len(b"\r\n")
            elif isinstance(mark, End) or (isinstance(mark, NamedMark) and mark.name != "sync"):
                items.append(mark)
            elif isinstance(mark, NamedMark):
                self._anchor, self._since_anchor = raw, after
            elif self._is_news(mark):
                self._anchor, self._since_anchor = raw, after
                items.append(mark)
        return items

    @property
    def position(self) -> Position:
        return Position(self._anchor, self._since_anchor, self.journal_offset)

    def find_place(self, replay: bytes) -> int | None:
        return self.position.find_in(replay)

    def guess_place(self, replay: bytes) -> int:
        """Where the new bytes start at the latest. Call `skip` before taking them."""
        return self._recent.repeated_by(replay)

    def skip(self, count: int | None) -> None:
        """Notes that bytes are missing, `count` of them if that is known."""
        known = count is not None and self.journal_offset is not None
        self.journal_offset = (self.journal_offset or 0) + (count or 0) if known else None
        self._anchor, self._parser.held, self._after_gap = b"", b"", True

    def _is_news(self, mark: Idle | Start) -> bool:
        # Old marks come back when a cell prints the journal.
        order = (mark.ticket, isinstance(mark, Start))
        is_news, self._newest = order > self._newest, max(order, self._newest)
        return is_news
