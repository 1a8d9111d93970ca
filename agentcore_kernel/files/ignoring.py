"""Which paths of a local folder git would ignore. It may block.

pathspec only matches single names here. Given a path, it also matches all that lies in a folder that
matches, and so differs from git where `!` rules take something back.
"""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec, RegexPattern

from agentcore_kernel.files.entries import Entry, Kind

# What stands between two slashes of a rule. None is **, which stands for any number of folders.
Step = re.Pattern[str] | None

_LINE = re.compile(r"(?!#)(?P<negation>!?)(?P<pattern>(?:\\.|[^\\])+?)(?P<slash>/?) *")


@dataclass(frozen=True)
class _Rule:
    # The steps lead from the top folder.
    folders: Sequence[Step]
    name: re.Pattern[str]
    ignores: bool
    is_for_folders: bool


class IgnoreRules:
    """Ask about a folder before what it holds, since nothing in an ignored folder can be taken back."""

    def __init__(self, root: Path) -> None:
        root = root.resolve()
        # The rules of the repository around the folder count too.
        self._top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
        self._start = root.relative_to(self._top).parts
        self._rules_in = cache(self._gather)
        self._rules_reaching = cache(
            lambda folder: [rule for rule in self._rules_in(folder) if _leads_to(rule.folders, folder)]
        )

    def ignores(self, entry: Entry) -> bool:
        *folder, name = *self._start, *entry.path.split("/")
        text = f"{name}/"
        for rule in self._rules_reaching(tuple(folder)):
            if rule.name.match(text) and (entry.kind is Kind.FOLDER or not rule.is_for_folders):
                return rule.ignores or name == ".git"
        return name == ".git"

    def _gather(self, folder: tuple[str, ...]) -> list[_Rule]:
        """The strongest is first."""
        inherited = self._rules_in(folder[:-1]) if folder else []
        file = self._top.joinpath(*folder, ".gitignore")
        if not file.is_file() or file.is_symlink():
            return inherited
        lines = re.split(r"\r?\n", os.fsdecode(file.read_bytes().removeprefix(codecs.BOM_UTF8)))
        return [rule for line in reversed(lines) if (rule := _parse(line, len(folder)))] + inherited


def _parse(line: str, depth: int) -> _Rule | None:
    """Git passes over a line that makes no sense."""
    if not (parts := _LINE.fullmatch(line)):
        return None
    *folders, name = parts["pattern"].split("/")
    if not folders:
        folders = ["**"]
    elif not folders[0]:
        del folders[0]
    if name == "**":
        folders, name = [*folders, "**"], "*"
    try:
        steps = [None if step == "**" else _compile(step) for step in ["*"] * depth + folders]
        return _Rule(steps, _compile(name), not parts["negation"], bool(parts["slash"]))
    except ValueError:
        return None


def _compile(step: str) -> re.Pattern[str]:
    """It matches a name with a slash after it."""
    for pattern in GitIgnoreSpec.from_lines([f"/{step}/"] if step else []).patterns:
        if isinstance(pattern, RegexPattern) and pattern.regex:
            return pattern.regex
    raise ValueError(step)


def _leads_to(steps: Sequence[Step], folder: Sequence[str]) -> bool:
    depths = {0}
    for step in steps:
        if step:
            depths = {each + 1 for each in depths if each < len(folder) and step.match(f"{folder[each]}/")}
        elif depths:
            depths = set(range(min(depths), len(folder) + 1))
    return len(folder) in depths
