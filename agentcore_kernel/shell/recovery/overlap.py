"""Guessing which part of a replay is old when no mark says so. No I/O."""

from collections import deque

# More than the service's replay buffer.
REPLAY_WINDOW = 320 * 1024
# A replay that repeats old output and has lost its beginning is a full buffer, so never small.
_SMALLEST_FULL_BUFFER = 4096


class Recent:
    """The end of what has been seen."""

    def __init__(self) -> None:
        self._chunks: deque[bytes] = deque()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._chunks.append(data)
        self._size += len(data)
        while self._size - len(self._chunks[0]) >= REPLAY_WINDOW:
            self._size -= len(self._chunks.popleft())

    def repeated_by(self, replay: bytes) -> int:
        """How many of the replay's first bytes to skip. In doubt it skips too many, never too few."""
        overlap = longest_overlap(b"".join(self._chunks), replay)
        return overlap if overlap == self._size or len(replay) >= _SMALLEST_FULL_BUFFER else 0

    def holds(self, data: bytes) -> bool:
        return data in b"".join(self._chunks)

    def may_hide_loss(self, replay: bytes, repeated: int, has_start: bool) -> bool:
        """Whether what `repeated_by` skips could be new. A shell's start, if we have seen it, can't be."""
        if not repeated or (has_start and repeated == self._size):
            return False
        return (
            repeated < _SMALLEST_FULL_BUFFER or replay.find(replay[repeated // 2 : repeated]) < repeated // 2
        )


def longest_overlap(seen: bytes, replay: bytes) -> int:
    """The length of the longest end of `seen` that begins `replay` (Knuth, Morris and Pratt)."""
    pattern = replay[: len(seen)]
    if seen.endswith(pattern):
        return len(pattern)
    borders = [0] * len(pattern)
    matched = 0
    for index in range(1, len(pattern)):
        while matched and pattern[index] != pattern[matched]:
            matched = borders[matched - 1]
        matched = borders[index] = matched + (pattern[index] == pattern[matched])
    matched = 0
    for byte in seen[-len(pattern) :]:
        while matched and byte != pattern[matched]:
            matched = borders[matched - 1]
        matched += byte == pattern[matched]
    return matched
