"""What the file system's `open` returns."""

import errno
import os
from tempfile import SpooledTemporaryFile
from typing import Any

from fsspec.spec import AbstractBufferedFile

from agentcore_kernel.files import operations
from agentcore_kernel.files.conversation import MEGABYTE
from agentcore_kernel.files.upload import Manner

# This much comes with the opening, so that a small file costs one round trip.
HEAD_BYTES = 128 * 1024


class FileToRead(AbstractBufferedFile):  # type: ignore[misc]
    DEFAULT_BLOCK_SIZE = 2 * MEGABYTE

    def __init__(self, files: Any, path: str, **options: Any) -> None:
        head = files.perform(operations.read, path, 0, HEAD_BYTES)
        self._head: bytes = head.data
        # Files in /proc claim to be empty.
        if len(head.data) == HEAD_BYTES > head.entry.size:
            self._head = files.cat_file(path)
        is_whole = len(self._head) != HEAD_BYTES
        super().__init__(files, path, **options | {"size": len(self._head) if is_whole else head.entry.size})

    def _fetch_range(self, start: int, end: int) -> bytes:
        end, known = min(end, self.size), len(self._head)
        rest: bytes = self.fs.cat_file(self.path, max(start, known), end) if end > known else b""
        return self._head[start:end] + rest


class FileToWrite(AbstractBufferedFile):  # type: ignore[misc]
    """Nothing reaches the VM until it is closed, and then all does."""

    def __init__(self, files: Any, path: str, mode: str, **options: Any) -> None:
        if mode == "xb" and files.lexists(path):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        super().__init__(files, path, mode, **options)

    def _initiate_upload(self) -> None:
        self._held = SpooledTemporaryFile(8 * MEGABYTE)  # noqa: SIM115

    def _upload_chunk(self, final: bool = False) -> None:
        self._held.write(self.buffer.getvalue())
        if final and self.autocommit:
            self.commit()

    def commit(self) -> None:
        with self._held:
            if self.mode == "ab":
                self.fs.perform(operations.append, self.path, self._held)
            else:
                manner = Manner.CREATE if self.mode == "xb" else Manner.COPY
                self.fs.perform(operations.write, self.path, self._held, manner)

    def discard(self) -> None:
        self._held.close()
