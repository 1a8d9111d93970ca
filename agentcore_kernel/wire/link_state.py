"""The link's state as one value that widgets can watch."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

T = TypeVar("T")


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


class Observable(Generic[T]):
    """Watchers are called on the thread that sets the value."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._watchers: list[Callable[[T], None]] = []

    def set(self, value: T) -> None:
        if value == self.value:
            return
        self.value = value
        for watcher in list(self._watchers):
            try:
                watcher(value)
            except Exception:
                logging.getLogger(__name__).exception("A watcher of the link failed")

    def watch(self, watcher: Callable[[T], None]) -> Callable[[], None]:
        """Returns the function that ends the watch."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)
