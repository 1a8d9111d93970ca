"""Events that wait for their reader: in memory, and once there is much output, in a ring on disk."""

import tempfile
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from agentcore_kernel.base.events import Background, Display, Event, Notice, Progress

MEGABYTE = 1024 * 1024
BATCH = 2 * MEGABYTE
IN_MEMORY = 4 * MEGABYTE
# Past either of these the spool is full, and its writer should hold back.
FULL_MEMORY, FULL_DISK = 8 * MEGABYTE, 44 * MEGABYTE
# Past both of these output is dropped. That takes a writer that can't hold back, as in an interrupt.
MAX_MEMORY, MAX_DISK = 24 * MEGABYTE, 48 * MEGABYTE
_OVERHEAD = 100


@dataclass
class _OnDisk:
    size: int
    is_background: bool


@dataclass
class _Dropped:
    size: int


class Spool:
    """It is not thread-safe. If the disk is full, it is just a smaller spool."""

    def __init__(self) -> None:
        self._entries: deque[Event | _OnDisk | _Dropped] = deque()
        self._in_memory = 0
        self._file: IO[bytes] | None = None
        # Counts of bytes, which are places in the ring once taken modulo its size.
        self._written = self._read = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def is_full(self) -> bool:
        return self._in_memory > FULL_MEMORY or self._written - self._read > FULL_DISK

    def put(self, event: Event) -> None:
        last = self._entries[-1] if self._entries else None
        data = event.data if isinstance(event, Background) else event if isinstance(event, bytes) else b""
        is_background = isinstance(event, Background)
        if data and self._in_memory > IN_MEMORY and self._write(data):
            if isinstance(last, _OnDisk) and last.is_background == is_background:
                last.size += len(data)
            else:
                self._append(_OnDisk(len(data), is_background))
        elif isinstance(event, Progress) and isinstance(last, Progress):
            self._entries[-1] = event
        elif self._in_memory <= MAX_MEMORY:
            self._append(event)
        elif isinstance(last, _Dropped):
            last.size += _weight(event) - _OVERHEAD
        else:
            self._append(_Dropped(_weight(event) - _OVERHEAD))

    def take(self) -> list[Event]:
        """The oldest events, up to a bounded size."""
        events: list[Event] = []
        room = BATCH
        while self._entries and room > 0:
            first = self._entries[0]
            if isinstance(first, _OnDisk):
                data = self._read_back(min(first.size, room))
                events.append(Background(data) if first.is_background else data)
                first.size -= len(data)
            elif isinstance(first, _Dropped):
                lost = f"{first.size:,} bytes of output were lost here, because they were not read in time."
                events.append(Notice(lost, is_loss=True))
            else:
                events.append(first)
            room -= _weight(events[-1])
            if not (isinstance(first, _OnDisk) and first.size):
                self._in_memory -= _weight(self._entries.popleft())
        if self._file and self._read == self._written:
            self._file.close()
            self._file, self._written, self._read = None, 0, 0
        return events

    def _append(self, entry: Event | _OnDisk | _Dropped) -> None:
        self._entries.append(entry)
        self._in_memory += _weight(entry)

    def _write(self, data: bytes) -> bool:
        if self._written - self._read + len(data) > MAX_DISK:
            return False
        with suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            done = 0
            while done < len(data):
                place = self._file.seek((self._written + done) % MAX_DISK)
                done += self._file.write(data[done : done + MAX_DISK - place])
            self._written += done
            return True
        return False

    def _read_back(self, size: int) -> bytes:
        assert self._file
        place = self._file.seek(self._read % MAX_DISK)
        data = self._file.read(min(size, MAX_DISK - place))
        self._read += len(data)
        return data


def _weight(entry: Event | _OnDisk | _Dropped) -> int:
    match entry:
        case bytes(data) | Background(data) | Display(_, data):
            return _OVERHEAD + len(data)
        case Notice(text):
            return _OVERHEAD + len(text)
    return _OVERHEAD
