"""What a kernel is connected to, kept under its id for its restart and for the server."""

import hashlib
import json
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agentcore_kernel.account.sessions import KEEP_SECONDS
from agentcore_kernel.private_files import state_folder, write_private

VERSION = 1


@dataclass(frozen=True)
class KernelRecord:
    # Connection files' names get reused, so a restart is known by its key as well.
    key_digest: str
    flags: dict[str, Any]
    # A shell that the kernel holds, and would leak if it were killed.
    held_shell: str | None


def identify(kernel: Any) -> tuple[str, str]:
    """The kernel's id and the digest of its key."""
    name = Path(kernel.parent.connection_file).stem.removeprefix("kernel-")
    return name, hashlib.sha256(kernel.session.key).hexdigest()[:16]


def load(kernel_id: str) -> KernelRecord | None:
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        stored = json.loads(_path(kernel_id).read_bytes())
        if stored.pop("version") == VERSION:
            return KernelRecord(**stored)
    return None


def save(kernel_id: str, record: KernelRecord) -> None:
    with suppress(OSError):
        write_private(_path(kernel_id), json.dumps({"version": VERSION} | asdict(record)))
        for path in state_folder("kernels").iterdir():
            if time.time() - path.stat().st_mtime > KEEP_SECONDS:
                path.unlink()


def _path(kernel_id: str) -> Path:
    return state_folder("kernels") / f"{re.sub(r'[^A-Za-z0-9-]', '_', kernel_id)}.json"
