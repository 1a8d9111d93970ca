"""A short stay on the VM of a recorded session, for its files. It lives on the loop thread."""

import asyncio
import atexit
import errno
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from agentcore_kernel.account import sessions
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.base.events import Sink
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.base.waiting import Tasks, ignore
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.launcher import Launcher
from agentcore_kernel.files.chores import ChoreWork, do_chores
from agentcore_kernel.vm.destination import Destination, flags_of
from agentcore_kernel.wire.link_state import LinkState, Phase

T = TypeVar("T")

# A connection keeps the VM billed.
IDLE_SECONDS = 60
# A third of the service's default life for a VM with no connection.
RESTING_SECONDS = 300
# Somebody waits for each piece of work, so a VM that can't be reached is soon given up.
RETRY_SECONDS = 30
EXIT_SECONDS = 3

DROPPED = "The link to the VM dropped, so this may not have been done. Try again."


class NotRecordedError(UsageError, FileNotFoundError):
    errno = errno.ENOENT


class NotConnectedError(UsageError):
    """The user must ask to connect."""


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


class Presence(Enum):
    ABSENT = auto()
    CONNECTED = auto()
    RESTING = auto()  # we let go of a link that worked, so lately that the VM is taken to be running
    LOST = auto()  # the link dropped or failed, perhaps because the VM ended


class Visit:
    """It connects for a piece of work, and lets go when it is idle.

    It never wakes its session, so it undoes no stop. Nor does it redial after a drop: the work then fails.
    """

    def __init__(self, find: Callable[[], SessionRecord]) -> None:
        """`find` may block, and raises NotRecordedError once the VM was stopped."""
        self._find_record = find
        self._client: Client | None = None
        # How we last left, and when. A laptop's sleep must count.
        self._left = (Presence.ABSENT, 0.0)
        self._workers, self._arriving, self._tasks = 0, asyncio.Lock(), Tasks()
        self._idling: asyncio.TimerHandle | None = None

    @property
    def presence(self) -> Presence:
        """Any thread may read it."""
        how, when = self._left
        if client := self._client:
            return Presence.CONNECTED if client.state.value.active else Presence.LOST
        return Presence.ABSENT if how is Presence.RESTING and time.time() - when > RESTING_SECONDS else how

    def check_may_dial(self) -> None:
        """Raises unless the VM is taken to be running."""
        if self.presence not in (Presence.CONNECTED, Presence.RESTING):
            raise NotConnectedError("The VM is not connected, so nothing was done.")

    async def do(self, work: ChoreWork[T], sink: Sink = ignore, *, is_asked: bool = True) -> T:
        """Unless the user has asked to connect, it dials only a VM that is taken to be running."""
        self._workers += 1
        if self._idling:
            self._idling.cancel()
        try:
            return await do_chores(partial(self._arrive, is_asked), work, sink)
        finally:
            self._workers -= 1
            if not self._workers:
                seconds = IDLE_SECONDS if self.presence is Presence.CONNECTED else 0
                self._idling = asyncio.get_running_loop().call_later(seconds, self._let_go_in_background)

    async def let_go(self) -> None:
        if closing := self._let_go_in_background():
            await closing

    async def _arrive(self, is_asked: bool) -> Launcher:
        async with self._arriving:
            if is_new := self.presence is not Presence.CONNECTED:
                await self.let_go()
                found = await asyncio.to_thread(self._find)
                if not is_asked:
                    self.check_may_dial()
                self._client = Client(*found)
                self._client.state.watch(partial(self._on_link_state, self._client))
                _present.add(self)
            assert self._client
            session, shell = self._client.prepare()
            if is_new:
                # From here on the session sees any stop, and an earlier one has removed the record.
                await asyncio.to_thread(self._find_record)
            await shell.identify()
            return Launcher(session, shell, RETRY_SECONDS)

    def _find(self) -> tuple[Settings, Destination]:
        recorded = Settings.load(**flags_of(self._find_record()))
        settings = replace(recorded, shell_id=None, detach_after=None, journal=False, retry_for=RETRY_SECONDS)
        return settings, Destination.find(settings)

    def _on_link_state(self, client: Client, state: LinkState) -> None:
        if state.phase is Phase.RECONNECTING and client is self._client:
            assert client.shell and client.shell.driver
            client.shell.driver.link.fail(LinkError(DROPPED))
            self._let_go_in_background()

    def _let_go_in_background(self) -> "asyncio.Task[None] | None":
        if not (client := self._client):
            return None
        is_online = client.state.value.phase is Phase.CONNECTED
        self._left, self._client = (Presence.RESTING if is_online else Presence.LOST, time.time()), None
        _present.discard(self)
        return self._tasks.start(self._close(client))

    async def _close(self, client: Client) -> None:
        if client.session:
            await client.session.helper.end_processes(LinkError(DROPPED))
        await client.close(may_dial=False)


_present: set[Visit] = set()


@atexit.register
def _let_go_of_all() -> None:
    for leaving in [loop.submit(visit.let_go()) for visit in list(_present)]:
        with suppress(TimeoutError):
            leaving.result(EXIT_SECONDS)
