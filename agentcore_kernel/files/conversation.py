"""Talking with one chore from a worker thread, where this machine's disk may be as slow as it likes."""

import asyncio
import errno
import os
import re
import zlib
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Event
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import InputClosedError, RemoteProcess

T = TypeVar("T")

MEGABYTE = 1024 * 1024
LARGEST_LIST = 128 * MEGABYTE
GZIP = 16 + zlib.MAX_WBITS
TOO_MUCH = "The VM sent more than it had listed, so it was refused."
DAMAGED = "The VM's reply was damaged on the way. Try again."

_ERRNOS = {
    "No such file or directory": errno.ENOENT,
    "Permission denied": errno.EACCES,
    "Operation not permitted": errno.EPERM,
    "File exists": errno.EEXIST,
    "Is a directory": errno.EISDIR,
    "Not a directory": errno.ENOTDIR,
    "Directory not empty": errno.ENOTEMPTY,
    "No space left on device": errno.ENOSPC,
    "Read-only file system": errno.EROFS,
    "File name too long": errno.ENAMETOOLONG,
    "Too many levels of symbolic links": errno.ELOOP,
    "Invalid argument": errno.EINVAL,
    "File too large": errno.EFBIG,
    "Disk quota exceeded": errno.EDQUOT,
    "It changed meanwhile": errno.ESTALE,
}
# Where in our script it happened, and the hidden folder of drafts.
_OUR_OWN = re.compile(r"^\S+: line \d+: |/\.agentcore-[0-9a-f]+-\d+(-old)?")


class VmFileError(OSError):
    """A chore failed. `errno` is EIO unless the VM's words, which are in `strerror`, name a cause."""

    @classmethod
    def of(cls, number: int, path: str) -> "VmFileError":
        return cls(number, f"{path}: {os.strerror(number)}")


class ChangedError(TransferError):
    """Somebody changed a file while we were at it, and we have changed nothing. Another try may work."""


class Placing(Enum):
    """How far the VM is with the step in which files take their places."""

    BARRED = auto()  # it lacks our last word
    ALLOWED = auto()  # once it has begun, nothing stops it
    OVER = auto()


@dataclass(frozen=True)
class Abilities:
    lacks: frozenset[str]
    umask: int

    @classmethod
    def of(cls, text: str) -> "Abilities":
        *tools, umask = text.split() or [""]
        if not re.fullmatch("[0-7]{3,4}", umask):
            raise TransferError(DAMAGED)
        return cls(frozenset(tools), int(umask, 8))

    def has(self, *tools: str) -> bool:
        return self.lacks.isdisjoint(tools)

    @property
    def can_move(self) -> bool:
        """Without this, the VM makes no links, sets no execute bits and writes files in place."""
        return self.has("mv", "chmod", "stat", "readlink", "ln")


class Conversation:
    """Every method blocks, and raises VmFileError if the chore has failed. See bash/common.bash."""

    def __init__(self, process: RemoteProcess, boundary: str, context: Context) -> None:
        """Make it on the loop thread."""
        self._process, self._context, self._loop = process, context, asyncio.get_running_loop()
        self._boundary = f"B={boundary}\0".encode()
        self._chunks, self._buffer = self._unpacked(), bytearray()
        self.placing = Placing.BARRED
        process.count_reader(Source.STDOUT, 1)

    def tell(self, event: Event) -> None:
        """Tells the user."""
        self._loop.call_soon_threadsafe(tell, event)

    def send(self, data: bytes) -> None:
        try:
            self._await(self._process.send(data))
        except InputClosedError:
            self._await_success()
            raise TransferError("The VM ended the transfer early. Try again.") from None

    def end_input(self) -> None:
        self._loop.call_soon_threadsafe(self._process.close_input)

    def part(self) -> Iterator[bytes]:
        buffer = self._buffer
        while (end := buffer.find(self._boundary)) < 0:
            if (certain := len(buffer) - len(self._boundary)) > 0:
                yield bytes(buffer[:certain])
                del buffer[:certain]
            if not (chunk := next(self._chunks, b"")):
                raise TransferError(DAMAGED)
            buffer += chunk
        yield bytes(buffer[:end])
        del buffer[: end + len(self._boundary)]

    def whole_part(self, most: int = LARGEST_LIST) -> bytes:
        whole = bytearray()
        for piece in self.part():
            whole += piece
            if len(whole) > most:
                raise TransferError(f"The VM sent more than the {most:,} bytes that were expected.")
        return bytes(whole)

    def text(self) -> str:
        return os.fsdecode(self.whole_part())

    def words(self) -> list[str]:
        return self.text().split("\0")[:-1]

    def finish(self) -> None:
        """Returns if the chore has succeeded, and all of its reply was read and was whole."""
        self.end_input()
        if self._buffer or next(self._chunks, b""):
            raise TransferError(TOO_MUCH)

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _await_success(self) -> None:
        if exit_code := self._await(self._process.wait()):
            said = self._process.read(Source.STDERR)[:5000].decode(errors="replace").strip()
            causes = ((said.find(f": {text}"), number) for text, number in _ERRNOS.items())
            number = min((cause for cause in causes if cause[0] >= 0), default=(0, errno.EIO))[1]
            line = printable(_OUR_OWN.sub("", said.partition("\n")[0])[:500])
            raise VmFileError(number, line or f"It ended with exit code {exit_code}")

    def _packed(self) -> Iterator[bytes]:
        folder = b"" if self._process.command.needs_folder else None
        while self._await(self._process.until_readable(Source.STDOUT)):
            data = self._process.read(Source.STDOUT)
            if folder is not None:
                folder, is_whole, data = (folder[:LARGEST_LIST] + data).partition(b"\0")
                if is_whole:
                    self._context.folder, folder = os.fsdecode(folder), None
            yield data
        self._await_success()

    def _unpacked(self) -> Iterator[bytes]:
        unpacker, packing = zlib.decompressobj(GZIP), b""
        for data in self._packed():
            packing, data = (packing, data) if packing else (data[:1], data[1:])
            if packing != b"z":
                yield from filter(None, [data])
                continue
            try:
                while chunk := unpacker.decompress(data, MEGABYTE):
                    data = unpacker.unconsumed_tail
                    yield chunk
            except zlib.error:
                raise TransferError(DAMAGED) from None
            if unpacker.unused_data:
                raise TransferError(DAMAGED)
        if packing == b"z" and not unpacker.eof:
            raise TransferError(DAMAGED)
