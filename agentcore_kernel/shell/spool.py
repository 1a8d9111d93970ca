"""Bytes that wait their turn, on disk once there are many."""

from tempfile import SpooledTemporaryFile

IN_MEMORY = 4 * 1024 * 1024


class Spool:
    def __init__(self) -> None:
        self.size = 0
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    def append(self, data: bytes) -> None:
        self._file.seek(self.size)
        self.size += self._file.write(data)

    def read(self, start: int, count: int) -> bytes:
        self._file.seek(start)
        return self._file.read(count)

    def clear(self) -> None:
        self._file.close()
        self.size, self._file = 0, SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
