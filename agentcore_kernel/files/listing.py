"""Parses what bash/reading.bash lists. None of it is trusted."""

import os
import re
from datetime import datetime
from functools import lru_cache

from agentcore_kernel.errors import TransferError
from agentcore_kernel.files.conversation import Conversation
from agentcore_kernel.files.entries import MOST_ENTRIES, Entry, Kind

# Starts each path below the root. No name can hold it, so it shows where a name with newlines ends.
BELOW = "././"
# As `ls -ln --full-time` prints them. A device has two numbers for its size.
_FACTS = (
    r"(\S)(\S{9})\S? +\d+ +\d+ +\d+ +(?:\d+, +)?(\d{1,19}) "
    r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(\.\d{1,9})? \S+ "
)
_ROOT, _LINE = re.compile(_FACTS), re.compile(rf"\n{_FACTS}{re.escape(BELOW)}")
_KINDS = {"-": Kind.FILE, "d": Kind.FOLDER, "l": Kind.LINK}
UNREADABLE = "The VM's list of files makes no sense. Check that its stat and ls work."


def read_root(talk: Conversation) -> Entry:
    if not (facts := _ROOT.match(os.fsdecode(talk.whole_part()))):
        raise TransferError(UNREADABLE)
    return _entry("", *facts.groups())


def read_entries(talk: Conversation) -> list[Entry]:
    before, *fields = _LINE.split("\n" + os.fsdecode(talk.whole_part()).removesuffix("\n"), MOST_ENTRIES + 1)
    if before.strip():
        raise TransferError(UNREADABLE)
    if len(fields) > 6 * MOST_ENTRIES:
        raise TransferError(f"That is over {MOST_ENTRIES:,} files. Take a part of it, or pack it with tar.")
    return [_entry(fields[start + 5], *fields[start : start + 5]) for start in range(0, len(fields), 6)]


def read_words(talk: Conversation) -> list[str]:
    return os.fsdecode(talk.whole_part()).split("\0")[:-1]


def read_paths(talk: Conversation) -> list[str]:
    return [_checked(word.removeprefix(BELOW)) for word in read_words(talk)]


def read_tree(talk: Conversation) -> dict[str, Entry]:
    """By path, and each folder before what it holds."""
    entries, words = read_entries(talk), read_words(talk)
    entries += [
        Entry(_checked(path.removeprefix(BELOW)), Kind.LINK, target=target.removesuffix("\n"))
        for path, target in zip(words[::2], words[1::2], strict=False)
    ]
    return {entry.path: entry for entry in sorted(entries, key=lambda entry: entry.path)}


def _entry(path: str, kind: str, letters: str, size: str, time: str, fraction: str | None) -> Entry:
    modified = _seconds(time) + float(fraction or 0)
    return Entry(path and _checked(path), _KINDS.get(kind, Kind.OTHER), _mode(letters), int(size), modified)


def _checked(path: str) -> str:
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise TransferError(f"The VM listed {path!r}, which lies outside the folder, so it was refused.")
    return path


@lru_cache(256)
def _mode(letters: str) -> int:
    """Setuid, setgid and sticky bits are left behind."""
    return sum(0o400 >> place for place, letter in enumerate(letters) if letter not in "-ST")


@lru_cache(256)
def _seconds(time: str) -> float:
    try:
        return datetime.fromisoformat(f"{time}Z").timestamp()
    except ValueError:
        raise TransferError(UNREADABLE) from None
