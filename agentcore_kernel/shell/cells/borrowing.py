"""A helper that runs for a while in the cells' shell, for when it can't have a shell of its own."""

import asyncio

from agentcore_kernel.base.errors import AgentCoreError, ShellLostError
from agentcore_kernel.base.events import Ended, Event, Notice
from agentcore_kernel.base.waiting import Changes
from agentcore_kernel.helper.delivery import Greeted
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.starter import helper_command
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.wire.link_state import LinkState, Phase

# How long its user waits for the last processes to be killed, and then for the shell to be back.
LEAVING_SECONDS = 2


class BorrowedHelper:
    """It waits its turn among the cells, and later ones wait for it."""

    def __init__(self, shell: RemoteShell) -> None:
        self._shell, self._changes = shell, Changes()
        self._exchange = Exchange(self, shell.vm.timing.retry_for, self._changes)
        # The dot tells us that typing will reach it.
        command = helper_command('"$__ack_path"', login="''")
        self._cell = shell.start(Launch.request(f"\\builtin printf .; {command} <&47"), self._take)
        self._cell.outcome.add_done_callback(self._on_end)
        self._unwatch = shell.state.watch(self._on_link_state)
        # That of the link when we last said hello.
        self._generation = 0

    @property
    def round_trip(self) -> float:
        return self._shell.driver.link.quickest_round_trip if self._shell.driver else 0

    def type(self, keys: bytes) -> None:
        self._cell.type(keys)

    def type_hello(self, keys: bytes) -> None:
        self._cell.type(keys)

    def meet(self, greeted: Greeted) -> bool:
        return False

    async def reach(self) -> Exchange:
        await self._changes.until(lambda: self._exchange.is_live or self._cell.outcome.done())
        if self._cell.outcome.done():
            raise self._failure()
        return self._exchange

    async def __aenter__(self) -> "BorrowedHelper":
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._exchange.settle(LEAVING_SECONDS)
        finally:
            self._cell.interrupt()
        await asyncio.wait([self._cell.outcome], timeout=LEAVING_SECONDS)

    def _take(self, event: Event) -> None:
        driver = self._shell.driver
        assert driver
        if isinstance(event, bytes | Notice) and not self._generation:
            self._generation = driver.link.generation
            self._exchange.connect()
        if isinstance(event, bytes):
            self._exchange.receive(event)

    def _on_link_state(self, state: LinkState) -> None:
        driver = self._shell.driver
        if state.phase is not Phase.CONNECTED:
            self._exchange.disconnect()
        elif driver and 0 < self._generation < driver.link.generation:
            self._generation = driver.link.generation
            self._exchange.connect()

    def _on_end(self, _: "asyncio.Future[Ended]") -> None:
        self._unwatch()
        self._exchange.disconnect()
        self._exchange.abandon_all(self._failure())

    def _failure(self) -> AgentCoreError:
        error = self._cell.outcome.exception()
        if isinstance(error, AgentCoreError):
            return error
        return ShellLostError("What ran the process on the VM has ended.")
