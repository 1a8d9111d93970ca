"""Keeping each pair of folders' base in the data folder, and taking turns at a folder. It may block."""

import asyncio
import hashlib
import json
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeVar

from filelock import FileLock, Timeout

from agentcore_kernel.account.sessions import KEEP_SECONDS
from agentcore_kernel.base.private_files import state_folder, state_path, write_private
from agentcore_kernel.files.entries import Kind, below
from agentcore_kernel.files.sync.plan import FOLDER, Version

T = TypeVar("T")

VERSION = 1
# In place of a mode that the VM may not have kept. The next look at it fills it in.
UNKNOWN_MODE = -1
_KINDS = {kind.value: kind for kind in Kind}


@dataclass(frozen=True)
class StoredBase:
    # Each path's version here, and on the VM.
    paths: dict[str, tuple[Version, Version]]
    # The VM's folders that count, so that one chore can list them all the next time.
    folders: list[str]
    saved: float
    # The VM's files as the last diff had them. One that we have since come to hold too is agreed on.
    shown: dict[str, Version]


class Bases:
    """Those of one local folder in one session. Each is named by its VM, and its folder there.

    Folders that lie at the same place in a pair with a base use their part of that.
    """

    def __init__(self, local: Path, session_id: str) -> None:
        self._local, self._session_id = local, session_id
        self._read: dict[tuple[Path, int, int], StoredBase | None] = {}
        # What `load` has chosen: the file, its folder on the VM, and the path from there to ours.
        self._path, self.remote, self._inside = Path(), "", ""

    def latest(self) -> StoredBase | None:
        """A guess, for while the VM has yet to say which is meant."""
        with suppress(OSError, ValueError):
            pattern = f"{_name_for(str(self._local), self._session_id)}-*.json"
            return self._load(max(state_path("bases").glob(pattern), key=os.path.getmtime))
        return None

    def load(self, vm: str, remote: str) -> StoredBase | None:
        """One that can't be read counts as none."""
        self._path, self.remote, self._inside = self._path_for(self._local, vm, remote), remote, ""
        here, there, inside = self._local, PurePosixPath(remote), ""
        while here.name and here.name == there.name:
            here, there, inside = here.parent, there.parent, below(here.name, inside)
            outer = self._load(path := self._path_for(here, vm, str(there)))
            if outer and outer.paths.get(inside) == (FOLDER, FOLDER):
                self._path, self.remote, self._inside = path, str(there), f"{inside}/"
        if not (base := self._load(self._path)) or not (start := self._inside):
            return base
        return StoredBase(_part_of(base.paths, start), [], base.saved, _part_of(base.shown, start))

    def was_saved_since(self, moment: float) -> bool:
        return bool((base := self._load(self._path)) and base.saved >= moment)

    def save(self, base: StoredBase) -> None:
        """Raises OSError."""
        if not (outer := self._load(self._path)):
            _remove_unused(state_folder("bases"))
        if start := self._inside:
            outer = outer or StoredBase({}, [], 0, {})
            whole = _with_part(outer.paths, start, base.paths)
            base = StoredBase(whole, outer.folders, base.saved, _with_part(outer.shown, start, base.shown))
        paths = {name: (*ours, theirs.mode) for name, (ours, theirs) in base.paths.items()}
        stored = {
            "version": VERSION,
            "saved": base.saved,
            "folders": base.folders,
            "paths": paths,
            "shown": base.shown,
        }
        write_private(self._path, json.dumps(stored, separators=(",", ":"), check_circular=False))

    def _path_for(self, local: Path, vm: str, remote: str) -> Path:
        return state_path("bases", f"{_name_for(str(local), self._session_id)}-{_name_for(vm, remote)}.json")

    def _load(self, path: Path) -> StoredBase | None:
        with suppress(OSError):
            facts = path.stat()
            if (key := (path, facts.st_ino, facts.st_mtime_ns)) not in self._read:
                self._read[key] = parse(path.read_bytes())
            return self._read[key]
        return None


def parse(text: bytes) -> StoredBase | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if (stored := json.loads(text))["version"] == VERSION:
            paths = {}
            for path, (kind, content, mode, other) in stored["paths"].items():
                ours = Version(_KINDS[kind], content, mode)
                paths[path] = ours, ours if mode == other else ours._replace(mode=other)
            shown = {
                path: Version(_KINDS[kind], *rest) for path, (kind, *rest) in stored.get("shown", {}).items()
            }
            return StoredBase(paths, list(map(str, stored["folders"])), float(stored["saved"]), shown)
    return None


class Turn(ExitStack):
    """At some folders. Once it is taken, it lasts until the block ends."""

    is_taken = False

    async def take(self, *folder: str) -> bool:
        """Returns whether it had to wait. With no data folder there is no lock, but no base either."""
        self.is_taken, has_waited = True, False
        with suppress(OSError):
            if not (path := state_path("turns", _name_for(*folder))).exists():
                _remove_unused(state_folder("turns"))
            lock = FileLock(path, thread_local=False)
            while not lock.is_locked:
                try:
                    self.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    has_waited = True
                    await asyncio.sleep(0.02)
        return has_waited


def _part_of(whole: dict[str, T], start: str) -> dict[str, T]:
    return {path[len(start) :]: each for path, each in whole.items() if path.startswith(start)}


def _with_part(whole: dict[str, T], start: str, part: dict[str, T]) -> dict[str, T]:
    others = {path: each for path, each in whole.items() if not path.startswith(start)}
    return others | {start + path: each for path, each in part.items()}


def _name_for(*words: str) -> str:
    return hashlib.sha256(ascii(words).encode()).hexdigest()[:20]


def _remove_unused(folder: Path) -> None:
    """No VM lives longer."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > KEEP_SECONDS:
                path.unlink()
