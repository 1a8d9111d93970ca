"""The names of backups, and which of them to remove. No I/O, so it serves both machines."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

MOST_OF_A_FOLDER, MOST_IN_ALL = 10, 100
MOST_KILOBYTES = 1_000_000

_NAME = re.compile(r"\d{8}-\d{6}-\d{6}-(?P<folder>[0-9a-f]{6})-(?P<size>\d{1,16})kB")


def new_name(folder: str, size: int) -> str:
    """It has the time, and what the bounds need: which folder it is of, and its size."""
    which = hashlib.sha256(ascii(folder).encode()).hexdigest()[:6]
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{which}-{-(-size // 1000)}kB"


def outdated(new: str, names: Iterable[str]) -> list[str]:
    """The newest are kept, and the new one whatever its size."""
    counts, size, found = Counter[str](), 0, []
    for parts in filter(None, map(_NAME.fullmatch, [new, *sorted(set(names) - {new}, reverse=True)])):
        has_room = counts[parts["folder"]] < MOST_OF_A_FOLDER and counts.total() < MOST_IN_ALL
        if parts[0] == new or (has_room and size + int(parts["size"]) <= MOST_KILOBYTES):
            counts[parts["folder"]] += 1
            size += int(parts["size"])
        else:
            found.append(parts[0])
    return found
