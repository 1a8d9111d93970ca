"""`get`: a tree from the VM. Its names, sizes and links are not trusted."""

import errno
import os
import posixpath
import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from agentcore_kernel.errors import TransferError
from agentcore_kernel.files import listing
from agentcore_kernel.files.chores import Chores, explaining
from agentcore_kernel.files.conversation import MEGABYTE, TOO_MUCH, Conversation, VmFileError
from agentcore_kernel.files.entries import Entry, Kind, leaves_tree
from agentcore_kernel.files.local_tree import SPECIAL, local_path, notices
from agentcore_kernel.helper.command import absolute_word
from agentcore_kernel.sequences import plain
from agentcore_kernel.shell.events import Progress

# How much more than was listed may come in all: logs grow, and files in /proc claim to be empty.
UNLISTED_BYTES = 16 * MEGABYTE
PROGRESS_EVERY = 256 * 1024


async def get(chores: Chores, remote: str, local: str) -> Path:
    """Returns where it went."""
    destination, name = local_path(local), posixpath.basename(remote.rstrip("/"))
    name = "" if name in (".", "..") or remote.rstrip("/") == "~" else name

    def receive(talk: Conversation) -> Path:
        root = _read_source(talk, remote)
        is_inside = name and (
            destination.is_dir() or (root.kind is Kind.FILE and local.endswith(("/", os.sep)))
        )
        _Receiver(talk, _child(destination, name) if is_inside else destination).run(root)
        return Path(os.path.expanduser(local), name if is_inside else "")

    with explaining(f"{remote} can't be read", "can't be written"):
        return await chores.read(f"send_tree {absolute_word(remote)}", receive)


def report(remote: str, where: Path) -> str:
    return plain(f"Copied {remote} from the VM to {where}.")


def _read_source(talk: Conversation, remote: str) -> Entry:
    try:
        if (root := listing.read_root(talk)).kind in (Kind.FILE, Kind.FOLDER):
            return root
    except VmFileError as error:
        if error.errno != errno.ENOENT:
            raise
    raise TransferError(f"The VM has no file or folder {remote}.")


class _Receiver:
    """Files are drafts beside their places until all have come whole. Links are made last."""

    def __init__(self, talk: Conversation, root: Path) -> None:
        # The user named the root, so a link there is followed.
        self._talk, self._root = talk, Path(os.path.realpath(root)) if root.exists() else root
        self._undo = ExitStack()
        self._folders: dict[str, Path] = {}
        self._moves: list[tuple[str, Path]] = []
        # Folders that we made, with the modes that they get at the end.
        self._made: list[tuple[Path, int]] = []
        self._grown: list[str] = []
        self._done = self._told = self._total = self._unlisted = 0

    def run(self, root: Entry) -> None:
        tree, order = {"": root}, [""]
        if root.kind is Kind.FOLDER:
            tree |= listing.read_tree(self._talk)
            order = listing.read_paths(self._talk)
        by_kind = {kind: [entry for entry in tree.values() if entry.kind is kind] for kind in Kind}
        if sorted(order) != [entry.path for entry in by_kind[Kind.FILE]]:
            raise TransferError("The folder changed while it was listed. Try again.")
        self._total = sum(entry.size for entry in by_kind[Kind.FILE])
        self._root.parent.mkdir(parents=True, exist_ok=True)
        with self._undo:
            for folder in by_kind[Kind.FOLDER]:
                self._make_folder(folder)
            for path in order:
                self._draft_file(tree[path])
            self._talk.finish()
            leaving = [link.path for link in by_kind[Kind.LINK] if not self._draft_link(link)]
            self._commit()
        self._talk.tell(Progress(self._done, self._done))
        remarks = {
            "Skipped, since they are links that lead out of the folder": leaving,
            SPECIAL: [each.path for each in by_kind[Kind.OTHER]],
            "These grew on the way, and were cut to the size that was listed": self._grown,
        }
        for notice in notices(remarks):
            self._talk.tell(notice)

    def _place_of(self, entry: Entry) -> Path:
        if not entry.path:
            return self._root
        if entry.parent not in self._folders:
            raise TransferError(f"{entry.path!r} would be written outside {self._root}, so it was refused.")
        return _child(self._folders[entry.parent], entry.name)

    def _place_for_writing(self, entry: Entry) -> Path:
        if (place := self._place_of(entry)).is_symlink():
            raise TransferError(
                f"{place} is a link, and nothing from the VM is written through one, since it could land "
                "outside the folder. Remove the link, or get into another folder."
            )
        return place

    def _make_folder(self, entry: Entry) -> None:
        place = self._folders[entry.path] = self._place_for_writing(entry)
        if not place.is_dir():
            place.mkdir(entry.mode | 0o700)
            self._undo.callback(_remove, os.rmdir, place)
            self._made.append((place, place.stat().st_mode & ~(0o700 & ~entry.mode)))

    def _draft_file(self, entry: Entry) -> None:
        place = self._place_for_writing(entry)
        if is_taken := place.exists():
            _check_replaceable(place)
        draft, mode = self._draft_for(place), 0o600 if is_taken else entry.mode
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            self._copy(entry, file)
        if is_taken:
            os.chmod(draft, place.stat().st_mode & 0o777)

    def _copy(self, entry: Entry, file: IO[bytes]) -> None:
        left = entry.size
        for data in self._talk.part():
            self._unlisted += max(len(data) - max(left, 0), 0)
            if self._unlisted > UNLISTED_BYTES:
                raise TransferError(TOO_MUCH)
            self._done += file.write(data[: max(left, 0)] if entry.size else data)
            left -= len(data)
            if self._done > self._told + PROGRESS_EVERY:
                self._told = self._done
                self._talk.tell(Progress(self._done, self._total))
        if left < 0 < entry.size:
            self._grown.append(entry.path or self._root.name)

    def _draft_link(self, link: Entry) -> bool:
        """Returns False for one that is not safe to make."""
        place = self._place_of(link)
        if leaves_tree(link, self._folders) or (os.sep != "/" and {os.sep, ":"} & set(link.target)):
            return False
        if place.is_dir() and not place.is_symlink():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), place)
        os.symlink(link.target, self._draft_for(place))
        return True

    def _draft_for(self, place: Path) -> str:
        draft = os.path.join(place.parent, f".agentcore-{secrets.token_hex(6)}.part")
        self._undo.callback(_remove, os.unlink, draft)
        self._moves.append((draft, place))
        return draft

    def _commit(self) -> None:
        for draft, place in self._moves:
            os.replace(draft, place)
        self._undo.pop_all()
        for folder, mode in reversed(self._made):
            folder.chmod(mode)


def _child(folder: Path, name: str) -> Path:
    # On Windows, a name can hold a separator or a drive.
    if (child := folder / name).name != name:
        raise TransferError(f"{name!r} would be written outside {folder}, so it was refused.")
    return child


def _check_replaceable(place: Path) -> None:
    if not place.is_file():
        raise TransferError(f"{place} is there already, and is not a file.")
    if not os.access(place, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), place)


def _remove(remove: Callable[[str | Path], None], path: str | Path) -> None:
    with suppress(OSError):
        remove(path)
