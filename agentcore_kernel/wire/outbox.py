"""The frames that wait to be sent on one connection, and the heartbeats among them. No I/O."""

from collections import deque

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.wire.frames import MAX_PAYLOAD, Channel

# Room for the largest cell, as base64.
MAX_INPUT = 24_000_000
LONGEST_STRIDE = 64 * MAX_PAYLOAD
_MOST_HEARTBEATS = 1000


class InputRefusedError(UsageError):
    def __init__(self) -> None:
        super().__init__("Over 24 MB of input waits for the link, so no more was taken.")


class Outbox:
    """A proxy may take a long upload at once and pass it on slowly, with our heartbeat behind it.

    So heartbeats also go among the input, a stride apart, and their echoes show that it is moving.
    The stride grows while echoes come promptly, since each heartbeat costs a frame.
    """

    def __init__(self) -> None:
        self.round_trip: float | None = None
        self.quickest = float("inf")
        # When the newest heartbeat that has been echoed was sent.
        self.echoed_through = float("-inf")
        self._input = bytearray()
        # Sizes, and heartbeats that are asked for, go ahead of the input.
        self._urgent: deque[tuple[Channel, bytes]] = deque(maxlen=8)
        self._heartbeats: deque[float] = deque(maxlen=_MOST_HEARTBEATS)
        self._stride, self._since_heartbeat = MAX_PAYLOAD, 0

    def __bool__(self) -> bool:
        return bool(self._urgent or self._input)

    @property
    def has_input(self) -> bool:
        return bool(self._input)

    def add_input(self, data: bytes) -> None:
        if len(self._input) + len(data) > MAX_INPUT:
            raise InputRefusedError
        self._input += data

    def discard_input(self) -> None:
        self._input.clear()

    def add_urgent(self, channel: Channel, payload: bytes = b"") -> None:
        if channel is not Channel.HEARTBEAT or (channel, payload) not in self._urgent:
            self._urgent.append((channel, payload))

    def take(self, now: float) -> tuple[Channel, bytes]:
        """Keys typed faster than the frame rate share a frame."""
        if self._since_heartbeat >= self._stride:
            self.add_urgent(Channel.HEARTBEAT)
        if self._urgent:
            if self._urgent[0][0] is Channel.HEARTBEAT:
                self._heartbeats.append(now)
                self._since_heartbeat = 0
            return self._urgent.popleft()
        payload = bytes(self._input[:MAX_PAYLOAD])
        del self._input[:MAX_PAYLOAD]
        self._since_heartbeat += len(payload)
        return Channel.STDIN, payload

    def forget_heartbeats(self) -> bool:
        """Stops waiting for their echoes. Returns whether there were any."""
        count = len(self._heartbeats)
        self._heartbeats.clear()
        return count > 0

    def note_echo(self, now: float) -> None:
        if not self._heartbeats:
            return
        self.echoed_through = self._heartbeats.popleft()
        self.round_trip = now - self.echoed_through
        self.quickest = min(self.quickest, self.round_trip)
        if self.round_trip > 2 * self.quickest + 0.25:
            self._stride = max(self._stride // 2, MAX_PAYLOAD)
        elif self._input:
            self._stride = min(self._stride * 2, LONGEST_STRIDE)
