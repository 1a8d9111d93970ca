"""The VMs whose files the server may reach."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentcore_kernel.account import sessions
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.visit import NotRecordedError, key_of, visitor_to, visitors
from agentcore_kernel.vm.lifetime import USUAL_IDLE_LIMIT
from agentcore_kernel.wire.link_state import Phase

T = TypeVar("T")


class NotConnectedError(UsageError):
    """The user must ask to connect."""


def vm_name(record: SessionRecord) -> str:
    """A session that is stopped and started again has another, so that no open file follows it there."""
    return hashlib.sha256(repr((record.target, record.session_id, record.started)).encode()).hexdigest()[:10]


def find_vm(name: str) -> SessionRecord:
    """May block."""
    for record in sessions.recorded():
        if vm_name(record) == name:
            return record
    raise NotRecordedError("That VM was stopped, and its files are gone.")


def presence_of(client: Client | None) -> str:
    """As api.ts has it. Resting means that we let go so lately that the VM is taken to be running."""
    if not client:
        return "absent"
    if (state := client.state.value).phase is not Phase.DETACHED:
        return "connected" if state.active else "lost"
    lifetime = client.lifetime
    return "resting" if lifetime.may_run and lifetime.unseen_seconds < lifetime.idle_limit / 3 else "absent"


def describe(record: SessionRecord) -> dict[str, Any]:
    shown = ("target", "session_id", "name", "profile", "started", "last_used")
    return {key: getattr(record, key) for key in shown} | {
        "idle_limit": record.idle_limit or USUAL_IDLE_LIMIT,
        "vm": vm_name(record),
        "files": presence_of(visitors.get(key_of(record))),
    }


class Vm:
    def __init__(self, record: SessionRecord) -> None:
        self._client = visitor_to(record)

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
            return await self._client.do_chores(lambda chores: operation(chores, *arguments, **keywords))

        return await asyncio.wrap_future(loop.submit(work()))
