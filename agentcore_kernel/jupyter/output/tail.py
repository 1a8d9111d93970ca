"""The end of an output that may go on for ever, as plain text."""

from agentcore_kernel.base.sequences import plain

MOST_BYTES, MOST_LINES = 20_000, 200


class Tail:
    def __init__(self) -> None:
        self._kept, self._dropped = b"", 0

    def add(self, data: bytes) -> None:
        whole = self._kept + data
        first, *lines = whole[-MOST_BYTES:].split(b"\n")
        is_first_whole = len(whole) <= MOST_BYTES or not any(lines)
        self._kept = b"\n".join([first, *lines][0 if is_first_whole else 1 :][-MOST_LINES - 1 :])
        self._dropped += len(whole) - len(self._kept)

    def text(self) -> str:
        note = f"[{self._dropped:,} earlier bytes are not shown]\n" if self._dropped else ""
        return note + "\n".join(map(plain, self._kept.decode(errors="replace").split("\n")))
