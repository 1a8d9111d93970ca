"""Starting the processes of one act, and seeing that they end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import CellInterruptedError, CellTimeoutError, LinkError, ShellLostError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.helper.channel import REST_SECONDS, WAITING_SECONDS, NoAnswerError
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.helper.process import RemoteProcess, Stage
from agentcore_kernel.vm.lifetime import VmState
from agentcore_kernel.wire.link_state import Phase

if TYPE_CHECKING:
    from agentcore_kernel.shell.cells.remote import RemoteShell

# How long control is kept for a kill to take effect, if the link is up.
KILL_SECONDS = 5
# By then a helper that has begun a process has also said hello.
ANSWER_SECONDS = 0.5
# A timeout doesn't count the opening of a second shell, unless that takes longer than this.
OPENING_SECONDS = 20


class Launcher:
    def __init__(self, helper: Helper, shell: "Callable[[], RemoteShell | None]", context: Context) -> None:
        """`shell` gives the cells' shell, which may be opened meanwhile."""
        self.vm, self.context = helper.vm, context
        self._helper, self._shell = helper, shell

    @property
    def is_online(self) -> bool:
        return (self._leading_shell or self._helper).state.value.phase is Phase.CONNECTED

    @property
    def awaits_start(self) -> bool:
        """Whether a VM may have to start first, which no timeout counts."""
        return self.vm.lifetime.state in (VmState.NEW, VmState.STARTING)

    @property
    def _leading_shell(self) -> "RemoteShell | None":
        return self._shell() if self.context.shell else None

    async def arrive(self, process: RemoteProcess | None = None) -> None:
        """Returns once we are on the VM, however long that takes to start. `process` may have begun."""
        if self.context.shell or self._helper.has_opened:
            return

        def start_early(exchange: Exchange) -> None:
            if process and process.stage is Stage.NEW:
                exchange.start_early(process, self.context)

        try:
            await self._helper.reach(start_early=start_early)
        except NoAnswerError:
            await self._fall_back(process)
        except asyncio.CancelledError:
            if process and process.stage is Stage.SENT:
                await self._withdraw_early_order()
            raise

    async def start(self, process: RemoteProcess) -> None:
        """Returns once it runs. It goes on beside the cells, so the helper needs a shell of its own."""
        tries = 1 if self.vm.destination.settings.presigned_url else WAITING_SECONDS // REST_SECONDS
        try:
            await self.arrive(process)
            for tried in range(tries):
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
            async with self.limiting(process, None if self.awaits_start else timeout):
                await self.arrive(process)
            allowance = OPENING_SECONDS if self.is_online and not self._helper.has_opened else 0
            async with self.limiting(process, timeout and timeout + allowance, timeout):
                if not await self._send(process):
                    from agentcore_kernel.shell.cells.borrowing import BorrowedHelper

                    assert self._leading_shell
                    borrowed = await stack.enter_async_context(BorrowedHelper(self._leading_shell))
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

    async def _withdraw_early_order(self) -> None:
        """If the helper is there, the process is killed as usual. Otherwise the order would run late."""
        link = self._helper.link
        assert link
        waiting = self.vm.tasks.start(link.waits_in_vain(lambda: self._helper.has_opened, ANSWER_SECONDS))
        await asyncio.wait([waiting], timeout=KILL_SECONDS)
        if not self._helper.has_opened:
            self.vm.free(link, "The command was given up before the VM answered.")

    async def _send(self, process: RemoteProcess) -> bool:
        """Returns False if the helper can have no shell beside the cells'."""
        if process.command.needs_folder:
            self.context.check_folder()
        with suppress(NoAnswerError):
            while process.stage is Stage.NEW:
                await (await self._helper.reach()).start(process, self.context)
            return True
        await self._fall_back(process)
        return False

    async def _fall_back(self, process: RemoteProcess | None) -> None:
        """There is no helper. Raises unless the cells' shell is there to go on with."""
        if process and process.error:
            raise process.error
        if (shell := self._shell()) and not self.context.shell:
            self.context.shell = (await shell.context()).shell
        link = shell.driver and shell.driver.link if shell else self._helper.link
        if link and link.phase is Phase.ENDED:
            raise ShellLostError(f"{link.state.value.detail} The command did not run.")
        if not (link and link.active and shell):
            self.vm.check_open()
            raise link.error if link else LinkError("The shell was detached.")
