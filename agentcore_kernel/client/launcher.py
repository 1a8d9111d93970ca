"""Starting the processes of one act, and seeing that they end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import CellInterruptedError, CellTimeoutError, LinkError, ShellLostError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.helper.channel import REST_SECONDS, NoAnswerError
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.helper.process import RemoteProcess, Stage
from agentcore_kernel.wire.link_state import Phase

if TYPE_CHECKING:
    from agentcore_kernel.shell.cells.remote import RemoteShell

# How long control is kept for a kill to take effect, if the link is up.
KILL_SECONDS = 5
# A timeout doesn't count the opening of a second shell, unless that takes longer than this.
OPENING_SECONDS = 20
# How long a process that can't borrow the cells' shell waits for another to be free.
WAITING_SECONDS = 15


class Launcher:
    def __init__(self, helper: Helper, shell: "RemoteShell | None", context: Context) -> None:
        self.vm, self.context = helper.vm, context
        self._helper, self._shell = helper, shell

    @property
    def is_online(self) -> bool:
        return (self._shell or self._helper).state.value.phase is Phase.CONNECTED

    async def arrive(self, process: RemoteProcess | None = None) -> None:
        """Returns once we are on the VM, however long that takes to start. `process` may have begun."""
        if self._shell or self._helper.has_opened:
            return

        def start_early(exchange: Exchange) -> None:
            if process and process.stage is Stage.NEW:
                exchange.start_early(process, self.context)

        try:
            await self._helper.reach(start_early=start_early)
        except NoAnswerError:
            self._raise_if_offline(process)
            raise

    async def start(self, process: RemoteProcess) -> None:
        """Returns once it runs. It goes on beside the cells, so the helper needs a shell of its own."""
        try:
            await self.arrive(process)
            for tried in range(
                1 if self.vm.destination.settings.presigned_url else WAITING_SECONDS // REST_SECONDS
            ):
                if tried == 1:
                    tell(Notice("Waiting for a second shell to be free."))
                await asyncio.sleep(REST_SECONDS if tried else 0)
                if await self._send(process):
                    return await process.until_started()
        except asyncio.CancelledError:
            process.abandon(CellInterruptedError("The process was interrupted."))
            raise
        why = self._helper.state.value.detail or "A presigned URL opens one shell only."
        raise LinkError(
            f"A process that runs beside the cells needs a second shell, and none could be had. {why} "
            "`exec` works without one."
        )

    @asynccontextmanager
    async def running(self, process: RemoteProcess, timeout: float | None = None) -> AsyncIterator[None]:
        """It is on its way when the block begins, and is killed if it outlasts the block."""
        async with AsyncExitStack() as stack:
            async with self.limiting(process):
                await self.arrive(process)
            allowance = OPENING_SECONDS if self.is_online and not self._helper.has_opened else 0
            async with self.limiting(process, timeout and timeout + allowance, timeout):
                if not await self._send(process):
                    from agentcore_kernel.shell.cells.borrowing import borrowed_helper

                    assert self._shell
                    borrowed = await stack.enter_async_context(borrowed_helper(self._shell))
                    while process.stage is Stage.NEW:
                        await (await borrowed.reach()).start(process, self.context)
            async with self.limiting(process, timeout):
                yield
            await self.kill(process)

    @asynccontextmanager
    async def limiting(
        self, process: RemoteProcess, seconds: float | None = None, stated: float | None = None
    ) -> AsyncIterator[None]:
        """Kills the process if the block fails, is cancelled or takes longer than `seconds`."""
        try:
            async with asyncio.timeout(seconds) as limit:
                yield
        except BaseException:
            consequence = "It did not run." if process.stage is Stage.NEW else ""
            if not await self.kill(process):
                consequence = "The link is down, so if it runs, it will be killed on reconnect."
            if not limit.expired():
                raise
            late = f"The command was stopped after its limit of {stated or seconds:g} s. {consequence}"
            raise CellTimeoutError(late.strip()) from None

    async def kill(self, process: RemoteProcess) -> bool:
        """Returns whether it is known to have ended. If not, it fails, and is killed as soon as can be."""
        killing = self.vm.tasks.start(process.kill())
        try:
            for _ in range(KILL_SECONDS if process.stage is not Stage.NEW else 0):
                await asyncio.wait([killing], timeout=1)
                if killing.done() or not self.is_online:
                    break
            return process.stage in (Stage.NEW, Stage.OVER)
        finally:
            killing.cancel()
            process.abandon(
                CellInterruptedError(
                    "The process was killed, but the link was down, so its end was not seen."
                )
            )

    async def _send(self, process: RemoteProcess) -> bool:
        """Returns False if the helper can have no shell beside the cells'."""
        if process.command.needs_folder:
            self.context.check_folder()
        with suppress(NoAnswerError):
            while process.stage is Stage.NEW:
                await (await self._helper.reach()).start(process, self.context)
            return True
        self._raise_if_offline(process)
        return False

    def _raise_if_offline(self, process: RemoteProcess | None) -> None:
        if process and process.error:
            raise process.error
        link = self._shell.driver and self._shell.driver.link if self._shell else self._helper.link
        if link and link.phase is Phase.ENDED:
            raise ShellLostError(f"{link.state.value.detail} The command did not run.")
        if not (link and link.active and self._shell):
            self.vm.check_open()
            raise link.error if link else LinkError("The shell was detached.")
