"""One user's shell, from its settings. The kernel, the magic, the library and the CLI all work through it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import TypeVar

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import CLOSED, LinkError, UsageError
from agentcore_kernel.base.events import Arrival, Ended, Notice, Sink
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.base.waiting import Observable, ignore
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.launcher import Launcher
from agentcore_kernel.files.chores import ChoreWork, do_chores
from agentcore_kernel.shell.cells.opening import Found
from agentcore_kernel.shell.cells.remote import Options, RemoteShell
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.terminal.terminal import Terminal
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import Origin, VmState
from agentcore_kernel.vm.vm import Session
from agentcore_kernel.wire.address import new_shell_id
from agentcore_kernel.wire.frames import DEFAULT_SIZE
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.pacing import Timing

T = TypeVar("T")


class Use(Enum):
    OPEN = auto()
    LEFT = auto()  # detached by the user, so the shell and the VM outlive a close
    CLOSED = auto()


class StopRule(Enum):
    """The origins of a VM for which closing stops it."""

    NEVER = frozenset[Origin]()
    IF_STARTED = frozenset({Origin.STARTED, Origin.STARTED_EARLIER})
    # The user named both the session and its stop, and nothing shows that someone else started it.
    UNLESS_JOINED = frozenset({Origin.STARTED, Origin.STARTED_EARLIER, Origin.UNKNOWN})


class Client:
    """It lives on the loop thread. Other threads start its work as a Job."""

    def __init__(
        self,
        settings: Settings,
        destination: Destination | None = None,
        stop_rule: StopRule = StopRule.NEVER,
        origin: Origin | None = None,
        fresh_id: str | None = None,
    ) -> None:
        """`fresh_id` is for the session, if the settings name none."""
        self.settings, self.destination, self.stop_rule = settings, destination, stop_rule
        self.use = Use.OPEN
        self.state = Observable(LinkState(Phase.DETACHED))
        self.session: Session | None = None
        self.shell: RemoteShell | None = None
        # Called when the link, the session or `use` may have changed.
        self.on_change: Callable[[], None] = ignore
        self.timing = Timing(retry_delays=settings.retry_delays, retry_for=settings.retry_for)
        if settings.presigned_url:
            # The URL has expired long before the hour, so a renewal could only lose the link.
            self.timing = replace(self.timing, renew_when_idle=float("inf"))
        self._origin, self._fresh_id, self._size = origin, fresh_id, DEFAULT_SIZE
        self._finding = asyncio.Lock()
        self.state.watch(lambda _: self.on_change())

    @classmethod
    def for_program(cls, settings: Settings) -> "Client":
        """Closing it stops a VM that it started, unless the settings give a way to come back."""
        is_kept = settings.names_vm or settings.stop_on_close is False
        return cls(settings, stop_rule=StopRule.NEVER if is_kept else StopRule.IF_STARTED)

    @property
    def may_have_vm(self) -> bool:
        return bool(self.session and self.session.may_run)

    @property
    def shell_id(self) -> str | None:
        if self.shell:
            return self.shell.shell_id
        return self.destination.address.shell_id if self.destination else self.settings.shell_id

    @property
    def has_shell(self) -> bool:
        return bool(self.shell and self.shell.driver and self.shell.driver.link.phase is not Phase.ENDED)

    @property
    def stops_vm(self) -> bool:
        """Whether closing now would stop a VM."""
        session = self.session
        return (
            bool(session and session.may_run and session.origin in self.stop_rule.value)
            and self.use is not Use.LEFT
        )

    @property
    def keeps_shell(self) -> bool:
        """Whether closing now would leave the cells' shell running."""
        return self.use is Use.LEFT or self.settings.names_shell

    @property
    def started_vm(self) -> bool:
        """Whether a later client of the same kernel may take the VM for its own."""
        return bool(
            self.session and self.session.origin in (self.stop_rule.value | StopRule.IF_STARTED.value)
        )

    @property
    def shells_to_free(self) -> list[str]:
        kept = self.shell_id if self.keeps_shell else None
        return [shell_id for shell_id in self.session.held_shells if shell_id != kept] if self.session else []

    async def run(
        self,
        job: Job[Ended],
        launch: Launch,
        timeout: float | None = None,
        variables: Mapping[str, str | Sequence[str]] | None = None,
    ) -> Ended:
        shell = await self.wake()
        if variables:
            await shell.assign(variables)
        job.cell = shell.start(launch, job.emit, timeout or self.settings.timeout)
        return await job.cell.outcome

    async def connect(self) -> None:
        await (await self.wake()).connect()

    async def export(self, values: Mapping[str, str]) -> None:
        await (await self.wake()).assign(values, export=True)

    async def do_chores(self, work: ChoreWork[T], sink: Sink, timeout: float | None = None) -> T:
        """Work on the VM's files."""
        return await do_chores(lambda: self.launcher(sink), work, sink, timeout or self.settings.timeout)

    async def open_shell(self, sink: Sink) -> None:
        """Waits for no running cell. `sink` is told what a cell would be, such as that the shell is new."""
        shell = await self.wake()
        await shell.identify()
        shell.between_cells.flush(sink)

    async def launcher(self, sink: Sink) -> Launcher:
        await self.open_shell(sink)
        return Launcher(*self.prepare(), self.timing.retry_for)

    async def wake(self) -> RemoteShell:
        """Every act of the user starts here. Only such an act may start a VM that has ended."""
        async with self._finding:
            self.destination = self.destination or await asyncio.to_thread(
                Destination.find, self.settings, self._fresh_id
            )
        if self.use is Use.CLOSED:
            raise LinkError(CLOSED)
        session, shell = self.prepare()
        self._set_use(Use.OPEN)
        session.wake()
        return shell

    def prepare(self) -> tuple[Session, RemoteShell]:
        """Dials nothing. The destination must be known."""
        assert self.destination
        if not (self.session and self.shell):
            given = self.settings
            self.session = Session(
                self.destination, self.timing, self._origin, self._on_session_change, self._warn
            )
            options = Options(
                named=given.names_shell,
                journal=given.journal and not given.presigned_url,
                detach_after=given.detach_after,
            )
            self.shell = RemoteShell(self.session, self.destination.address.shell_id, options, self._announce)
            self.shell.size = self._size
            self.shell.state.watch(self.state.set)
        return self.session, self.shell

    def resize(self, columns: int, rows: int) -> None:
        self._size = (columns, rows)
        if self.shell:
            self.shell.resize(columns, rows)

    async def open_terminal(self, folder: str | None = None) -> Terminal:
        """A shell of its own on the same VM, which starts in `folder`, or where the cells' shell is."""
        if self.settings.presigned_url:
            raise UsageError("A presigned URL opens one shell only. Run `bash` under `%%agentcore terminal`.")
        use = self.use
        await self.wake()
        self._set_use(use)
        session, shell = self.prepare()
        is_first = session.state is VmState.NEW

        async def setup() -> str:
            start = f"cd -- {quote(folder)}" if folder else await shell.share_environment()
            return f"export LANG=${{LANG:-C.UTF-8}}; {start}"

        def describe() -> str:
            return (
                self._arrival(Found.NEW_SHELL)
                if is_first
                else f"This is a new shell, in session {session.session_id}."
            )

        return Terminal(session, new_shell_id("terminal"), setup, describe)

    async def run_exit_trap(self) -> None:
        if self.shell:
            await self.shell.run_exit_trap()

    async def detach(self) -> None:
        if self.use is Use.OPEN:
            self._set_use(Use.LEFT)
        if self.session and self.shell:
            await self.session.helper.end_processes(
                LinkError("The shell was detached, which ends processes.")
            )
            await self.shell.detach()

    async def close(self, *, keep_vm: bool = False, may_dial: bool = True) -> None:
        """Ends the terminals, the shell unless it is kept, and the VM if the stop rule says so."""
        if self.use is Use.CLOSED:
            return
        session, shell, keeps_shell = self.session, self.shell, self.keeps_shell
        if keep_vm or self.use is Use.LEFT:
            self.stop_rule = StopRule.NEVER
        self._set_use(Use.CLOSED)
        if not (session and shell):
            return
        await session.helper.end_processes(LinkError("The shell was closed, which ends processes."))
        if may_dial:
            await (shell.prepare_to_leave() if keeps_shell and not self.stops_vm else shell.run_exit_trap())
        kept = shell.driver.link if shell.driver and keeps_shell else None
        await session.close(stop_if=self.stop_rule.value, keep=kept, may_dial=may_dial)

    def _set_use(self, use: Use) -> None:
        if use is not self.use:
            self.use = use
            self.on_change()

    def _on_session_change(self) -> None:
        if self.session and self.session.state is VmState.ENDED:
            self.state.set(LinkState(Phase.ENDED, self.session.why_ended))
        self.on_change()

    def _warn(self, text: str) -> None:
        assert self.shell
        self.shell.between_cells.put(Notice(text))

    def _announce(self, found: Found) -> None:
        assert self.shell
        self.shell.between_cells.put(Arrival(self._arrival(found)))

    def _arrival(self, found: Found) -> str:
        assert self.session
        session, origin = f"session {self.session.session_id}", self.session.origin
        if found is Found.SHELL_WITH_STATE:
            return f"Joined {session}, and the shell that was running there."
        if origin is Origin.STARTED:
            return f"Started a new VM, with a new shell, as {session}."
        if origin is Origin.UNKNOWN:
            return f"This is a new shell, in {session}. AWS doesn't say whether its VM was already running."
        return f"Joined {session}, with a new shell. If its VM had expired, this is another."
