"""Starting processes beside a client's cells, and seeing that they end."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from agentcore_kernel.base.errors import CellInterruptedError, CellTimeoutError, LinkError, ShellLostError
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.process import RemoteProcess, Stage
from agentcore_kernel.shell.cells.borrowing import borrowed_helper
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.vm.vm import Session
from agentcore_kernel.wire.link_state import Phase

# How long control is kept for a kill to take effect, if the link is up.
KILL_SECONDS = 5
# A timeout doesn't count the opening of the helper, unless that takes longer than this.
OPENING_SECONDS = 20


class Launcher:
    def __init__(self, session: Session, shell: RemoteShell, retry_for: float) -> None:
        self._session, self._shell, self._retry_for = session, shell, retry_for

    @property
    def session_id(self) -> str:
        return self._session.session_id

    @property
    def is_online(self) -> bool:
        return self._shell.state.value.phase is Phase.CONNECTED

    async def start(self, process: RemoteProcess) -> None:
        """Returns once it runs. It goes on beside the cells, so the helper needs a shell of its own."""
        try:
            await self._send(process, self._session.helper.reach)
            await process.until_started()
        except NoAnswerError:
            self._raise_if_offline()
            why = self._session.helper.problem or "A presigned URL opens one shell only."
            raise LinkError(
                f"A process that runs beside the cells needs a second shell, and none could be had. {why} "
                "`exec` works without one."
            ) from None
        except asyncio.CancelledError:
            process.abandon(CellInterruptedError("The process was interrupted."))
            raise

    @asynccontextmanager
    async def running(self, process: RemoteProcess, timeout: float | None = None) -> AsyncIterator[None]:
        """It is on its way when the block begins, and is killed if it outlasts the block."""
        async with AsyncExitStack() as stack:

            async def send() -> None:
                try:
                    await self._send(process, self._session.helper.reach)
                except NoAnswerError:
                    self._raise_if_offline()
                    borrowed = await stack.enter_async_context(borrowed_helper(self._shell, self._retry_for))
                    await self._send(process, borrowed.reach)

            allowance = OPENING_SECONDS if self.is_online and not self._session.helper.has_opened else 0
            async with self.limiting(process, timeout and timeout + allowance, timeout):
                await send()
            async with self.limiting(process, timeout):
                yield
            await self.kill(process)

    @asynccontextmanager
    async def limiting(
        self, process: RemoteProcess, seconds: float | None, stated: float | None = None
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
        killing = self._session.tasks.start(process.kill())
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

    async def _send(self, process: RemoteProcess, reach: Callable[[], Awaitable[Exchange]]) -> None:
        identity = await self._shell.identify()
        while process.stage is Stage.NEW:
            await (await reach()).start(process, identity)

    def _raise_if_offline(self) -> None:
        link = self._shell.driver and self._shell.driver.link
        if link and link.phase is Phase.ENDED:
            raise ShellLostError(f"{link.state.value.detail} The command did not run.")
        if link and not link.active:
            raise link.error
