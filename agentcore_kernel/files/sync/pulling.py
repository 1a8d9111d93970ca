"""Carrying out a pull."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.private_files import state_folder
from agentcore_kernel.files.chores import Chores, PartlyDoneError
from agentcore_kernel.files.conversation import ChangedError
from agentcore_kernel.files.download import LEAVING, repository_notice
from agentcore_kernel.files.entries import SPECIAL, Entry, Kind, below, is_git, notices, some_of
from agentcore_kernel.files.fetching import Copy, Keep, Stage, fetch_many
from agentcore_kernel.files.landing import Landing, child
from agentcore_kernel.files.local_tree import entry_at, read_blocks
from agentcore_kernel.files.sync import backups
from agentcore_kernel.files.sync.change import Change
from agentcore_kernel.files.sync.plan import DIGITS, Version, digest_of


async def pull_change(chores: Chores, change: Change) -> None:
    if not change.order.dry_run:
        pull = _Pull(change)
        try:
            files = await chores.locally(pull.prepare)
            copies = await fetch_all(chores, change, files, pull.keep_for)
            await chores.locally(lambda: pull.commit(files, copies), changes_files=True)
        finally:
            await chores.locally(pull.landing.clean_up)
    left_out, root = change.seen.left_out.values(), change.seen.there.root
    repositories = [below(root, entry.path) for entry in left_out if is_git(entry.name)]
    chores.tell(remarks_on(change) + repository_notice(await chores.session_id(), repositories))


async def fetch_all(
    chores: Chores, change: Change, files: set[str], keep_for: Callable[[Entry], Keep]
) -> dict[str, Copy]:
    """A file that only the VM had, and that has gone meanwhile, is taken out of the plan."""
    found = await fetch_many(chores, change.seen.there.root, dict.fromkeys(sorted(files)), keep_for)
    copies = {path: copy for path, copy in found.items() if copy.stage is Stage.WHOLE}
    if gone := files - copies.keys():
        if known := sorted(gone & change.destination.keys()):
            raise ChangedError(f"{some_of(known)} was deleted on the VM meanwhile")
        change.plan.send = [path for path in change.plan.send if path not in gone]
    return copies


def version_of(copy: Copy) -> Version:
    return Version(Kind.FILE, copy.digest[-DIGITS:], copy.entry.mode)


def remarks_on(change: Change) -> list[Notice]:
    left_out, entries = [*change.skipped, *change.seen.left_out], change.seen.there.entries
    links = [path for path in change.skipped if entries[path].kind is Kind.LINK]
    return notices({LEAVING: links, SPECIAL: [path for path in left_out if entries[path].kind is Kind.OTHER]})


class _Pull:
    """It may block."""

    def __init__(self, change: Change) -> None:
        self._change, self._root, self.landing = change, str(change.seen.here.root), Landing()
        # The path of each place that is to change, and what that held when we last checked.
        self._paths: dict[str, str] = {}
        self._checked: dict[str, Entry | None] = {}
        self._aside = set(change.plan.set_aside)

    def prepare(self) -> set[str]:
        """Returns the files to fetch."""
        change, files = self._change, set()
        self.landing.need_folder(self._root)
        for path in reversed(change.plan.delete):
            self.landing.remove(self._place_of(path))
        for path in change.plan.send:
            place, new = self._place_of(path), change.source[path]
            if new.kind is Kind.FOLDER:
                self.landing.add_folder(place, change.seen.theirs[path].mode)
            elif new.kind is Kind.LINK:
                self.landing.add_link(place, new.content)
            else:
                files.add(path)
        return files

    def keep_for(self, entry: Entry) -> Keep:
        place, kept = self._place_of(entry.path), self._change.mode_for(entry.path)
        return self.landing.add_file(place, entry.mode if kept is None else kept, is_exact=kept is not None)

    def commit(self, wanted: set[str], copies: dict[str, Copy]) -> None:
        for path in wanted - copies.keys():
            self.landing.drop_file(place := self._place_of(path))
            del self._paths[place]
        for place, path in self._paths.items():
            self._checked[place] = self._check(place, path)
        self._make_backup()
        change = self._change
        try:
            self.landing.commit(self._confirm)
        except PartlyDoneError:
            if change.base is not None:
                changed = [self._paths.get(place, "") for place in self.landing.changed]
                self._finish(change.done_of(changed), copies)
            raise
        self._finish(set(change.plan.send), copies)

    def _finish(self, done: set[str], copies: dict[str, Copy]) -> None:
        change, sent, removed = self._change, {}, set(self.landing.changed)
        for path in done.intersection(change.plan.send):
            theirs = ours = change.source[path]
            if copy := copies.get(path):
                theirs = version_of(copy)
                ours = theirs._replace(mode=self._settle_in(path, theirs.mode))
            sent[path] = theirs, ours
        change.finish(sent, [path for path in change.plan.delete if self._place_of(path) in removed])

    def _place_of(self, path: str) -> str:
        place = self._root
        for step in path.split("/"):
            place = child(place, step)
        self._paths[place] = path
        return place

    def _check(self, place: str, path: str) -> Entry | None:
        """Raises unless it holds what the plan was made for."""
        old, folder = self._change.destination.get(path), os.path.dirname(place)
        if self.landing.is_new(folder):
            return None
        now = _entry_if_there(place)
        is_same = (now and now.kind) == (old and old.kind) and os.path.realpath(folder) == folder
        if is_same and now and old and path not in self._aside and now.kind is not Kind.FOLDER:
            is_same = old.content == (now.target or digest_of(read_blocks(place)))
        if not is_same:
            raise ChangedError(f"{place} changed meanwhile")
        return now

    def _confirm(self, place: str) -> None:
        if place not in self._checked:
            # The root is new, or a folder above it.
            if os.path.lexists(self._root):
                raise ChangedError(f"{self._root} was made meanwhile")
            return
        if _entry_if_there(place) != self._checked[place]:
            # Our own work on another of its hard links, or in a folder, changes the stamp too.
            self._check(place, path := self._paths[place])
            if path in self._aside and self._change.backup:
                self._copy_aside(path, Path(self._change.backup))

    def _copy_aside(self, path: str, backup: Path) -> None:
        (copy := backup / path).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(self._place_of(path), copy, follow_symlinks=False)

    def _make_backup(self) -> None:
        if not self._aside:
            return
        size = sum(self._change.seen.here.entries[path].size for path in self._aside)
        name, backup = backups.new_name(self._root, size), None
        try:
            backup = (folder := state_folder("backups")) / name
            for path in self._aside:
                self._copy_aside(path, backup)
        except OSError as error:
            if backup:
                shutil.rmtree(backup, ignore_errors=True)
            raise TransferError(
                f"What would be replaced can't be set aside in {error.filename2 or error.filename}: "
                f"{error.strerror}. So nothing was changed."
            ) from None
        self._change.backup = str(backup)
        for old in backups.outdated(name, os.listdir(folder)):
            shutil.rmtree(folder / old, ignore_errors=True)

    def _settle_in(self, path: str, mode: int) -> int:
        """Returns the mode that a file has got."""
        place = self._place_of(path)
        old, new = self._checked[place], _entry_if_there(place)
        # Caches such as Python's know a file by its size and its second.
        if old and new and old.size == new.size and 0 <= int(old.modified) - int(new.modified) < 60:
            with suppress(OSError):
                os.utime(place, (time.time(), int(old.modified) + 1))
        return new.mode if new else mode


def _entry_if_there(place: str) -> Entry | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return entry_at(place)
    return None
