"""What a tree holds, on either machine."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import Enum, auto

# Beyond this, lists alone would fill the memory.
MOST_ENTRIES = 500_000
_NAMED = 5


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Entry:
    """`path` leads from the tree's root, for which it is empty. `mode` has only the nine permissions."""

    path: str
    kind: Kind
    mode: int = 0o777
    size: int = 0
    modified: float = 0
    # A link's. Where links are followed, it is only not empty.
    target: str = ""

    @property
    def parent(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def leaves_tree(link: Entry, folders: Container[str]) -> bool:
    """It may also be true of one that climbs out of another link, and so could lead anywhere."""
    here = link.parent
    for step in link.target.split("/"):
        if step == "..":
            if not here or here not in folders:
                return True
            here = here.rpartition("/")[0]
        elif step not in ("", "."):
            here = f"{here}/{step}".lstrip("/")
    return link.target.startswith("/")


def some_of(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(map(repr, paths[:_NAMED])) + more
