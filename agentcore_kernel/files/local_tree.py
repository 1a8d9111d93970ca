"""Listing a tree on this machine. It may block."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from agentcore_kernel.errors import TransferError
from agentcore_kernel.files.entries import MOST_ENTRIES, Entry, Kind, leaves_tree, some_of
from agentcore_kernel.shell.events import Notice

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}

SPECIAL = "Skipped, since they are not files, folders or links"


def local_path(text: str) -> Path:
    if not text or "\0" in text:
        raise TransferError(f"{text!r} is not a path.")
    return Path(os.path.expanduser(text)).absolute()


def walk(root: Path, is_left_out: Callable[[Entry], bool] = lambda _: False) -> list[Entry]:
    """The root comes first, and each folder before what it holds. Only a link at the root is followed."""
    if not (root.is_file() or root.is_dir()):
        raise TransferError(f"This machine has no file or folder {root}.")
    entries = [_entry("", os.fspath(root), root.stat())]
    # It grows as we go.
    for folder in entries:
        if folder.kind is Kind.FOLDER:
            with os.scandir(root / folder.path) as children:
                for child in sorted(children, key=lambda child: child.name):
                    path = f"{folder.path}/{child.name}" if folder.path else child.name
                    if not is_left_out(entry := _entry(path, child.path, child.stat(follow_symlinks=False))):
                        entries.append(entry)
        if len(entries) > MOST_ENTRIES:
            raise TransferError(f"{root} has over {MOST_ENTRIES:,} files. Send a part, or pack it with tar.")
    return entries


def remarks_on(entries: list[Entry], folders: set[str]) -> list[Notice]:
    """What the user should know of entries that are sent. `folders` are all those of the tree."""
    special = [entry.path for entry in entries if entry.kind is Kind.OTHER]
    leaving = [entry.path for entry in entries if entry.kind is Kind.LINK and leaves_tree(entry, folders)]
    return notices({SPECIAL: special, "Copied as links, though they lead out of the folder": leaving})


def notices(remarks: dict[str, list[str]]) -> list[Notice]:
    """One for each remark that has paths."""
    return [Notice(f"{remark}: {some_of(paths)}.") for remark, paths in remarks.items() if paths]


def _entry(path: str, location: str, facts: os.stat_result) -> Entry:
    kind = _KINDS.get(stat.S_IFMT(facts.st_mode), Kind.OTHER)
    target = os.readlink(location) if kind is Kind.LINK else ""
    return Entry(path, kind, facts.st_mode & 0o777, facts.st_size, facts.st_mtime, target)
