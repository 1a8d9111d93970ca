"""The `local` target: one emulator per user, found through a private file."""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.base.private_files import state_folder

START_SECONDS = 30


@dataclass(frozen=True)
class LocalEmulator:
    endpoint: str
    pid: int
    token: str = field(repr=False)


def connection_file() -> Path:
    return state_folder() / "local.json"


def life_lock() -> FileLock:
    """Held by the emulator, so that a stale file never sends its token to someone else's port."""
    return FileLock(state_folder() / "local.lock")


def find_local() -> LocalEmulator | None:
    with FileLock(state_folder() / "local-start.lock"):
        return _find()


def ensure_local() -> LocalEmulator:
    with FileLock(state_folder() / "local-start.lock"):
        if found := _find():
            return found
        log = state_folder() / "local.log"
        with log.open("wb") as errors:
            starter = subprocess.Popen(
                [sys.executable, "-P", "-m", "agentcore_kernel.emulator"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        # It closes its stdout once it listens.
        starter.communicate(timeout=START_SECONDS)
        if found := _find():
            return found
    raise LinkError(f"The local emulator could not start. See {log}.")


def require_linux() -> None:
    if not sys.platform.startswith("linux"):
        raise UsageError(
            "The target `local` needs Linux or WSL, since its shells rely on /proc and on bash 4.4 or later. "
            "Connect to a runtime or harness instead."
        )


def _find() -> LocalEmulator | None:
    try:
        with life_lock().acquire(timeout=0):
            return None
    except Timeout:
        try:
            return LocalEmulator(**json.loads(connection_file().read_text()))
        except FileNotFoundError:
            return None
