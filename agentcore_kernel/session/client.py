"""One shell from its settings. The kernel, the magic, the library and the CLI all work through it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from agentcore_kernel.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.files import download, upload
from agentcore_kernel.session import loop
from agentcore_kernel.session.destination import Destination, new_shell_id
from agentcore_kernel.session.job import Job
from agentcore_kernel.settings import Settings
from agentcore_kernel.shell.cells.remote import Options, RemoteShell
from agentcore_kernel.shell.events import Ended, Sink
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.terminal.terminal import Terminal
from agentcore_kernel.wire.address import Address
from agentcore_kernel.wire.connection import Connection, dial
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.link_state import LinkState, Observable, Phase
from agentcore_kernel.wire.pacing import Timing

T = TypeVar("T")


RECORD_USE_EVERY = 30


class Client:
    """Coroutines run on the loop thread. Methods that return a Job may be called from any."""

    def __init__(self, settings: Settings, place: Destination | None = None) -> None:
        self.settings, self.place = settings, place
        self.state = Observable(LinkState(Phase.DETACHED))
        self.shell: RemoteShell | None = None
        self.session_started: float | None = None
        self.size = (120, 30)
        self.timing = Timing(retry_delays=settings.retry_delays, retry_for=settings.retry_for)
        if settings.presigned_url:
            # The URL has expired long before the hour, so a renewal could only lose the link.
            self.timing = replace(self.timing, renew_when_idle=float("inf"))
        # Whether the user left the shell running on purpose, and has not used it since.
        self.was_left = False
        # Whether a VM may have been started.
        self.has_dialled = False
        self.on_recorded: Callable[[], None] = lambda: None
        self._terminals: WeakSet[Terminal] = WeakSet()
        self._finding = asyncio.Lock()
        self._recorded = float("-inf")
        self._recording: asyncio.Task[None] | None = None
        self._closed = False

    def job(self, work: Callable[[RemoteShell, Sink], Awaitable[T]]) -> Job[T]:
        async def with_shell(job: Job[T]) -> T:
            return await work(await self._shell(), job.emit)

        return Job(with_shell)

    def run(
        self,
        code: str,
        *,
        terminal_input: bool = False,
        timeout: float | None = None,
        variables: Mapping[str, str | Sequence[str]] | None = None,
    ) -> Job[Ended]:
        launch = Launch.cell(code, terminal_input=terminal_input)

        async def run_cell(job: Job[Ended]) -> Ended:
            shell = await self._shell()
            if variables:
                await shell.assign(variables)
            job.cell = shell.start(launch, job.emit, timeout or self.settings.timeout)
            return await job.cell.outcome

        return Job(run_cell)

    def connect(self) -> Job[None]:
        return self.job(RemoteShell.connect)

    def put(self, local: str, remote: str) -> Job[str]:
        return self.job(lambda shell, sink: upload.put(shell, local, remote, sink))

    def get(self, remote: str, local: str) -> Job[Path]:
        return self.job(lambda shell, sink: download.get(shell, remote, local, sink))

    def resize(self, columns: int, rows: int) -> None:
        self.size = (columns, rows)
        if self.shell:
            self.shell.resize(columns, rows)

    def new_terminal(self) -> Terminal:
        """A shell of its own on the same VM, which starts where the cells' shell is."""
        if self.settings.presigned_url:
            raise UsageError("A presigned URL opens one shell only. Run `bash` under `%%agentcore terminal`.")
        shell_id = new_shell_id("terminal")

        async def dial_terminal() -> Connection:
            shell = await self._shell()
            if not terminal.link.generation:
                terminal.setup = f"export LANG=${{LANG:-C.UTF-8}}; {await shell.share_environment()}"
            return await self.dial(replace(shell.address, shell_id=shell_id))

        terminal = Terminal(dial_terminal, self.timing)
        self._terminals.add(terminal)
        loop.soon(terminal.link.start)
        return terminal

    async def end_stray_shell(self, shell_id: str) -> None:
        """Frees a shell whose owner died without closing it."""
        address = replace((await self._shell()).address, shell_id=shell_id)
        link = Link(lambda: self.dial(address), self.timing, lambda _: None)
        settled = asyncio.Event()
        link.state.watch(lambda state: None if state.phase is Phase.CONNECTING else settled.set())
        link.start()
        await settled.wait()
        await link.end()

    async def detach(self) -> None:
        self.was_left = True
        if self.shell:
            await self.shell.detach()

    async def close(self) -> None:
        """Ends the terminals, and the shell unless the user named it."""
        if self.shell and not self.shell.options.named:
            await self.shell.say_farewell()
        self._closed = True
        closing = [terminal.link.end() for terminal in self._terminals]
        if self.shell:
            closing.append(self.shell.detach() if self.shell.options.named else self.shell.end())
        await asyncio.gather(*closing)
        if self._recording:
            await self._recording

    async def dial(self, address: Address) -> Connection:
        assert self.place
        if self._closed:
            # Work that outlives the close, such as a queued cell, would start a VM that nobody stops.
            raise LinkError("The shell was closed.")
        self.has_dialled = True
        auth = await asyncio.to_thread(self.place.auth)
        connection = await dial(await asyncio.to_thread(auth.upgrade, address), address, self.timing)
        self._record_use()
        return connection

    async def _shell(self) -> RemoteShell:
        self.was_left = False
        async with self._finding:
            if not self.shell:
                self.place = self.place or await asyncio.to_thread(Destination.find, self.settings)
                given = self.settings
                options = Options(
                    named=bool(given.shell_id or given.presigned_url),
                    journal=given.journal and not given.presigned_url,
                    control=not given.presigned_url,
                    detach_after=given.detach_after,
                    timing=self.timing,
                )
                self.shell = RemoteShell(self.dial, self.place.address, options, self.state)
                self.shell.size = self.size
        if self.state.value.phase is Phase.CONNECTED:
            self._record_use()
        return self.shell

    def _record_use(self) -> None:
        if time.monotonic() - self._recorded > RECORD_USE_EVERY and not self.settings.presigned_url:
            self._recorded = time.monotonic()
            self._recording = asyncio.create_task(self._record())

    async def _record(self) -> None:
        assert self.place and self.shell
        try:
            self.session_started = (await asyncio.to_thread(self.place.remember)).started
            self.on_recorded()
        except (AgentCoreError, OSError) as error:
            self._recorded = float("inf")
            self.shell.between_cells.notice(f"This session is not recorded, so stop it yourself. {error}")
