"""Judging a wait for the terminal: whether it is a question, a secret one, and still the same one."""

import re
from dataclasses import dataclass

from agentcore_kernel.base.events import Prompt
from agentcore_kernel.helper.readers import NoReader, Reader

_SECRET = re.compile(r"(?i)pass(?:word|phrase|code)|secret|token|credential|\b(?:key|pin)\b")
# Python's newer line editors leave no trace in the terminal's modes.
_PYTHONS = re.compile(r"(?:>>>|\.\.\.|\(Pdb\)|In \[\d+\]:) ")
_ASKS = re.compile(r"[?:>$#\])] *\Z")
_SURELY_ASKS = re.compile(r"(?i)(?:\?|\by(?:es)?/no?\b.{0,20}|password.*:) *\Z")


@dataclass(frozen=True)
class Question:
    """`place` is how many bytes of output came before it was asked."""

    prompt: Prompt
    reader: Reader
    place: int

    def is_open(self, reader: Reader | NoReader, place: int) -> bool:
        """Output ends it only if it is the reader's, and not a background job's."""
        return (
            isinstance(reader, Reader)
            and reader.waits_as(self.reader)
            and (reader.written == self.reader.written or place == self.place)
        )


def prompt_for(reader: Reader, line: str) -> Prompt | None:
    """`line` is the unfinished line of output."""
    if reader.is_relay and not _ASKS.search(line):
        return None
    has_editor = reader.modes.is_line_editors or (reader.modes.takes_keys and _PYTHONS.fullmatch(line))
    return Prompt(line, masked=not (reader.modes.echoes or (has_editor and not _SECRET.search(line))))


def may_wait_unseen(nobody: NoReader, line: str) -> bool:
    return bool((_ASKS if nobody.is_suspected else _SURELY_ASKS).search(line))
