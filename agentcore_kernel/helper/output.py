"""One of a process's two output streams, and when to hold it back on the VM."""

import tempfile
import threading
from collections import deque
from collections.abc import Callable
from typing import IO

from agentcore_kernel.helper.messages import Verb

# It is held back once this much has come that nobody was waiting for.
HOLD_AFTER = 2 * 1024 * 1024
MEGABYTE = 1024 * 1024
# A process that is held back stays within memory. The disk is for output that nobody reads until the end.
IN_MEMORY, ON_DISK = 12 * MEGABYTE, 2048 * MEGABYTE


class Backlog:
    """What has come and is yet to be read. Any thread may read it."""

    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        self._chunks: deque[bytes] = deque()
        # What came after the chunks, and how much of that has been read.
        self._file: IO[bytes] | None = None
        self._offset = 0

    def add(self, data: bytes) -> None:
        """Raises OSError if there is no room."""
        with self._lock:
            if not self._file and self.size < IN_MEMORY:
                self._chunks.append(data)
            else:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                if self._file.seek(0, 2) > ON_DISK:
                    raise OSError(0, "over 2 GB is waiting")
                self._file.write(data)
                self._file.flush()
            self.size += len(data)

    def take(self) -> bytes:
        """The oldest bytes, about a megabyte at most."""
        with self._lock:
            parts, room = [], MEGABYTE
            while self._chunks and room > 0:
                parts.append(self._chunks.popleft())
                room -= len(parts[-1])
            if self._file and not parts:
                self._file.seek(self._offset)
                parts.append(self._file.read(min(room, self.size)))
                self._offset += len(parts[-1])
            self.size -= len(data := b"".join(parts))
            if self._file and not self.size:
                self._file.close()
                self._file, self._offset = None, 0
            return data


class Output:
    """A slow reader holds its stream back. One with no reader flows while its process is waited for in any
    way, since the process might otherwise never get to what is awaited.
    """

    def __init__(self, order: Callable[[Verb], None]) -> None:
        self.backlog = Backlog()
        self.has_ended = False
        # Those who mean to read it, and those who now wait for more of it.
        self.readers = self.waiters = 0
        self._order = order
        self._unasked = 0

    def is_wanted(self, is_process_awaited: bool) -> bool:
        return bool(self.waiters or (is_process_awaited and not self.readers))

    def note_unwanted(self, size: int) -> None:
        self._unasked += size
        if self._unasked - size < HOLD_AFTER <= self._unasked:
            self._order(Verb.HOLD)

    def let_flow(self) -> None:
        if self._unasked >= HOLD_AFTER:
            self._order(Verb.GO)
        self._unasked = 0
