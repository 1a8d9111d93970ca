"""Each verb, once. The kernel, the magics, `Shell`, the command line and the server all adapt these.

A verb's own modules are imported when it is first used, so that a command starts quickly.
"""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import CLOSED, LinkError, UsageError
from agentcore_kernel.base.events import Ended, Notice
from agentcore_kernel.base.settings import Settings, time_limit
from agentcore_kernel.base.waiting import Observable, ignore
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.launcher import Launcher
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import Lifetime, Role
from agentcore_kernel.vm.news import how_to_enter
from agentcore_kernel.vm.stopping import StopReport
from agentcore_kernel.vm.vm import Vm
from agentcore_kernel.vm.watchdog import watchdog
from agentcore_kernel.wire.address import new_shell_id
from agentcore_kernel.wire.frames import DEFAULT_SIZE
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.pacing import Timing

if TYPE_CHECKING:
    from agentcore_kernel.agent.environment import Taken
    from agentcore_kernel.files.chores import ChoreWork
    from agentcore_kernel.files.sync.synced import Synced
    from agentcore_kernel.ports.forwarder import Forwarder
    from agentcore_kernel.shell.cells.remote import RemoteShell
    from agentcore_kernel.shell.protocol.launch import Launch
    from agentcore_kernel.shell.terminal.terminal import Terminal

T = TypeVar("T")
Seconds = float | str | None


