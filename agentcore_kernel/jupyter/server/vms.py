"""The VMs whose files the server may reach."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from agentcore_kernel.account import sessions
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.base import loop
from agentcore_kernel.client.visit import NotRecordedError, Presence, Visit
from agentcore_kernel.jupyter.server.uploads import Uploads

T = TypeVar("T")


def vm_name(record: SessionRecord) -> str:
    """A session that is stopped and started again has another, so that no open file follows it there."""
    return hashlib.sha256(repr((record.target, record.session_id, record.started)).encode()).hexdigest()[:10]


def find_vm(name: str) -> SessionRecord:
    """May block."""
    for record in sessions.recorded():
        if vm_name(record) == name:
            return record
    raise NotRecordedError("That VM was stopped, and its files are gone.")


class Vm:
    def __init__(self, name: str) -> None:
        self.visit = Visit(partial(find_vm, name))

    async def do(
        self, operation: Callable[..., Awaitable[T]], *arguments: Any, is_asked: bool = False, **keywords: Any
    ) -> T:
        """Does one of files/operations.py. `is_asked` says that the user has asked to connect."""
        work = self.visit.do(lambda chores: operation(chores, *arguments, **keywords), is_asked=is_asked)
        return await asyncio.wrap_future(loop.submit(work))


class Vms:
    """It lives on the server's loop."""

    def __init__(self) -> None:
        self.uploads = Uploads()
        self._known: dict[str, Vm] = {}

    async def get(self, name: str) -> Vm:
        if name not in self._known:
            await asyncio.to_thread(find_vm, name)
        return self._known.setdefault(name, Vm(name))

    def presence_on(self, name: str) -> Presence:
        return self._known[name].visit.presence if name in self._known else Presence.ABSENT
