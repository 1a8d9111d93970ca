"""Collects the chunks in which JupyterLab uploads a large file, so that it reaches the VM in one step."""

import tempfile
from dataclasses import dataclass
from typing import IO

from agentcore_kernel.base.errors import UsageError

LARGEST_UPLOAD = 2_000_000_000
# A page that is closed never finishes its uploads, so the one that has waited longest gives way.
MOST_UPLOADS = 64
FIRST, LAST = 1, -1


@dataclass
class _Upload:
    file: IO[bytes]
    chunks: int = 0


class Uploads:
    def __init__(self) -> None:
        self._waiting: dict[str, _Upload] = {}

    def add(self, name: str, chunk: int, data: bytes) -> IO[bytes] | None:
        """Returns the whole file with its last chunk."""
        upload = self._waiting.pop(name, None)
        if chunk == FIRST:
            upload = _Upload(tempfile.TemporaryFile())  # noqa: SIM115
        if not upload or chunk not in (upload.chunks + 1, LAST):
            raise UsageError("A part of the upload was lost, so nothing was changed. Upload it again.")
        if upload.file.tell() + len(data) > LARGEST_UPLOAD:
            raise UsageError(f"It is over {LARGEST_UPLOAD // 10**9} GB. Use `%agentcore put`.")
        upload.file.write(data)
        upload.chunks += 1
        if chunk == LAST:
            return upload.file
        self._waiting[name] = upload
        if len(self._waiting) > MOST_UPLOADS:
            self._waiting.pop(next(iter(self._waiting))).file.close()
        return None
