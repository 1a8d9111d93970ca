"""How many bytes may be on their way in one direction. No I/O; times are seconds.

Too few would leave the link idle. Too many would queue up, and whatever came next would wait behind them.
"""

from collections import deque

SMALLEST, LARGEST = 128 * 1024, 8 * 1024 * 1024
# Added to the round trip, for the work at both ends.
SLACK_SECONDS = 0.1
# More than has been passing, so that the window grows until the link is full.
GAIN = 1.5
MEMORY_SECONDS = 10


class Window:
    def __init__(self) -> None:
        # Times and sizes of the deliveries in the last round trip, and their sum.
        self._recent: deque[tuple[float, int]] = deque()
        self._passed = 0
        # The highest sum in each of the last seconds.
        self._peaks: dict[int, int] = {}

    @property
    def size(self) -> int:
        return min(max(int(GAIN * max(self._peaks.values(), default=0)), SMALLEST), LARGEST)

    def note_delivery(self, size: int, now: float, round_trip: float) -> None:
        self._recent.append((now, size))
        self._passed += size
        while self._recent[0][0] < now - round_trip - SLACK_SECONDS:
            self._passed -= self._recent.popleft()[1]
        second = int(now)
        if second not in self._peaks:
            self._peaks = {then: peak for then, peak in self._peaks.items() if then > second - MEMORY_SECONDS}
        self._peaks[second] = max(self._peaks.get(second, 0), self._passed)
