"""The files of a local folder that count, and their versions. It may block."""

import codecs
import os
import subprocess
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agentcore_kernel.base.private_files import state_path
from agentcore_kernel.base.waiting import ignore
from agentcore_kernel.files.entries import Entry, Kind, below, is_git, parent_of, with_folders
from agentcore_kernel.files.local_tree import entry_at, read_blocks, walk
from agentcore_kernel.files.sync.ignoring import Folder, IgnoreRules
from agentcore_kernel.files.sync.plan import Version, digest_of

# They would lead git to another repository than the one that we ask about.
_GIT_PLACES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}


class LocalSide:
    """Git decides which files count, where it can. Its rules decide for the rest."""

    def __init__(self, root: Path, ignore: bool) -> None:
        """`root` is a real path, and may be missing."""
        self.root, self._start, self._ignore = root, os.path.join(root, ""), ignore
        self.entries: dict[str, Entry] = {}
        self.left_out: dict[str, Entry] = {}
        self.versions: dict[str, Version] = {}
        # What git counts, whether it is here or not, with the folders above. And where git was asked.
        self._counted: set[str] = set()
        self._answered: set[str] = set()
        # Folders that count only for the VM's sake, and those whose .gitignore the VM has changed.
        self._admitted: set[str] = set()
        self._outdated: set[Path] = set()
        self._data_folder = os.path.relpath(os.path.realpath(state_path()), root).replace(os.sep, "/")

    @cached_property
    def top(self) -> Path | None:
        """Of the repository that holds the root."""
        return next(
            (each for each in (self.root, *self.root.parents) if os.path.lexists(each / ".git")), None
        )

    def list(self) -> None:
        if not self.root.exists():
            return
        if self._ignore and self.top:
            self._ask_git(self.top, "")
        self.entries = {entry.path: entry for entry in walk(self.root, self._is_left_out)[1:]}

    def read(self, on_block: Callable[[], None]) -> None:
        for entry in self.entries.values():
            self._read(entry, on_block)

    def admit(self, path: str) -> bool:
        """The VM's side counts the path, so ours does too, if we have it. Returns whether it may."""
        if path == self._data_folder:
            return False
        if path in self.left_out or parent_of(path) in self._admitted:
            with suppress(FileNotFoundError, NotADirectoryError):
                if (entry := entry_at(self._start + path, path)).kind is Kind.OTHER:
                    return False
                self.entries[path] = entry
                self.left_out.pop(path, None)
                self._admitted.update([path] * (entry.kind is Kind.FOLDER))
                self._read(entry)
        return True

    def is_top(self, folder: str) -> bool:
        """Of a nested repository."""
        return f"{folder}/.git" in self.left_out

    def set_rules_aside(self, folders: Collection[str]) -> None:
        """From now on, `would_ignore` goes without their .gitignore files."""
        if (outdated := {self.root / folder for folder in folders}) != self._outdated:
            self._outdated = outdated
            vars(self).pop("_rules", None)

    def would_ignore(self, path: str, kind: Kind) -> bool:
        if path in self.left_out and not self._outdated:
            return True
        return path not in self._counted and self._rules.ignores(path, kind)

    def _read(self, entry: Entry, on_block: Callable[[], None] = ignore) -> None:
        digest = ""
        with suppress(FileNotFoundError):
            if entry.kind is Kind.FILE:
                digest = digest_of(read_blocks(self._start + entry.path, on_block))
            self.versions[entry.path] = Version.of(entry, digest)

    @cached_property
    def _rules(self) -> IgnoreRules:
        def shared(folder: Folder) -> str:
            file = Path(self.root.anchor, *folder, ".gitignore")
            return "" if file.is_symlink() or file.parent in self._outdated else _text_of(file)

        return IgnoreRules(
            self.root.parts[1:], shared, lambda folder: _private_rules(Path(self.root.anchor, *folder))
        )

    def _is_left_out(self, entry: Entry) -> bool:
        path, kind = entry.path, entry.kind
        if kind is Kind.OTHER or is_git(entry.name) or path == self._data_folder:
            is_left_out = True
        elif not self._ignore or path in self._counted:
            is_left_out = False
        elif kind is not Kind.FOLDER and entry.parent in self._answered:
            is_left_out = True
        else:
            # Git lists no empty folder.
            is_left_out = self._rules.ignores(path, kind)
        if is_left_out:
            self.left_out[path] = entry
        elif kind is Kind.FOLDER and self._ignore:
            if os.path.lexists(os.path.join(self.root, path, ".git")):
                self._ask_git(self.root / path, path)
            elif entry.parent in self._answered:
                self._answered.add(path)
        return is_left_out

    def _ask_git(self, top: Path, folder: str) -> None:
        """It counts nothing in an ignored folder, but a user who names one wants its files."""
        if listed := _git(
            top, self.root / folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
        ):
            self._answered.add(folder)
            self._counted |= with_folders(
                below(folder, name.removesuffix("/")) for name in listed.split("\0")[:-1]
            )


def _private_rules(top: Path) -> str | None:
    """The user's global rules and then the repository's, if this is the top of one."""
    if not os.path.lexists(top / ".git"):
        return None
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "ignore")
    files = (
        _git(top, top, "config", "--path", "core.excludesFile").rstrip("\n") or usual,
        _git(top, top, "rev-parse", "--git-path", "info/exclude").rstrip("\n") or ".git/info/exclude",
    )
    return "\n".join(_text_of(top / file) for file in files)


def _git(top: Path, folder: Path, *words: str) -> str:
    """What it prints, or nothing if it fails or isn't installed."""
    places = (f"--git-dir={top / '.git'}", f"--work-tree={top}")
    settings = ("-c", "core.fsmonitor=", "-c", "core.precomposeUnicode=false")
    env = {name: value for name, value in os.environ.items() if name not in _GIT_PLACES}
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", *places, *settings, *words]
        ran = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return os.fsdecode(ran.stdout)
    return ""


def _text_of(file: Path) -> str:
    return os.fsdecode(file.read_bytes().removeprefix(codecs.BOM_UTF8)) if file.is_file() else ""
