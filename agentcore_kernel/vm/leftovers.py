"""Ends shells that nobody wants any more, since each takes up one of the service's ten."""

import asyncio
from collections.abc import Callable

from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.link_state import LinkState, Phase

TRIES = 3
LOOK_EVERY = 0.05
# How long a close waits for its shells to be freed, and a first dial for other clients' leftovers.
PATIENCE_SECONDS = 10


class Leftovers:
    """A shell is noted until the service confirms its end, so that the next client can finish the job."""

    def __init__(self, notes: VmNotes, tasks: Tasks, open_link: Callable[[str], Link]) -> None:
        self._notes, self._tasks, self._open_link = notes, tasks, open_link
        self._links: set[Link] = set()
        self._freeing: dict[str, asyncio.Task[None]] = {}

    def free(self, shell_id: str, connection: Connection | None = None) -> None:
        self._notes.add_leftover(shell_id)
        self._freeing[shell_id] = task = self._tasks.start(self._free(shell_id, connection))
        task.add_done_callback(
            lambda _: self._freeing.pop(shell_id) if self._freeing.get(shell_id) is task else None
        )

    def free_noted(self, but: set[str]) -> None:
        for shell_id in self._notes.leftovers() - but - self._freeing.keys():
            self.free(shell_id)

    async def wait(self, shell_id: str | None = None, seconds: float | None = None) -> None:
        """Until one shell, or all, have been dealt with."""
        if tasks := [task for name, task in self._freeing.items() if shell_id in (None, name)]:
            await asyncio.wait(tasks, timeout=seconds)

    async def wait_while_going_well(self) -> None:
        """Until all have been dealt with, or a dial has failed."""
        for _ in range(int(PATIENCE_SECONDS / LOOK_EVERY)):
            if self._freeing and not any(link.state.value.detail for link in self._links):
                await self.wait(seconds=LOOK_EVERY)

    async def _free(self, shell_id: str, connection: Connection | None) -> None:
        for _ in range(TRIES):
            connection = connection or await self._connect(shell_id)
            if not connection:
                return
            if await connection.end_shell():
                self._notes.remove_leftover(shell_id)
                return
            connection = None

    async def _connect(self, shell_id: str) -> Connection | None:
        link = self._open_link(shell_id)
        link.gives_up_early = False
        self._links.add(link)
        link.start()
        await link.changes.until(lambda: link.connected or not link.active)
        self._links.remove(link)
        return link.halt(LinkState(Phase.ENDED))
