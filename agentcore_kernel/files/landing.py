"""Changing files on this machine: all are drafts in hidden folders, until one last step. It may block."""

import errno
import filecmp
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files.chores import PartlyDoneError
from agentcore_kernel.files.entries import os_error
from agentcore_kernel.files.fetching import Keep


class Landing:
    """A *place* is the absolute path where something goes. Add each folder before what it holds."""

    def __init__(self) -> None:
        self._word = secrets.token_hex(6)
        # By the existing folder that each serves.
        self._hidden: dict[str, str] = {}
        # Drafts by their places. What lies in a new folder moves with that.
        self._new_folders: dict[str, str] = {}
        self._moves: dict[str, str] = {}
        self._written_over: dict[str, str] = {}
        self._links: list[tuple[str, str]] = []
        self._folder_modes: list[tuple[str, int]] = []
        self._unwanted: list[str] = []
        self.changed: list[str] = []

    def is_new(self, folder: str) -> bool:
        return folder in self._new_folders

    def need_folder(self, place: str) -> None:
        """With any that it needs. A link to a folder will do."""
        if not (place in self._new_folders or place in self._hidden or os.path.isdir(place)):
            if os.path.lexists(place):
                raise os_error(errno.ENOTDIR, place)
            self.need_folder(os.path.dirname(place))
            self.add_folder(place, 0o777)

    def add_folder(self, place: str, mode: int) -> None:
        draft = self._new_folders[place] = self._draft_for(place)
        os.mkdir(draft, mode | 0o700)
        if ~mode & 0o700:
            self._folder_modes.append((place, os.stat(draft).st_mode & ~(0o700 & ~mode)))

    def add_file(self, place: str, mode: int, *, is_exact: bool = False) -> Keep:
        """The umask applies to `mode`, unless it is exact."""
        old = None if self.is_new(os.path.dirname(place)) else _facts_of_file(place)
        draft = self._draft_for(place, is_replacing=bool(old))
        if old and os.access(place, os.W_OK) and (old.st_nlink > 1 or not self._may_rename_into(place, old)):
            self._written_over[place] = self._moves.pop(place)
        return partial(_keep_in, draft, mode, is_exact)

    def add_link(self, place: str, target: str) -> None:
        self._links.append((self._draft_for(place), target))

    def drop_file(self, place: str) -> None:
        draft = self._moves.pop(place, None) or self._written_over.pop(place, None) or self._draft_for(place)
        Path(draft).unlink(missing_ok=True)

    def remove(self, place: str) -> None:
        """Name what a folder holds before the folder, which stays if more has come into it."""
        if not os.access(os.path.dirname(place), os.W_OK):
            raise os_error(errno.EACCES, place)
        self._unwanted.append(place)

    def commit(self, confirm: Callable[[str], None] = lambda _: None) -> None:
        """`confirm` is called just before a place is changed, and may raise."""
        # Only now, so that no draft was written through one.
        for draft, target in self._links:
            os.symlink(target, draft)
        try:
            # All first, since two may be names of one file.
            for place in (confirmed := set(self._written_over)):
                confirm(place)
            self._part_hard_links()
            self._write_over(self._written_over)
            for place in self._unwanted:
                confirm(place)
                self._remove(place)
            confirmed.update(self.changed)
            for place, draft in self._moves.items():
                if place not in confirmed:
                    confirm(place)
                self._move(draft, place)
        except (OSError, TransferError) as error:
            if not self.changed:
                raise
            cause = (
                f"{place} can't be written: {error.strerror}" if isinstance(error, OSError) else str(error)
            )
            raise PartlyDoneError.of(cause, self.changed) from None
        for place, mode in reversed(self._folder_modes):
            os.chmod(place, mode)

    def clean_up(self) -> None:
        for folder in self._hidden.values():
            shutil.rmtree(folder, ignore_errors=True)

    def _draft_for(self, place: str, is_replacing: bool = False) -> str:
        folder, name = os.path.split(place)
        if new := self._new_folders.get(folder):
            return os.path.join(new, name)
        if not (is_open := os.access(folder, os.W_OK)) and not is_replacing:
            raise os_error(errno.EACCES, place)
        if folder not in self._hidden:
            home = folder if is_open else tempfile.gettempdir()
            hidden = os.path.join(home, f".agentcore-{self._word}-{len(self._hidden)}")
            os.mkdir(hidden, 0o700)
            self._hidden[folder] = hidden
        draft = self._moves[place] = os.path.join(self._hidden[folder], name)
        return draft

    def _may_rename_into(self, place: str, old: os.stat_result) -> bool:
        """Not if that would give the file another owner."""
        folder = os.path.dirname(place)
        hidden = self._hidden[folder]
        return os.path.dirname(hidden) == folder and os.stat(hidden).st_uid == old.st_uid

    def _part_hard_links(self) -> None:
        """Two names of one file can't get different bytes."""
        firsts: dict[tuple[int, int], str] = {}
        for place, draft in list(self._written_over.items()):
            first = firsts.setdefault(((facts := os.stat(place)).st_dev, facts.st_ino), draft)
            if first != draft and not filecmp.cmp(first, draft, shallow=False):
                self._moves[place] = self._written_over.pop(place)

    def _remove(self, place: str) -> None:
        try:
            (os.rmdir if stat.S_ISDIR(os.lstat(place).st_mode) else os.unlink)(place)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
        else:
            self.changed.append(place)

    def _move(self, draft: str, place: str) -> None:
        try:
            os.replace(draft, place)
        except OSError:
            # Another transfer has made the same folder, or the mount has no rename.
            if os.path.islink(draft) or os.path.islink(place):
                raise
            if not os.path.isdir(draft):
                return self._write_over({place: draft})
            os.makedirs(place, os.stat(draft).st_mode, exist_ok=True)
            for name in os.listdir(draft):
                self._move(os.path.join(draft, name), os.path.join(place, name))
        else:
            self.changed.append(place)

    def _write_over(self, drafts: dict[str, str]) -> None:
        """All of them, or else their old bytes are put back."""
        with ExitStack() as undoing:
            for place, draft in drafts.items():
                if os.path.exists(place):
                    handle, old = tempfile.mkstemp(dir=os.path.dirname(draft))
                    os.close(handle)
                    shutil.copyfile(place, old)
                    # A file that may not be written fails here, with nothing to undo.
                    open(place, "wb").close()
                    undoing.callback(shutil.copyfile, old, place)
                else:
                    undoing.callback(Path(place).unlink, missing_ok=True)
                undoing.callback(Path(draft).unlink, missing_ok=True)
                shutil.copyfile(draft, place)
                with suppress(OSError):
                    shutil.copymode(draft, place)
            undoing.pop_all()
        self.changed += drafts


def child(folder: str, name: str) -> str:
    # On Windows, a name can hold a separator or a drive.
    if os.path.basename(name) != name or name in ("", ".", ".."):
        raise TransferError(f"{name!r} would be written outside {folder}, so it was refused.")
    return os.path.join(folder, name)


def _keep_in(draft: str, mode: int, is_exact: bool, pieces: Iterable[bytes], is_start: bool) -> None:
    # A draft that is read-only can't be opened again as it is.
    if os.path.exists(draft):
        mode, is_exact = stat.S_IMODE(os.stat(draft).st_mode), True
        os.chmod(draft, 0o600)
    first_mode = 0o600 if is_exact else mode
    with open(draft, "wb" if is_start else "ab", opener=partial(os.open, mode=first_mode)) as file:
        file.writelines(pieces)
    if is_exact:
        with suppress(PermissionError):
            os.chmod(draft, mode)


def _facts_of_file(place: str) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if stat.S_ISREG((facts := os.lstat(place)).st_mode):
            return facts
    return None
