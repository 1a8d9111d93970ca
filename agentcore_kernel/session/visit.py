"""A short stay on the VM of a recorded session, for its files. It lives on the loop thread."""

import asyncio
import atexit
import errno
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from agentcore_kernel.account import sessions
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.errors import UsageError
from agentcore_kernel.files.chores import ChoreWork, do_chores
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client
from agentcore_kernel.session.destination import Destination, flags_of
from agentcore_kernel.session.launcher import Launcher
from agentcore_kernel.settings import Settings
from agentcore_kernel.shell.events import Sink
from agentcore_kernel.waiting import Tasks, ignore
from agentcore_kernel.wire.link_state import LinkState, Phase

T = TypeVar("T")

# A connection keeps the VM billed.
IDLE_SECONDS = 30
# Somebody waits for each piece of work, so a link that is down is soon given up.
RETRY_SECONDS = 30
EXIT_SECONDS = 3


class NotRecordedError(UsageError, FileNotFoundError):
    errno = errno.ENOENT


def find_record(session_id: str) -> SessionRecord:
    """May block."""
    found = [record for record in sessions.recorded() if record.session_id == session_id]
    if len(found) > 1:
        raise UsageError(
            f"Session {session_id} is recorded on several targets. Use a `Shell` with one of them."
        )
    if not found:
        raise NotRecordedError(
            f"No session {session_id!r} is recorded, so nothing was dialled. It was stopped, or was not "
            "opened from this machine. `agentcore-kernel sessions` lists the whole ids."
        )
    return found[0]


class Visit:
    """It connects for a piece of work, and lets go when it is idle or its link drops.

    It never wakes its session, so no stop is ever undone by it.
    """

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._client: Client | None = None
        self._workers, self._arriving, self._tasks = 0, asyncio.Lock(), Tasks()
        self._idling: asyncio.TimerHandle | None = None

    @property
    def is_connected(self) -> bool:
        return bool(self._client and self._client.state.value.active)

    async def do(self, work: ChoreWork[T], sink: Sink = ignore) -> T:
        self._workers += 1
        if self._idling:
            self._idling.cancel()
        try:
            return await do_chores(self._arrive, work, sink)
        finally:
            self._workers -= 1
            if not self._workers:
                seconds = IDLE_SECONDS if self._is_online else 0
                self._idling = asyncio.get_running_loop().call_later(seconds, self._let_go_in_background)

    async def let_go(self) -> None:
        if closing := self._let_go_in_background():
            await closing

    @property
    def _is_online(self) -> bool:
        return bool(self._client and self._client.state.value.phase is Phase.CONNECTED)

    async def _arrive(self) -> Launcher:
        async with self._arriving:
            if not (self._client and self.is_connected):
                await self.let_go()
                self._client = Client(*await asyncio.to_thread(self._find))
                self._client.state.watch(self._on_link_state)
                _present.add(self)
            session, shell = self._client.prepare()
            # From here on the session sees any stop, and an earlier one has removed the record.
            await asyncio.to_thread(find_record, self._session_id)
            await shell.identify()
            return Launcher(session, shell, RETRY_SECONDS)

    def _find(self) -> tuple[Settings, Destination]:
        recorded = Settings.load(**flags_of(find_record(self._session_id)))
        settings = replace(recorded, shell_id=None, detach_after=None, journal=False, retry_for=RETRY_SECONDS)
        return settings, Destination.find(settings)

    def _on_link_state(self, state: LinkState) -> None:
        client = self._client
        if state.phase is Phase.RECONNECTING and not self._workers and client and client.shell:
            # The VM may have ended, and a dial would start another.
            assert client.shell.driver
            client.shell.driver.link.detach()
            self._let_go_in_background()

    def _let_go_in_background(self) -> "asyncio.Task[None] | None":
        if not (client := self._client):
            return None
        self._client = None
        _present.discard(self)
        return self._tasks.start(client.close(may_dial=False))


_present: set[Visit] = set()


@atexit.register
def _let_go_of_all() -> None:
    for leaving in [loop.submit(visit.let_go()) for visit in list(_present)]:
        with suppress(TimeoutError):
            leaving.result(EXIT_SECONDS)
