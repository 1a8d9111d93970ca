"""Keeping each pair of folders' base in the data folder, and taking turns at a folder. It may block."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from agentcore_kernel.account.sessions import KEEP_SECONDS
from agentcore_kernel.files.entries import Kind
from agentcore_kernel.files.sync.plan import Version
from agentcore_kernel.private_files import state_folder, state_path, write_private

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


class Bases:
    """Those of one local folder in one session. Each is named by its VM, and its folder there."""

    def __init__(self, local: Path, session_id: str) -> None:
        self._prefix = _name_for(str(local), session_id)
        self._read: dict[tuple[Path, int, int], StoredBase | None] = {}

    def latest(self) -> StoredBase | None:
        """A guess, for while the VM has yet to say which is meant."""
        with suppress(OSError, ValueError):
            return self._load(max(state_path("bases").glob(f"{self._prefix}-*.json"), key=os.path.getmtime))
        return None

    def load(self, vm: str, remote: str) -> StoredBase | None:
        """One that can't be read counts as none."""
        with suppress(OSError):
            return self._load(self._path(vm, remote))
        return None

    def save(self, vm: str, remote: str, base: StoredBase) -> None:
        """Raises OSError."""
        if not (path := self._path(vm, remote)).exists():
            _remove_unused(state_folder("bases"))
        paths = {name: (*ours, theirs.mode) for name, (ours, theirs) in base.paths.items()}
        stored = {"version": VERSION, "saved": base.saved, "folders": base.folders, "paths": paths}
        write_private(path, json.dumps(stored, separators=(",", ":"), check_circular=False))

    def _path(self, vm: str, remote: str) -> Path:
        return state_path("bases", f"{self._prefix}-{_name_for(vm, remote)}.json")

    def _load(self, path: Path) -> StoredBase | None:
        facts = path.stat()
        if (key := (path, facts.st_ino, facts.st_mtime_ns)) not in self._read:
            self._read[key] = parse(path.read_bytes())
        return self._read[key]


def parse(text: bytes) -> StoredBase | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if (stored := json.loads(text))["version"] == VERSION:
            paths = {
                path: (
                    ours := Version(_KINDS[kind], content, mode),
                    ours if mode == other else ours._replace(mode=other),
                )
                for path, (kind, content, mode, other) in stored["paths"].items()
            }
            return StoredBase(paths, list(map(str, stored["folders"])), float(stored["saved"]))
    return None


@asynccontextmanager
async def turn_at(*folder: str) -> AsyncIterator[bool]:
    """Yields whether it had to wait. With no data folder there is no lock, but no base either."""
    lock, has_waited = None, False
    with suppress(OSError):
        if not (path := state_path("turns", _name_for(*folder))).exists():
            _remove_unused(state_folder("turns"))
        lock = FileLock(path, thread_local=False)
        while not _take(lock):
            has_waited = True
            await asyncio.sleep(0.02)
    try:
        yield has_waited
    finally:
        if lock:
            lock.release()


def _take(lock: FileLock) -> bool:
    try:
        return bool(lock.acquire(blocking=False))
    except Timeout:
        return False


def _name_for(*words: str) -> str:
    return hashlib.sha256(ascii(words).encode()).hexdigest()[:20]


def _remove_unused(folder: Path) -> None:
    """No VM lives longer."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > KEEP_SECONDS:
                path.unlink()
