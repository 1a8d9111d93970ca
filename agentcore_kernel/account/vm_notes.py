"""What the processes on this machine tell each other about a VM: its dials, stops, shells and users.

Each note is a file in the session's folder, and its name says all that a dial needs. So one
listing reads them, and an empty file will do on a full disk.
"""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from agentcore_kernel.account.sessions import KEEP_SECONDS, SessionRecord
from agentcore_kernel.base.private_files import state_folder, state_path, write_private

_DIALLING, _STOPPING, _STOPPED, _LEFTOVER = "dialling-", "stopping-", "stopped-", "leftover-"
_PLACE, _BOOKMARK, _CONVERSATION = "place-", "bookmark-", "conversation"
_USE, _SEEN = "use-", "seen"
# By this age a dial has reached the service, though it may wait much longer for its answer.
DIAL_ARRIVES_SECONDS = 2

# Stops under way, and those that could not be written. At least this process then knows of them.
_in_memory: set[Path] = set()


class Use(NamedTuple):
    """One active link of a client that is alive."""

    phase: str
    # When its user last asked for the shell, or had it.
    since: float
    pid: int
    user: str
    shell_id: str


class VmNotes:
    def __init__(self, target: str, session_id: str) -> None:
        self._folder = state_path("vms", f"{_digest(session_id)}-{_digest(target)}")

    @classmethod
    def of_name(cls, name: str) -> "VmNotes":
        """Only for its stop, after which the name must not pass for the start of another's id."""
        return cls("", f"name {name}")

    def stops(self) -> set[str]:
        """A name for each stop that was made."""
        return self._names(_STOPPED)

    def is_being_stopped(self) -> bool:
        return any(map(_is_alive, self._paths(_STOPPING)))

    @contextmanager
    def dialling(self) -> Iterator[None]:
        """Look for a stop inside the block. Either the dial then sees the stop, or the stop sees the dial."""
        note = self._new_path(_DIALLING)
        self._add(note)
        try:
            yield
        finally:
            _remove(note)

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Clients wait for the block's end before they dial. Its lock ends with this process too."""
        note = self._new_path(_STOPPING)
        with ExitStack() as stack:
            _in_memory.add(note)
            stack.callback(_in_memory.remove, note)
            stack.callback(_remove, note)
            with suppress(OSError):
                self._make_folder()
                stack.enter_context(FileLock(note, timeout=1))
            # A dial that arrived after the stop would start the VM again.
            while any(map(_is_fresh, self._paths(_DIALLING))):
                time.sleep(0.02)
            yield

    def add_stop(self, record: SessionRecord) -> None:
        """Raises OSError if other processes can't be told."""
        note = self._new_path(_STOPPED)
        for kind in (_LEFTOVER, _PLACE, _BOOKMARK, _CONVERSATION):
            for outdated in self._paths(kind):
                _remove(outdated)
        try:
            self._make_folder()
            note.touch(0o600)
        except OSError:
            _in_memory.add(note)
            raise
        with suppress(OSError):
            note.write_text(json.dumps(asdict(record)))

    def hold(self, use: Use) -> Callable[[], None]:
        """Returns the function that takes the note back. It also lapses with this process."""
        stack, note = ExitStack(), self._folder / f"{_USE}{'+'.join(map(str, use))}"
        stack.callback(_remove, note)
        with suppress(OSError):
            self._make_folder()
            stack.enter_context(FileLock(note, timeout=1, mode=0o600, thread_local=False))
        return stack.close

    def uses(self, of_shell: str = "") -> list[Use]:
        uses = []
        for name in sorted(self._names(_USE)):
            with suppress(ValueError):
                phase, since, pid, user, shell_id = name.split("+", 4)
                if of_shell in ("", shell_id) and _is_alive(self._folder / f"{_USE}{name}"):
                    uses.append(Use(phase, float(since), int(pid), user, shell_id))
        return uses

    def seen_at(self) -> float:
        """When a link last showed that the VM runs."""
        with suppress(OSError):
            return (self._folder / _SEEN).stat().st_mtime
        return 0

    def note_seen(self) -> None:
        self._add(self._folder / _SEEN)

    def leftovers(self) -> set[str]:
        """The ids of shells that were closed, and may still be on the VM."""
        return self._names(_LEFTOVER)

    def add_leftover(self, shell_id: str) -> None:
        self._add(self._folder / f"{_LEFTOVER}{shell_id}")

    def remove_leftover(self, shell_id: str) -> None:
        _remove(self._folder / f"{_LEFTOVER}{shell_id}")

    def place_of(self, shell_id: str) -> str:
        """Where a named shell was last taken."""
        return self._read(f"{_PLACE}{shell_id}")

    def set_place(self, shell_id: str, place: str) -> None:
        self._add(note := self._folder / f"{_PLACE}{shell_id}")
        with suppress(OSError):
            note.write_text(place, "utf-8", "replace")

    def bookmark_of(self, shell_id: str) -> str:
        """How much of that shell's output has been shown."""
        return self._read(f"{_BOOKMARK}{shell_id}").partition("\n")[0]

    def set_bookmark(self, shell_id: str, line: str) -> None:
        """It is written over the last, since emptying a file first is too slow for every cell."""
        if not (note := self._folder / f"{_BOOKMARK}{shell_id}").exists():
            self._add(note)
        with suppress(OSError), note.open("r+b", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def conversation(self) -> str:
        return self._read(_CONVERSATION)

    def change_conversation(self, change: Callable[[str], str]) -> None:
        """Raises OSError."""
        self._make_folder()
        with FileLock(self._folder / f"lock-{_CONVERSATION}", timeout=10):
            write_private(self._folder / _CONVERSATION, change(self.conversation()))

    def _read(self, name: str) -> str:
        with suppress(OSError):
            return (self._folder / name).read_text("utf-8", "replace")
        return ""

    def _add(self, note: Path) -> None:
        with suppress(OSError):
            self._make_folder()
            note.touch(0o600)

    def _make_folder(self) -> None:
        state_folder("vms", self._folder.name)

    def _new_path(self, kind: str) -> Path:
        return self._folder / f"{kind}{secrets.token_hex(8)}"

    def _paths(self, kind: str) -> list[Path]:
        return [self._folder / f"{kind}{name}" for name in self._names(kind)]

    def _names(self, kind: str) -> set[str]:
        names = [note.name for note in list(_in_memory) if note.parent == self._folder]
        with suppress(OSError):
            names += os.listdir(self._folder)
        return {name.removeprefix(kind) for name in names if name.startswith(kind)}


def stopped_sessions(session_id: str) -> list[SessionRecord]:
    """How to reach a session that was stopped here, and so is no longer listed."""
    records = {}
    for note in state_path("vms").glob(f"{_digest(session_id)}-*/{_STOPPED}*"):
        with suppress(OSError, ValueError, TypeError):
            records[note.parent] = SessionRecord(**json.loads(note.read_bytes()))
    return list(records.values())


def _is_alive(note: Path) -> bool:
    if note in _in_memory:
        return True
    try:
        with FileLock(note, timeout=0, mode=0o600):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def _is_fresh(note: Path) -> bool:
    with suppress(OSError):
        return abs(time.time() - note.stat().st_mtime) < DIAL_ARRIVES_SECONDS
    return False


def _remove(note: Path) -> None:
    with suppress(OSError):
        note.unlink()


def sweep() -> None:
    """Removes the notes of sessions that have long ended."""
    with suppress(OSError):
        for folder in state_path("vms").iterdir():
            if time.time() - folder.stat().st_mtime > KEEP_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
