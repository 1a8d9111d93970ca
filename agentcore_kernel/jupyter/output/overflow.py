"""A cell's output past its limit: the head and tail are shown, and a private file has all of it."""

import tempfile
import time
from contextlib import suppress
from typing import IO

from agentcore_kernel.private_files import state_folder

MAX_FILE = 1024**3
MAX_FOLDER = 2 * MAX_FILE
KEEP_SECONDS = 24 * 3600


def sweep(room: int = 0) -> None:
    """Removes files that are too old, and then the oldest until `room` bytes are free."""
    with suppress(OSError):
        files = [(path.stat(), path) for path in state_folder("output").iterdir()]
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            room += stat.st_size
            if room > MAX_FOLDER or time.time() - stat.st_mtime > KEEP_SECONDS:
                path.unlink()


class Overflow:
    def __init__(self, limit: int) -> None:
        self.total = 0
        self._limit, self._tail_size = limit, limit // 10
        self._kept = bytearray()
        self._shown: int | None = None
        self._file: IO[bytes] | None = None
        self._problem = ""

    @property
    def holding(self) -> bool:
        return self._shown is not None

    def take(self, text: str) -> str:
        """Returns the part to show now."""
        if not self._limit:
            return text
        data, before = text.encode(), self.total
        self.total += len(data)
        self._kept += data
        if self.holding:
            text = ""
        elif self.total > self._limit - self._tail_size:
            head = data[: self._limit - self._tail_size - before]
            text = head[: head.rfind(b"\n") + 1 or None].decode(errors="ignore")
            self._shown = before + len(text.encode())
        if self.total > self._limit:
            self._save(data if before > self._limit else self._kept)
            del self._kept[: -max(self._tail_size, 1)]
        return text

    def glimpse(self) -> str:
        return "\n".join(line[-200:] for line in self._kept[-2000:].decode(errors="ignore").splitlines()[-5:])

    def finish(self) -> tuple[str, str]:
        """What to say of the part left out, and the rest of the text."""
        if self._shown is None:
            return "", ""
        if self.total <= self._limit:
            return "", self._kept[self._shown :].decode()
        tail = self._kept[self._kept.find(b"\n", 0, -1) + 1 :].decode(errors="ignore")
        with suppress(OSError):
            if self._file:
                self._file.close()
        where = self._problem or f"All of it is in {self._file and self._file.name}"
        omitted = self.total - self._shown - len(tail.encode())
        return f"{omitted:,} bytes of output are left out here (AGENTCORE_OUTPUT_LIMIT). {where}", tail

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
