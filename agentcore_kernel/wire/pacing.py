"""When to send and when to try again. No I/O; all times are seconds."""

from dataclasses import dataclass

from agentcore_kernel.base.settings import Settings

# The service allows 250 frames a second over an unknown window, so bursts stay small.
FRAMES_PER_SECOND = 230
FRAME_BURST = 10


@dataclass(frozen=True)
class Timing:
    retry_delays: tuple[float, ...] = Settings.retry_delays
    retry_for: float = Settings.retry_for
    upgrade: float = 330  # for a dial that may have to start a VM
    start: float = 330  # for its container after that, and then again for a shell's login profile
    redial: float = 15  # for any other dial; it doubles after each that goes unanswered
    ready: float = 2  # after this, a link that answers counts as ready without STATUS or output
    unproven: float = 20  # of connections that may each have started a VM, before no more are made
    heartbeat: float = 10
    silence: float = 10  # how long a heartbeat may go unanswered
    renew_when_idle: float = 50 * 60
    renew_anyway: float = 58 * 60

    def patience(self, unanswered: int) -> float:
        """How long to wait for a VM that should be running, after so many dials with no answer."""
        return min(self.redial * (1 << min(unanswered, 10)), self.upgrade)

    def retry_delay(self, failures: int, elapsed: float, jitter: float) -> float | None:
        """The wait after `failures` failures in a row, or None to give up. `jitter` is in [0, 1)."""
        if failures <= 1:
            return 0
        if elapsed >= self.retry_for:
            return None
        delays = self.retry_delays
        return min(delays[(failures - 2) % len(delays)] * (0.75 + jitter / 2), self.retry_for - elapsed)


def connection_worked(close_code: int, lifetime: float, answered: bool) -> bool:
    """Whether the schedule starts over. A service that accepts and drops must not reset it."""
    complaint = close_code in (1008, 1011)
    return answered and lifetime >= (5 if complaint else 0.1)


class TokenBucket:
    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst = rate, burst
        self._free_at = float("-inf")

    def take(self, now: float, amount: float = 1) -> float:
        """Spends `amount`, and returns how long to wait before acting."""
        self._free_at = max(self._free_at, now - self._burst / self._rate) + amount / self._rate
        return max(self._free_at - now, 0)
