"""What a kernel is connected to, kept under its id for its restart and for the server."""

import hashlib
import json
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from agentcore_kernel.account.sessions import KEEP_SECONDS
from agentcore_kernel.base.private_files import state_folder, state_path, write_private
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.vm.destination import is_called

VERSION = 2


@dataclass(frozen=True)
class KernelRecord:
    flags: dict[str, Any]
    # Shells that would leak if the kernel were killed.
    held_shells: list[str] = field(default_factory=list)
    # If the kernel started its VM: the start time in sessions.json, which tells it from a later one.
    own_vm_started: float | None = None
    # While it has no session: the flags that lead to its next, so that a terminal can go there first.
    next_flags: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SavedChoice:
    """What a notebook's metadata names. Anyone may have written it, so it only ever holds cells back."""

    target: str
    profile: str | None

    def fits(self, settings: Settings) -> bool:
        theirs = settings.target or ""
        is_same = is_called(theirs, self.target) or is_called(self.target, theirs)
        return bool(theirs) and is_same and self.profile in (None, settings.profile)


class KernelRecordFile:
    """A kernel's own record."""

    def __init__(self, kernel: Any) -> None:
        self.id = _tidy(Path(kernel.parent.connection_file).stem.removeprefix("kernel-"))
        # Connection files' names get reused, so a restart is known by its key as well.
        self._key_digest = hashlib.sha256(kernel.session.key).hexdigest()[:16]
        self.name = f"kernel {self._key_digest}"
        self._saved: KernelRecord | None = None

    def load(self) -> KernelRecord | None:
        return load(self.id, self._key_digest)

    def save(self, record: KernelRecord) -> None:
        if record == self._saved:
            return
        self._saved = record
        with suppress(OSError):
            folder = state_folder("kernels")
            stored = {"version": VERSION, "key_digest": self._key_digest} | asdict(record)
            write_private(_path(self.id), json.dumps(stored))
            for path in folder.iterdir():
                if time.time() - path.stat().st_mtime > KEEP_SECONDS:
                    path.unlink()


def load(kernel_id: str, key_digest: str | None = None) -> KernelRecord | None:
    with suppress(OSError, ValueError):
        stored = json.loads(_path(kernel_id).read_bytes())
        match stored:
            case {"key_digest": digest} if key_digest not in (None, digest):
                return None
            case {"version": 1, "flags": dict(flags), "held_shell": str() | None as shell}:
                return KernelRecord(flags, [shell] if shell else [])
            case {
                "version": 2,
                "flags": dict(flags),
                "held_shells": list(shells),
                "own_vm_started": float() | None as started,
            }:
                return KernelRecord(flags, shells, started, stored.get("next_flags") or {})
    return None


def saved_choice(kernel_id: str) -> SavedChoice | None:
    """JupyterLab's plugin has it noted for a kernel that has yet to connect."""
    with suppress(OSError, ValueError, TypeError):
        return SavedChoice(**json.loads(_path(kernel_id, "saved").read_bytes()))
    return None


def note_saved_choice(kernel_id: str, choice: SavedChoice) -> None:
    state_folder("kernels")
    write_private(_path(kernel_id, "saved"), json.dumps(asdict(choice)))


def forget_saved_choice(kernel_id: str) -> None:
    with suppress(OSError):
        _path(kernel_id, "saved").unlink()


def _tidy(kernel_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]", "_", kernel_id)


def _path(kernel_id: str, extension: str = "json") -> Path:
    return state_path("kernels", f"{_tidy(kernel_id)}.{extension}")
