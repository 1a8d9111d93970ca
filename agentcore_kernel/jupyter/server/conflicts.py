"""What the editor is told when a file is no longer as it opened it."""

from dataclasses import dataclass

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.files.sync.patch import spell_difference

MOST_CHARACTERS = 200_000


@dataclass(eq=False)
class ConflictError(UsageError):
    # Of the file that is there now, and empty if there is none. A save that gives it replaces just that.
    hash: str
    difference: str = ""

    def __str__(self) -> str:
        return "It has changed on the VM." if self.hash else "It was moved or deleted on the VM."


def difference(theirs: bytes | None, ours: bytes) -> str:
    """What a save would do to the VM's file. None stands for one that is too large to read."""
    if theirs is None:
        return "The VM's file is now too large to compare."
    text = spell_difference(theirs, ours)
    if text is None:
        return "The VM's file is not text."
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}\n[The rest is not shown.]"
