"""How much a cell may show. Past that, it shows the head and tail, and a private file has all of it."""

import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from agentcore_kernel.base.private_files import state_folder

UNLIMITED = sys.maxsize

MAX_FILE = 1024**3
MAX_FOLDER = 2 * MAX_FILE
KEEP_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Limits:
    """Past these, a page takes seconds to answer."""

    size: int = 1_000_000
    lines: int = 10_000
    displays: int = 500
    display_size: int = 50_000_000

    @classmethod
    def of(cls, output_limit: int | None) -> "Limits":
        if output_limit is None:
            return cls()
        if output_limit:
            return cls(output_limit, UNLIMITED)
        return cls(UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED)


def sweep(room: int = 0) -> None:
    """Removes files that are too old, and then the oldest until `room` bytes are free."""
    with suppress(OSError):
        files = [(path.stat(), path) for path in state_folder("output").iterdir()]
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            room += stat.st_size
            if room > MAX_FOLDER or time.time() - stat.st_mtime > KEEP_SECONDS:
                path.unlink()


class Overflow:
    """The tail gets a tenth of each limit."""

    def __init__(self, limits: Limits) -> None:
        self.total = self._lines = 0
        self._limits, self._tail_size, self._tail_lines = limits, limits.size // 10, limits.lines // 10
        self._kept = bytearray()
        self._shown: int | None = None
        self._file: IO[bytes] | None = None
        self._problem = ""

    @property
    def has_limit(self) -> bool:
        return self._limits.size != UNLIMITED

    @property
    def holding(self) -> bool:
        return self._shown is not None

    def hold(self) -> None:
        """Ends the head here."""
        self._shown = self.total if self._shown is None else self._shown

    def take(self, text: str) -> str:
        """Returns the part to show now."""
        if not self.has_limit:
            return text
        data, was_over = text.encode(), self._is_over()
        head = "" if self.holding else self._head_of(data)
        if head != text and not self.holding:
            self._shown = self.total + len(head.encode())
        self.total += len(data)
        self._lines += 0 if was_over else data.count(b"\n")
        self._kept += data
        if self._is_over():
            self._save(data if was_over else self._kept)
            del self._kept[: -max(self._tail_size, 1)]
        return head

    def last_lines(self) -> list[str]:
        return self._kept[-2000:].decode(errors="ignore").rstrip("\n").split("\n")[-5:]

    def finish(self) -> tuple[str, str]:
        """What to say of the part left out, and the rest of the text."""
        if self._shown is None:
            return "", ""
        if not self._is_over():
            return "", self._kept[self._shown :].decode()
        unshown = self._kept[-(self.total - self._shown) :]
        tail = b"\n".join(unshown.rsplit(b"\n", self._tail_lines + 1)[1:]) or unshown
        with suppress(OSError):
            if self._file:
                self._file.close()
        where = self._problem or f"All of it is in {self._file and self._file.name}"
        omitted = self.total - self._shown - len(tail)
        note = f"{omitted:,} bytes of output are left out here (AGENTCORE_OUTPUT_LIMIT). {where}"
        return note, tail.decode(errors="ignore")

    def _is_over(self) -> bool:
        return self.total > self._limits.size or self._lines > self._limits.lines

    def _head_of(self, data: bytes) -> str:
        room = self._limits.size - self._tail_size - self.total
        lines = self._limits.lines - self._tail_lines - self._lines
        head = data[:room]
        if head.count(b"\n") >= lines:
            head = head[: len(head) - len(head.split(b"\n", lines)[-1])]
        elif head != data:
            head = head[: head.rfind(b"\n") + 1 or None]
        return head.decode(errors="ignore")

    def _save(self, data: bytes | bytearray) -> None:
        if self._problem:
            return
        try:
            if not self._file:
                sweep(MAX_FILE)
                self._file = tempfile.NamedTemporaryFile(  # noqa: SIM115
                    dir=state_folder("output"), prefix="cell-", suffix=".txt", delete=False
                )
            self._file.write(data[: MAX_FILE - self._file.tell()])
            self._file.flush()
            if self.total > MAX_FILE:
                self._problem = f"The first gigabyte is in {self._file.name}"
        except OSError as error:
            self._problem = f"It could not be saved: {error}"
