"""What this machine has on disk of one session: its entry, while its VM may run, and others' stops."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentcore_kernel.account import sessions, targets, vm_notes
from agentcore_kernel.account.sessions import NameTakenError, SessionRecord
from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.caller import current_caller
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import Lifetime, Owner
from agentcore_kernel.vm.news import News
from agentcore_kernel.vm.stopping import was_used_since

REFRESH_SECONDS = 30
# How long a close waits to hear the target's idle limit, for the session's next client.
READING_SECONDS = 2


class Record:
    def __init__(
        self, destination: Destination, lifetime: Lifetime, news: News, on_stop: Callable[[], None]
    ) -> None:
        self.destination, self.notes = destination, VmNotes(destination.target, destination.session_id)
        self.stops = self.notes.stops()
        # As we last wrote it, and as it was before we came.
        self.entry: SessionRecord | None = None
        self._earlier: SessionRecord | None = None
        self._lifetime, self._news, self._on_stop = lifetime, news, on_stop
        self._name, self._writing = destination.settings.name, asyncio.Lock()
        # After a stop, another session may take the name.
        self._needs_name = True
        self._reading: asyncio.Task[None] | None = None
        self._fingerprint: str | None = None
        self._was_shared = False
        self._protocol: str | None = None
        # A URL's holder can't stop the VM. Whoever made the URL has it on record.
        self._due = float("inf" if destination.settings.presigned_url else "-inf")

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @property
    def presumed_owner(self) -> Owner:
        """Of the VM that a first dial reaches."""
        if self._earlier:
            return Owner.OTHER
        return Owner.US if self.destination.is_fresh or self.stops else Owner.UNKNOWN

    @property
    def unseen_since(self) -> float | None:
        """While the VM is out of sight: any use after that is another client's."""
        if self.entry and self._lifetime.is_out_of_sight:
            return max(self._lifetime.seen_at, self.entry.last_used)
        return None

    def is_shared(self) -> bool:
        """Whether another client here has used the session while we were away."""
        return was_used_since(self.destination, self.unseen_since)

    def look_for_stop(self) -> None:
        if new_stops := self.notes.stops() - self.stops:
            self.stops = self.stops | new_stops
            self._start_over()
            self._on_stop()

    def shows_new_vm(self, description: bytes, tasks: Tasks, *, is_told: bool = False) -> bool | None:
        """Notes the VM's fingerprint. None means that there is no earlier one to compare it with."""
        known, self._fingerprint = self._fingerprint, hashlib.sha256(description).hexdigest()[:16]
        # The session's next client must hear of a new VM, unless someone has been told of it now.
        names = ["last_met", *["fingerprint"] * bool(is_told or self._news.caller or not known)]
        if self.entry and any(getattr(self.entry, name) != self._fingerprint for name in names):
            tasks.start(self._amend(**dict.fromkeys(names, self._fingerprint)))
        is_new = known != self._fingerprint if known else None
        if is_new and self._was_shared:
            self._lifetime.disown()
        self._was_shared = False
        return is_new

    async def refresh(self) -> None:
        """Raises if another session has the name."""
        async with self._writing:
            self._was_shared |= self.is_shared()
            if not self.is_due:
                return
            record = replace(self.destination.record(), name=self._name)
            try:
                earlier, entry = await asyncio.to_thread(sessions.remember, record, self._needs_name)
            except NameTakenError:
                raise
            except (AgentCoreError, OSError) as error:
                self._due = float("inf")
                self._news.tell(
                    Notice(f"Session {record.session_id} is not recorded, so no list has it. {error}")
                )
                return
            if not self.entry:
                self._earlier = earlier
                self._lifetime.seen_at = (earlier or entry).last_used
                await asyncio.to_thread(vm_notes.sweep)
            self._fingerprint = self._fingerprint or entry.fingerprint
            self._lifetime.idle_limit = entry.idle_limit or self._lifetime.idle_limit
            self.entry, self._name, self._due = entry, None, time.monotonic() + REFRESH_SECONDS

    async def give_name(self, name: str) -> None:
        self._name, self._due = name, float("-inf")
        if self.entry:
            await self.refresh()

    def learn_idle_limit(self, tasks: Tasks) -> None:
        """In the background, once for a session. Only AWS credentials can read it."""
        is_readable = self.destination.settings.auth_kind != "bearer" and not self.destination.is_local
        if is_readable and self.entry and not (self.entry.idle_limit or self._reading):
            self._reading = tasks.start(self._read_idle_limit())

    async def with_agent(self, settings: Settings) -> Settings:
        """A session keeps the protocol and the app that it was last given."""
        given = {name: getattr(settings, name) for name in settings.given & set(sessions.AGENT_FACTS)}
        known = {name: getattr(self.destination.settings, name) for name in sessions.AGENT_FACTS}
        if (facts := known | given) != known:
            self.destination = replace(self.destination, settings=replace(self.destination.settings, **facts))
            await self._amend(**facts)
        return replace(settings, **facts)

    async def protocol(self) -> str | None:
        """What the agent speaks, if we may read that."""
        destination = self.destination
        if destination.address.arn.kind == "harness":
            return "http"
        if self._protocol is None and not (destination.is_local or destination.settings.presigned_url):
            self._protocol = await asyncio.to_thread(self._read_protocol)
        return self._protocol or None

    async def withdraw(self) -> None:
        """Takes our entry back, when the dial that it was made for has started nothing."""
        async with self._writing:
            if self.entry and not self._earlier:
                with suppress(AgentCoreError, OSError):
                    await asyncio.to_thread(sessions.forget, self.entry.target, self.entry.session_id)
                self._start_over()

    async def sign_off(self, was_running: bool) -> None:
        if self._reading and self.entry:
            await asyncio.wait([self._reading], timeout=READING_SECONDS)
        await (self._amend(last_used=self._lifetime.seen_at) if was_running else self.settle())

    async def settle(self) -> None:
        """Waits for a write that is under way, or whose task has yet to take its first step."""
        await asyncio.sleep(0)
        async with self._writing:
            pass

    async def _read_idle_limit(self) -> None:
        # Nobody waits for this, so nobody is asked for a code.
        current_caller.set(None)
        arn, profile = self.destination.address.arn, self.destination.settings.profile
        limit = await asyncio.to_thread(targets.idle_limit, arn, profile)
        self._lifetime.idle_limit = limit or self._lifetime.idle_limit
        await self._amend(idle_limit=self._lifetime.idle_limit)

    def _read_protocol(self) -> str | None:
        settings = self.destination.settings
        if settings.auth_kind == "bearer":
            # AWS credentials may be at hand, but are not worth asking for an MFA code.
            current_caller.set(None)
        return targets.protocol(self.destination.address.arn, settings.profile)

    async def _amend(self, **facts: Any) -> None:
        async with self._writing:
            if self.entry:
                self.entry = replace(self.entry, **facts)
                with suppress(AgentCoreError, OSError):
                    started = await asyncio.to_thread(sessions.amend, self.entry, facts)
                    if self.entry and self.entry.started != started:
                        self.entry = replace(self.entry, started=started)
                        self._lifetime.notify()

    def _start_over(self) -> None:
        if self.entry:
            self._name, self._needs_name, self._due = self.entry.name, False, float("-inf")
            self.entry = self._earlier = self._reading = self._fingerprint = None
