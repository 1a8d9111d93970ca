"""Git's rules for ignoring, for paths about which git can't be asked.

pathspec only matches single names here. Given a path, it also matches all that lies in a folder that
matches, and so differs from git where `!` rules take something back.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from agentcore_kernel.files.entries import Kind

Folder = tuple[str, ...]
# What stands between two slashes of a rule. None is **, which stands for any number of folders.
Step = re.Pattern[str] | None

_LINE = re.compile(r"(?!#)(?P<negation>!?)(?P<pattern>(?:\\.|[^\\])+?)(?P<slash>/?) *")


@dataclass(frozen=True)
class _Rule:
    # The steps lead from the top of the file system.
    folders: Sequence[Step]
    name: re.Pattern[str]
    ignores: bool
    is_for_folders: bool


class IgnoreRules:
    """Folders are absolute, as tuples of names. Paths start from the root."""

    def __init__(
        self, root: Folder, shared: Callable[[Folder], str], private: Callable[[Folder], str | None]
    ) -> None:
        """`shared` gives a folder's .gitignore. `private` gives a repository's other rules at its top."""
        self._root, self._shared, self._private = root, shared, cache(private)
        above = (root[:depth] for depth in range(len(root), -1, -1))
        self.top = next((each for each in above if self._private(each) is not None), root)
        self._rules_in = cache(self._gather)
        self._rules_reaching = cache(
            lambda folder: [rule for rule in self._rules_in(folder) if _leads_to(rule.folders, folder)]
        )
        self._is_buried = cache(self._lies_in_ignored_folder)

    def ignores(self, path: str, kind: Kind) -> bool:
        *folder, name = *self._root, *path.split("/")
        return self._is_buried(tuple(folder)) or self._matches(tuple(folder), name, kind)

    def _lies_in_ignored_folder(self, folder: Folder) -> bool:
        """Nothing there can be taken back. The root counts, since the user has named it."""
        if folder == self._root or self._private(folder) is not None:
            return False
        return self._is_buried(folder[:-1]) or self._matches(folder[:-1], folder[-1], Kind.FOLDER)

    def _matches(self, folder: Folder, name: str, kind: Kind) -> bool:
        text = f"{name}/"
        for rule in self._rules_reaching(folder):
            if rule.name.match(text) and (kind is Kind.FOLDER or not rule.is_for_folders):
                return rule.ignores
        return False

    def _gather(self, folder: Folder) -> list[_Rule]:
        """The strongest is first. No rule reaches into another repository."""
        private = self._private(folder)
        inherited = self._rules_in(folder[:-1]) if private is None and folder != self.top else []
        lines = re.split(r"\r?\n\ufeff?", f"\n{private or ''}\n{self._shared(folder)}")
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
    except (ValueError, re.error):
        return None


def _compile(step: str) -> re.Pattern[str]:
    """It matches a name with a slash after it."""
    from pathspec import GitIgnoreSpec, RegexPattern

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
