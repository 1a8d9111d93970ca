"""What a tree holds, on either machine."""

import os
import re
import time
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from agentcore_kernel.base.events import Notice

# Beyond this, lists alone would fill the memory.
MOST_ENTRIES = 500_000
_NAMED = 5
# bash/listing.bash has the same names.
_OURS = re.compile(r"\.agentcore_kernel|\.agentcore-[0-9a-f]{12}[-.].*")
# Windows and macOS take all of these for .git.
_GIT = re.compile(r"(?i)(\.git|git~1)[. ]*(:.*)?")
_UNSEEN = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])

SPECIAL = "Skipped, since they are not files, folders or links"


class Kind(StrEnum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    OTHER = auto()


@dataclass(slots=True)
class Entry:
    """`path` leads from the tree's root, for which it is empty. `mode` has only the nine permissions."""

    path: str
    kind: Kind
    mode: int = 0o777
    size: int = 0
    modified: float = 0
    # A link's, even if the other fields are of what it leads to.
    target: str = ""
    # Any write changes it.
    stamp: int = 0

    @property
    def parent(self) -> str:
        return parent_of(self.path)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def may_be_half_written(self) -> bool:
        """A writer empties a file and then fills whole pages, and may pause at any of those sizes."""
        return self.size % 4096 == 0 and abs(time.time() - self.modified) < 1


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> list[str]:
    """Without the root."""
    return [path[:end] for end, letter in enumerate(path) if letter == "/"]


def with_folders(paths: Iterable[str]) -> set[str]:
    """They, and the folders above them but for the root."""
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = parent_of(path)
    return found


def below(folder: str, path: str) -> str:
    """Either may be empty."""
    return f"{folder.removesuffix('/')}/{path}" if folder and path else folder or path


def is_ours(path: str) -> bool:
    """Whether it ends in a transfer's drafts, or in our own folder on the VM. No list has those."""
    return ".agentcore" in path and bool(_OURS.fullmatch(path.rpartition("/")[2]))


def is_git(name: str) -> bool:
    return bool(_GIT.fullmatch(name if name.isascii() else name.translate(_UNSEEN)))


def leaves_tree(path: str, target: str, folders: Container[str]) -> bool:
    """Of a link. It may also be true of one that climbs out of another link, and so could lead anywhere."""
    here = parent_of(path)
    for step in target.split("/"):
        if step == "..":
            if not here or here not in folders:
                return True
            here = parent_of(here)
        elif step not in ("", "."):
            here = below(here, step)
    return target.startswith("/")


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def some_of(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(map(repr, paths[:_NAMED])) + more


def notices(remarks: dict[str, list[str]]) -> list[Notice]:
    """One for each remark that has paths."""
    return [Notice(f"{remark}: {some_of(paths)}.") for remark, paths in remarks.items() if paths]
