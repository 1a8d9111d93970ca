"""Sources that may be patterns, as in bash. A name that exists wins over a pattern."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import DAMAGED, Conversation
from agentcore_kernel.files.entries import is_ours, some_of
from agentcore_kernel.helper.command import absolute_word


def as_pattern(
    path: str, exists: Callable[[str], bool], is_magic: Callable[[str], bool] = glob.has_magic
) -> str | None:
    """If it is one, with its folders that exist escaped."""
    steps, found, is_pattern = path.split("/"), [], False
    for count, step in enumerate(steps, 1):
        is_wild = is_magic(step) and (is_pattern or not exists("/".join(steps[:count])))
        found.append(step if is_wild else glob.escape(step))
        is_pattern |= is_wild
    return "/".join(found) if is_pattern else None


def expand_here(words: Sequence[str]) -> list[str]:
    """It may block."""
    found = []
    for word in words:
        if not (pattern := as_pattern(os.path.expanduser(word), os.path.lexists)):
            found.append(word)
        elif matches := sorted(each for each in glob.glob(pattern) if not is_ours(each)):
            found += matches
        else:
            raise TransferError(f"This machine has no file or folder that matches {word}.")
    return list(dict.fromkeys(found))


async def expand_on_vm(chores: Chores, words: Sequence[str]) -> list[str]:
    """Unless it is one plain name, the paths are absolute, and those of folders end in a slash."""
    if len(words) == 1 and not glob.has_magic(words[0]):
        return list(words)

    def take(talk: Conversation) -> list[str]:
        found = []
        for word, (_, pattern) in zip(words, splits, strict=True):
            folder, *paths = talk.words() or [""]
            if not (paths := [path for path in paths if not is_ours(path.rstrip("/"))]):
                raise TransferError(f"The VM has no file or folder {word}.")
            # The VM may not choose other names than were asked for.
            if not all(path.startswith(folder) and _matches(path[len(folder) :], pattern) for path in paths):
                raise TransferError(DAMAGED)
            found += paths
        return list(dict.fromkeys(found))

    splits = [split_at_anchor(word) for word in words]
    calls = (f"expand {absolute_word(anchor)} {quote(pattern)}" for anchor, pattern in splits)
    return await chores.read(f"eval {quote('; '.join(calls))}", take)


def split_at_anchor(path: str) -> tuple[str, str]:
    """The folder from which a path on the VM starts, with a slash, and the rest."""
    absolute_word(path)
    if path == "~" or path.startswith("~/"):
        return "~/", path[2:] or "."
    return ("/", path.lstrip("/") or ".") if path.startswith("/") else ("./", path)


def check_distinct(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise TransferError(f"Several sources have {some_of(twice)}, and one would replace the other.")


def _matches(path: str, pattern: str) -> bool:
    names, steps = ([each for each in text.split("/") if each] for text in (path, pattern))
    return len(names) == len(steps) and all(
        name == step
        or (
            name not in (".", "..")
            and (step[0] == "." or name[0] != ".")
            and fnmatch.fnmatchcase(name, _loosened(step))
        )
        for name, step in zip(names, steps, strict=True)
    )


def _loosened(step: str) -> str:
    """It matches all that the step does in bash, whatever the VM takes for one character."""
    return re.sub(r"\\(.)|\[.+\]|\?", lambda found: glob.escape(found[1]) if found[1] else "*", step)
