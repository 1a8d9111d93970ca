"""What the file system's `open` returns."""

import dis
import errno
import hashlib
import inspect
import io
import sys
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fsspec.spec import AbstractBufferedFile

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.trace import log
from agentcore_kernel.files import operations
from agentcore_kernel.files.conversation import MEGABYTE
from agentcore_kernel.files.entries import os_error
from agentcore_kernel.files.sending import Manner

# This much of each end comes with the opening, so that a small file costs one round trip.
HEAD_BYTES, TAIL_BYTES = 128 * 1024, 64 * 1024
IN_MEMORY = 8 * MEGABYTE


class FileToRead(AbstractBufferedFile):  # type: ignore[misc]
    """It gives the file as it was when it was opened, or else fails.

    Parts are fetched as they are needed. If the file changes, all of it is, and must have those parts still.
    """

    DEFAULT_BLOCK_SIZE = 2 * MEGABYTE

    def __init__(self, files: Any, path: str, **options: Any) -> None:
        self._opened = opened = files.perform(operations.read_range, path, 0, HEAD_BYTES, TAIL_BYTES)
        self._whole: IO[bytes] | None = None
        self._digests: dict[tuple[int, int], bytes] = {}
        self.name, size = path, opened.entry.size
        # Files in /proc and /sys have other sizes than they claim.
        if not opened.is_steady or len(opened.data) == HEAD_BYTES > size:
            self._whole = _download(files, path)
            size = self._whole.seek(0, io.SEEK_END)
        elif len(opened.data) < HEAD_BYTES:
            size = len(opened.data)
        else:
            self._note(0, opened.data)
            self._note(size - len(opened.tail), opened.tail)
        super().__init__(files, path, **options | {"size": size})

    def readline(self, size: int | None = -1) -> bytes:
        start, line = self.tell(), super().readline()
        if size is not None and 0 <= size < len(line):
            self.seek(start + size)
            return bytes(line[:size])
        return bytes(line)

    def readlines(self, hint: int = -1) -> list[bytes]:
        return io.IOBase.readlines(self, hint)

    def close(self) -> None:
        super().close()
        if self._whole:
            self._whole.close()

    def _fetch_range(self, start: int, end: int) -> bytes:
        head, tail, end = self._opened.data, self._opened.tail, min(end, self.size)
        if self._whole:
            self._whole.seek(start)
            return self._whole.read(max(end - start, 0))
        first, last = max(start, len(head)), min(end, tail_start := self.size - len(tail))
        middle = b""
        if first < last:
            found = self.fs.perform(operations.read_range, self.path, first, last)
            if not found.is_steady or found.entry.stamp != self._opened.entry.stamp:
                self._take_whole()
                return self._fetch_range(start, end)
            self._note(first, middle := found.data)
        return bytes(head[start:end] + middle + tail[max(first - tail_start, 0) : max(end - tail_start, 0)])

    def _note(self, start: int, data: bytes) -> None:
        self._digests[start, len(data)] = hashlib.sha256(data).digest()

    def _take_whole(self) -> None:
        whole = _download(self.fs, self.path)
        for (start, size), digest in self._digests.items():
            whole.seek(start)
            if hashlib.sha256(whole.read(size)).digest() != digest:
                whole.close()
                raise FileChangedError(
                    f"{self.path} has changed on the VM since it was opened. Open it again."
                )
        self._whole = whole


class FileToWrite(io.BufferedIOBase):
    """Nothing reaches the VM until it is closed, and then all does, unless an error has left its `with`."""

    def __init__(self, files: Any, path: str, mode: str, autocommit: bool = True, **_: Any) -> None:
        self.fs, self.path, self.name, self.mode, self.autocommit = files, path, path, mode, autocommit
        self._held: IO[bytes] | None = None
        self._earlier_error, self._is_changed = sys.exception(), "r" not in mode
        if (kind := mode.replace("b", "")) not in ("w", "x", "a", "w+", "x+", "r+"):
            raise ValueError(f"A file on the VM can't be opened in the mode {mode!r}.")
        if kind[0] == "x" and files.lexists(path):
            raise os_error(errno.EEXIST, path)
        self._manner = {"x": Manner.CREATE, "a": Manner.APPEND}.get(kind[0], Manner.COPY)
        self._held = _download(files, path) if kind == "r+" else SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._held.seek(0)

    def readable(self) -> bool:
        return "+" in self.mode

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if not self.readable():
            raise io.UnsupportedOperation("read")
        return self._file.read(-1 if size is None else size)

    read1 = read

    def write(self, data: Any) -> int:
        self._is_changed = True
        if self._manner is Manner.APPEND:
            self._file.seek(0, io.SEEK_END)
        return self._file.write(data)

    def flush(self, force: bool = False) -> None:
        """As for fsspec's other files, `force` is the end."""
        if force:
            self.close()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._start + self._file.seek(offset if whence else max(offset - self._start, 0), whence)

    def truncate(self, size: int | None = None) -> int:
        size, place, self._is_changed = self.tell() if size is None else size, self._file.tell(), True
        if size < self._start:
            raise io.UnsupportedOperation("A file that is open for appending can't be made shorter.")
        self._file.write(bytes(max(size - self.seek(0, io.SEEK_END), 0)))
        self._file.truncate(size - self._start)
        self._file.seek(place)
        return size

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        if _is_leaving_with(self._earlier_error):
            if isinstance(sys.exception(), GeneratorExit):
                log.warning(
                    "%r was not written, since its generator was closed in the `with` block.", self.path
                )
            self.discard()
        elif self.autocommit:
            self.commit()

    def commit(self) -> None:
        try:
            if self._held and self._is_changed:
                self.fs.perform(operations.write, self.path, self._held, self._manner)
        finally:
            self.discard()

    def discard(self) -> None:
        if self._held:
            self._held.close()
        self._held = None

    @property
    def _file(self) -> IO[bytes]:
        if self.closed or not self._held:
            raise ValueError("I/O operation on closed file.")
        return self._held

    @cached_property
    def _start(self) -> int:
        """Where in the file that which we hold begins."""
        try:
            return int(self.fs.size(self.path)) if self._manner is Manner.APPEND else 0
        except FileNotFoundError:
            return 0


class FileChangedError(TransferError, OSError):
    """It is also what a file object's reader expects."""


def _download(files: Any, path: str) -> IO[bytes]:
    whole = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
    files.perform(operations.read_into, path, whole)
    return whole


def _is_leaving_with(earlier: BaseException | None) -> bool:
    """Whether a new error is leaving a `with` block, whose end has led here.

    Our own `__exit__` would not do: text, gzip and `fsspec.open` wrap us, and only call `close`. Nor would
    the error alone, since a handler may close a file that it means to keep.
    """
    error, frame = sys.exception(), inspect.currentframe()
    is_clean_end = isinstance(error, SystemExit) and not error.code
    while frame and error is not None and error is not earlier and not is_clean_end:
        if frame.f_code.co_code[frame.f_lasti] == dis.opmap["WITH_EXCEPT_START"]:
            return True
        frame = frame.f_back
    return False