class Client:
    """It lives on the loop thread. Other threads start its work as a Job."""

    def __init__(
        self,
        settings: Settings,
        role: Role,
        destination: Destination | None = None,
        fresh_id: str | None = None,
    ) -> None:
        """`fresh_id` is for the session, if the settings lead to none."""
        self.lifetime, self.destination = Lifetime(role, settings, time.time), destination
        # That of the cells' shell, or until that is needed, of the helper.
        self.state = Observable(LinkState(Phase.DETACHED))
        self.helper: Helper | None = None
        self.shell: RemoteShell | None = None
        # In place of the cells, on the command line.
        self.terminal: Terminal | None = None
        self.forwarders: list[Forwarder] = []
        # Called when the link, the lifetime or the forwards may have changed.
        self.on_change: Callable[[], None] = ignore
        self.timing = Timing(retry_delays=settings.retry_delays, retry_for=settings.retry_for)
        if settings.presigned_url:
            # The URL has expired long before the hour, so a renewal could only lose the link.
            self.timing = replace(self.timing, renew_when_idle=float("inf"))
        self._fresh_id, self._size, self._finding = fresh_id, DEFAULT_SIZE, asyncio.Lock()
        # Under which to note the place of a shell that has no name, for a later client.
        self.place_key: str | None = None
        self._closing: asyncio.Task[None] | None = None
        self._pid: int | None = None
        self.state.watch(lambda _: self.on_change())
        self.lifetime.watchers.append(self._on_lifetime_change)

    @property
    def settings(self) -> Settings:
        return self.lifetime.settings

    @property
    def vm(self) -> Vm | None:
        return self.helper.vm if self.helper else None

    @property
    def is_closed(self) -> bool:
        return self._closing is not None

    @property
    def is_inherited(self) -> bool:
        """Whether its links are those of a process from which this one was forked."""
        return self._pid not in (None, os.getpid())

    @property
    def shell_id(self) -> str | None:
        if self.shell:
            return self.shell.shell_id
        return self.destination.address.shell_id if self.destination else self.settings.shell_id

    @property
    def has_shell(self) -> bool:
        return bool(self.vm and self.vm.tenants.held_shells)

    @property
    def keeps_shell(self) -> bool:
        """Whether closing now would leave its shell running."""
        return self.lifetime.is_left or self.settings.names_shell

    def check_process(self) -> None:
        """For any thread, before it starts a Job."""
        if self.is_inherited:
            raise UsageError(
                "This shell belongs to the process from which this one was forked. Make another here. "
                f"To use the same VM: Shell(session_id={self.destination and self.destination.session_id!r})"
            )

    async def find(self) -> Helper:
        """Dials nothing."""
        async with self._finding:
            self.destination = self.destination or await asyncio.to_thread(
                Destination.find, self.settings, self._fresh_id
            )
        return self.prepare()

    def prepare(self) -> Helper:
        """As `find`, where the destination is known."""
        assert self.destination
        if not self.helper:
            self.helper, self._pid = Helper(Vm(self.destination, self.lifetime, self.timing)), os.getpid()
            self.helper.state.watch(lambda state: None if self.shell else self.state.set(state))
            if not self.is_closed:
                watchdog.closers.add(self._close_at_exit)
        return self.helper

    async def wake(self) -> Helper:
        """Every act of the user starts here."""
        helper = await self.find()
        if self.is_closed:
            raise LinkError(CLOSED)
        helper.vm.wake()
        if self.lifetime.is_left:
            self.lifetime.is_left = False
            self.lifetime.notify()
        return helper

    async def cells(self) -> "RemoteShell":
        await self.wake()
        return self.prepare_cells()

    def prepare_cells(self) -> "RemoteShell":
        """From now on, every act starts from the cells' shell."""
        if not self.shell:
            from agentcore_kernel.shell.cells.remote import RemoteShell

            self.shell = RemoteShell(self.prepare(), self._size, self.place_key)
            self.shell.state.watch(self.state.set)
        return self.shell

    async def launcher(self, timeout: Seconds = None) -> Launcher:
        """For the processes of one act. It waits for no running cell."""
        helper = await self.wake()
        if self.shell or self.settings.names_shell:
            shell = await self.cells()
            context = await shell.context(self.limit(timeout))
            shell.between_cells.flush(tell)
            return Launcher(helper, lambda: shell, context)
        helper.vm.tenants.helper_leads |= not helper.vm.tenants.has_lead
        return Launcher(helper, lambda: self.shell, Context())

    def limit(self, timeout: Seconds) -> float | None:
        return time_limit(timeout) or self.settings.timeout

    async def connect(self, *, take_back: bool = True) -> None:
        await (await self.cells()).connect(take_back=take_back)

    async def run(
        self,
        job: Job[Ended],
        launch: "Launch",
        timeout: Seconds = None,
        variables: Mapping[str, str | Sequence[str]] | None = None,
    ) -> Ended:
        seconds, shell = self.limit(timeout), await self.cells()
        if variables:
            await shell.assign(variables)
        job.cell = shell.start(launch, job.emit, seconds)
        return await job.cell.outcome

    async def exec(self, process: RemoteProcess, input: bytes, timeout: Seconds) -> int:
        seconds = self.limit(timeout)
        await process.send(input)
        process.close_input()
        async with (await self.launcher(timeout)).running(process, seconds):
            return await process.wait()

    async def start(self, process: RemoteProcess) -> Launcher:
        await (launcher := await self.launcher()).start(process)
        return launcher

    async def do_chores(self, work: "ChoreWork[T]", timeout: Seconds = None) -> T:
        """Work on the VM's files."""
        from agentcore_kernel.files.chores import do_chores

        return await do_chores(partial(self.launcher, timeout), work, self.limit(timeout))

    async def put(self, local: Sequence[str], remote: str, timeout: Seconds = None) -> str:
        from agentcore_kernel.files.upload import put

        return await self.do_chores(partial(put, local=local, remote=remote), timeout)

    async def get(self, remote: Sequence[str], local: str, timeout: Seconds = None) -> Path:
        from agentcore_kernel.files.download import get

        return await self.do_chores(partial(get, remote=remote, local=local), timeout)

    async def mirror(
        self,
        verb: str,
        local: str,
        remote: str,
        paths: Sequence[str] = (),
        timeout: Seconds = None,
        **switches: bool,
    ) -> "Synced":
        """`verb` is sync or pull."""
        from agentcore_kernel.files.sync.comparison import Order, Verb
        from agentcore_kernel.files.sync.mirror import mirror

        return await self.do_chores(
            partial(mirror, order=Order(Verb(verb), local, remote, paths, **switches)), timeout
        )

    async def diff(self, local: str, remote: str, ignore: bool, timeout: Seconds = None) -> str:
        from agentcore_kernel.files.sync.mirror import diff

        return await self.do_chores(partial(diff, local=local, remote=remote, ignore=ignore), timeout)

    async def agent_settings(self) -> Settings:
        """The settings, with the agent's protocol if it can be read, and any `agent_url` that applies."""
        vm = (await self.find()).vm
        settings = await vm.record.with_agent(self.settings)
        if settings.agent_url and not vm.destination.is_emulated:
            # A target that is given wins over the environment.
            if "agent_url" in settings.given or not settings.given & {"target", "session_id", "name"}:
                raise UsageError("agent_url is only for the target local and the emulator. Leave it out.")
            settings = replace(settings, agent_url=None)
        return replace(settings, protocol=settings.protocol or await vm.record.protocol())

    async def load_agent_env(self, pid: int | str | None) -> "Taken":
        from agentcore_kernel.agent import environment

        pid = environment.check_pid(pid)
        code = environment.for_shell(pid, self.settings if pid else await self.agent_settings())
        taken = environment.read_report((await (await self.cells()).request(code, self.limit(None))).text)
        if taken.left_out:
            tell(Notice(f"Bash can't take these of the agent's variables: {' '.join(taken.left_out)}"))
        return taken

    async def forward(self, port: int | str, local_port: int | str | None = None) -> "Forwarder":
        from agentcore_kernel.ports.forwarder import Forwarder
        from agentcore_kernel.ports.numbers import port_in

        there, here = port_in(port), port_in(local_port) if local_port else None
        forwarder = Forwarder(await self.find(), there, here)
        try:
            await self.start(forwarder.keeper)
            await forwarder.open()
        except BaseException:
            await forwarder.close()
            raise
        self.forwarders.append(forwarder)
        forwarder.ending.watch(lambda _: self.forwarders.remove(forwarder))
        forwarder.ending.watch(lambda _: self.on_change())
        self.on_change()
        return forwarder

    async def enter(self, show: Callable[[bytes], None]) -> "Terminal":
        """The client's own shell as a terminal, for a client that runs no cells."""
        from agentcore_kernel.shell.terminal.terminal import Terminal

        helper = await self.wake()
        shell_id = helper.vm.destination.address.shell_id
        self.terminal = Terminal(helper, shell_id, show=show, may_exist=self.settings.names_shell)
        return self.terminal

    async def open_terminal(self, folder: str | None = None) -> "Terminal":
        """A shell of its own on the same VM, which starts in `folder`, or where the cells' shell is."""
        from agentcore_kernel.shell.terminal.terminal import Terminal

        if self.settings.presigned_url:
            raise UsageError("A presigned URL opens one shell only. Run `bash` under `%%agentcore terminal`.")
        was_left, helper = self.lifetime.is_left, await self.wake()
        self.lifetime.is_left = was_left

        async def setup() -> str:
            if folder:
                return f"cd -- {quote(folder)}"
            return await self.shell.share_environment() if self.shell else ""

        return Terminal(helper, new_shell_id("terminal"), setup)

    def resize(self, columns: int, rows: int) -> None:
        self._size = (columns, rows)
        if self.shell:
            self.shell.resize(columns, rows)

    async def run_exit_trap(self) -> None:
        if self.shell:
            await self.shell.run_exit_trap()

    async def stop(self) -> StopReport | None:
        """Ends the VM, whoever started it. Returns None if there is no session yet."""
        if not (self.destination or self._finding.locked() or self.settings.names_vm or self.settings.name):
            return None
        vm = (await self.find()).vm
        if vm.destination.is_fresh and not (self.lifetime.may_run or vm.record.stops or vm.tenants):
            if self.settings.name:
                raise UsageError(f"No recorded session has the name {self.settings.name!r}.")
            return None
        if not self.settings.presigned_url:
            await self.run_exit_trap()
        return await vm.stop()

    async def detach(self) -> None:
        self.lifetime.is_left |= not self.is_closed
        self.lifetime.notify()
        if helper := self.helper:
            await self._close_forwards()
            await helper.end_processes(LinkError("The shell was detached, which ends processes."))
            if self.shell:
                await self.shell.detach()
            elif self.terminal:
                self.terminal.link.detach()
            helper.vm.tenants.helper_leads = False
            self.lifetime.notify()
            await helper.vm.leftovers.wait_while_going_well()

    async def close(self, *, keep_vm: bool = False, has_failed: bool = False) -> None:
        """Ends the terminals, the shell unless it is kept, and the VM if it must. It outlasts a cancel."""
        if not self._closing:
            self._closing = asyncio.create_task(self._close(self.keeps_shell))
            self.lifetime.is_left |= keep_vm
            self.lifetime.has_failed |= has_failed
            self.lifetime.notify()
        await asyncio.shield(self._closing)

    async def _close(self, keeps_shell: bool) -> None:
        if not (helper := self.helper):
            return
        try:
            helper.vm.news.listen()
            await self._close_forwards()
            await helper.end_processes(LinkError("The shell was closed, which ends processes."))
            if shell := self.shell:
                is_leaving = keeps_shell and not self.lifetime.must_stop
                await (shell.prepare_to_leave() if is_leaving else shell.run_exit_trap())
            holder = self.shell.driver if self.shell else self.terminal
            await helper.vm.close(keep=holder.link if holder and keeps_shell else None)
            if self.lifetime.is_kept_for_failure:
                print(how_to_enter(helper.vm.session_id), file=sys.stderr)
        finally:
            watchdog.closers.discard(self._close_at_exit)

    async def _close_forwards(self) -> None:
        for forwarder in list(self.forwarders):
            await forwarder.close(CLOSED if self.is_closed else "The shell was detached.")

    async def _close_at_exit(self, has_failed: bool) -> None:
        await self.close(has_failed=has_failed)

    def _on_lifetime_change(self) -> None:
        if why := self.lifetime.why_ended:
            self.state.set(LinkState(Phase.ENDED, why))
        self.on_change()
