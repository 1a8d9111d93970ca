"""The VMs whose files the server may reach."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentcore_kernel.account import sessions
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.visit import NotRecordedError, visitor_to
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.wire.link_state import Phase

T = TypeVar("T")

REPLACED = (
    "That VM had ended, and its files are gone. Connecting has started a new VM, which is billed until it "
    "is stopped or expires."
)


class NotConnectedError(UsageError):
    """The user must ask to connect."""


def vm_name(record: SessionRecord) -> str:
    """A session's next VM has another, so that no open file follows it there."""
    return hashlib.sha256(repr((record.target, record.session_id, record.started)).encode()).hexdigest()[:10]


def find_vm(name: str) -> SessionRecord:
    """May block."""
    for record in sessions.recorded():
        if vm_name(record) == name:
            return record
    raise NotRecordedError("That VM was stopped or has ended, and its files are gone.")


def presence_of(client: Client | None) -> str:
    """As api.ts has it. Resting means that we let go so lately that the VM is taken to be running."""
    if not client:
        return "absent"
    if (state := client.state.value).phase is not Phase.DETACHED:
        return "connected" if state.active else "lost"
    lifetime = client.lifetime
    return "resting" if lifetime.may_run and lifetime.unseen_seconds < lifetime.idle_limit / 3 else "absent"


class Vm:
    def __init__(self, record: SessionRecord) -> None:
        self._client, self._started = visitor_to(record), record.started

    @classmethod
    async def named(cls, name: str) -> "Vm":
        return cls(await asyncio.to_thread(find_vm, name))

    def check_may_dial(self) -> None:
        if presence_of(self._client) not in ("connected", "resting"):
            raise NotConnectedError("The VM is not connected, so nothing was done.")

    async def do(
        self, operation: Callable[..., Awaitable[T]], *arguments: Any, is_asked: bool = False, **keywords: Any
    ) -> T:
        """Does one of files/operations.py. `is_asked` says that the user has asked to connect."""

        async def work() -> T:
            if not is_asked:
                self.check_may_dial()
            await self._arrive()
            return await self._client.do_chores(lambda chores: operation(chores, *arguments, **keywords))

        return await asyncio.wrap_future(loop.submit(work()))

    async def _arrive(self) -> None:
        """Raises unless the helper answers, and is on this very VM."""
        await (await self._client.launcher()).arrive()
        helper = self._client.prepare()
        try:
            # Another request may have begun the dial.
            await helper.reach()
        except NoAnswerError:
            raise LinkError(helper.state.value.detail or "The VM could not be reached.") from None
        await helper.vm.record.settle()
        if (entry := helper.vm.record.entry) and entry.started != self._started:
            raise NotRecordedError(REPLACED)
