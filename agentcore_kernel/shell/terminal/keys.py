"""What a terminal's user types, and what becomes of it when the link drops."""

import time

from agentcore_kernel.shell.protocol.machine import CTRL_C
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.outbox import MAX_INPUT, InputRefusedError

# Once keys are lost, so are those that follow with no such pause. A line must not run with a hole in it.
PAUSE_SECONDS = 0.5
# This long after a reconnect, a paste is over, and a typist has seen the notice.
NOTICE_SECONDS = 2


class Keys:
    def __init__(self, link: Link) -> None:
        # Whether some may be lost, and the user has yet to hear of it.
        self.are_lost = False
        self._link, self._held = link, bytearray()
        self._sent_on: Connection | None = None
        self._sent_at = self._dropped_at = float("-inf")

    def type(self, data: bytes, *, hold: bool) -> None:
        """Raises InputRefusedError if too much is waiting."""
        link, now = self._link, time.monotonic()
        if data == CTRL_C:
            link.discard_unsent_input()
            self._dropped_at = float("-inf")
        is_new = link.connection and now < link.connection.opened + NOTICE_SECONDS
        # Keys pressed while the link is down would surprise whoever finds them run later.
        if (link.generation and not link.connected) or (is_new and now < self._dropped_at + PAUSE_SECONDS):
            self.are_lost, self._dropped_at = True, now
        elif not hold:
            self._send(data)
        elif len(self._held) + len(data) > MAX_INPUT:
            raise InputRefusedError
        else:
            self._held += data

    def release(self) -> None:
        held, self._held = bytes(self._held), bytearray()
        if held:
            self._send(held)

    def note_drop(self, *, keep_held: bool) -> None:
        """Keys have probably arrived if the service has spoken since."""
        old, self._sent_on = self._sent_on, None
        if old and old.outbox.has_input:
            self.are_lost, self._dropped_at = True, time.monotonic()
        elif old and old.heard_at < self._sent_at:
            self.are_lost, self._dropped_at = True, self._sent_at
        if self._held and not keep_held:
            self.are_lost, self._dropped_at, self._held = True, time.monotonic(), bytearray()

    def _send(self, data: bytes) -> None:
        self._link.send(data)
        self._sent_on, self._sent_at = self._link.connection, time.monotonic()
