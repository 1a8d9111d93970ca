"""The link's state as one value that widgets can watch."""

from dataclasses import dataclass
from enum import StrEnum


class Phase(StrEnum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    RECONNECTING = "reconnecting"
    DETACHED = "detached"
    TAKEN_OVER = "taken over"
    ENDED = "ended"
    FAILED = "failed"


@dataclass(frozen=True)
class LinkState:
    phase: Phase
    detail: str = ""
    attempt: int = 0
    next_try: float | None = None  # seconds since the epoch
    round_trip: float | None = None  # seconds

    @property
    def active(self) -> bool:
        return self.phase in (Phase.CONNECTING, Phase.CONNECTED, Phase.RECONNECTING)
