"""Keeps one session in the record for as long as its VM may run."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from agentcore_kernel.account import sessions, vm_notes
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.vm.destination import Destination

REFRESH_SECONDS = 30


class Listing:
    def __init__(self, destination: Destination, warn: Callable[[str], None]) -> None:
        self.started: float | None = None
        # Whether the session was on record before our first entry.
        self.predates_us = False
        self._destination, self._warn = destination, warn
        # A URL's holder can't stop the VM. Whoever made the URL has it on record.
        self._due = float("inf" if destination.settings.presigned_url else "-inf")
        self._writing, self._written = asyncio.Lock(), 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    async def refresh(self) -> None:
        async with self._writing:
            if self.is_due:
                record = self._destination.record()
                try:
                    stored = await asyncio.to_thread(sessions.remember, record)
                except (AgentCoreError, OSError) as error:
                    self._due = float("inf")
                    self._warn(f"This session is not recorded, so stop it yourself. {error}")
                    return
                if not self.started:
                    await asyncio.to_thread(vm_notes.sweep)
                self._written = record.last_used
                self.predates_us = self.predates_us if self.started else stored.started != record.started
                self.started, self._due = stored.started, time.monotonic() + REFRESH_SECONDS

    async def withdraw(self) -> None:
        """Takes our entry back, when the dial that it was made for has started nothing."""
        async with self._writing:
            if self.started and not self.predates_us:
                with suppress(AgentCoreError, OSError):
                    await asyncio.to_thread(
                        sessions.forget, self._destination.target, self._destination.session_id
                    )
                self.start_over()

    async def was_used_by_another(self, since: float) -> bool:
        records = await asyncio.to_thread(sessions.readable)
        used = (record.last_used for record in records if self._destination.is_at(record))
        return any(moment > since and moment != self._written for moment in used)

    async def settle(self) -> None:
        """Waits for a write that is under way."""
        async with self._writing:
            pass

    def start_over(self) -> None:
        if self.started:
            self.started, self.predates_us, self._due = None, False, float("-inf")
