"""Parses what bash/listing.bash lists, and spells the lists that it takes. None of its reply is trusted."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import groupby

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files.conversation import Conversation
from agentcore_kernel.files.entries import MOST_ENTRIES, Entry, Kind, is_ours, parent_of

# Starts each path below the root. No name can hold it, so it shows where a name with newlines ends.
BELOW = "././"
# As `ls -ln --full-time` prints them, where a device has two sizes. From stat there come an inode and a
# time more, or for a survey only the size and the second.
_FACTS = (
    r"((\S{10})\S? +(?:\d+ +\d+ +\d+ +(?:\d+, +)?)??(\d{1,19}) "
    r"(-?\d{1,11}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(\.\d{1,9})? (?:[-+]\d{4} (?:\d+ \S+ \S+ \S+ )?)?)(?=\.?/)"
)
_ROOT, _LINE = re.compile(_FACTS), re.compile(rf"\n{_FACTS}{re.escape(BELOW)}")
_OUTSIDE = re.compile(r"(?:\A|/)\.{0,2}(?:/|\Z)|\0")
_KINDS = {"-": Kind.FILE, "d": Kind.FOLDER, "l": Kind.LINK}
UNREADABLE = "The VM's list of files makes no sense. Check that its stat and ls work."


def spell_list(array: str, paths: Iterable[str]) -> str:
    """For `read_lists`."""
    lines = []
    for folder, run in groupby(paths, parent_of):
        start = f"{folder}/" if folder else ""
        names = " ".join(quote(path[len(start) :]) for path in run)
        lines.append(f"add {array} {quote(start)} {names}\n")
    return "".join(lines)


def read_root(talk: Conversation) -> Entry:
    if not (root := read_root_if_there(talk)):
        raise TransferError(UNREADABLE)
    return root


def read_root_if_there(talk: Conversation) -> Entry | None:
    if not (text := talk.text()):
        return None
    if not (facts := _ROOT.match(text)):
        raise TransferError(UNREADABLE)
    return _entry("", *facts.groups())


def read_facts(talk: Conversation) -> dict[str, Entry]:
    """By path. The paths are not checked, so only look up those that you know."""
    before, *fields = _LINE.split("\n" + talk.text().removesuffix("\n"), MOST_ENTRIES + 1)
    if before.strip():
        raise TransferError(UNREADABLE)
    if len(fields) > 6 * MOST_ENTRIES:
        raise TransferError(f"That is over {MOST_ENTRIES:,} files. Take a part of it, or pack it with tar.")
    paths = fields[5::6]
    return dict(zip(paths, map(_entry, paths, *(fields[start::6] for start in range(5))), strict=True))


def read_tree(talk: Conversation) -> dict[str, Entry]:
    """What `print_found` prints: by path, and each folder before what it holds."""
    entries, words = read_facts(talk), talk.words()
    for path, target in zip(words[::2], words[1::2], strict=False):
        if link := entries.get(path.removeprefix(BELOW)):
            link.target = target.removesuffix("\n")
    return {
        checked(path): entry
        for path, entry in sorted(entries.items())
        if not is_ours(path) and (entry.kind is Kind.LINK) == bool(entry.target)
    }


def checked(path: str) -> str:
    if _OUTSIDE.search(path):
        raise TransferError(f"The VM listed {path!r}, which lies outside the folder, so it was refused.")
    return path


def _entry(path: str, facts: str, letters: str, size: str, time: str, fraction: str | None) -> Entry:
    modified = _seconds(time) + float(fraction or 0)
    return Entry(path, *_kind_and_mode(letters), int(size), modified, "", hash(facts.replace(" ", "")))


@lru_cache(256)
def _kind_and_mode(letters: str) -> tuple[Kind, int]:
    """Setuid, setgid and sticky bits are left behind."""
    mode = sum(0o400 >> place for place, letter in enumerate(letters[1:]) if letter not in "-ST")
    return _KINDS.get(letters[0], Kind.OTHER), mode


@lru_cache(256)
def _seconds(time: str) -> float:
    try:
        return datetime.fromisoformat(f"{time}Z").timestamp() if " " in time else int(time)
    except ValueError:
        raise TransferError(UNREADABLE) from None
