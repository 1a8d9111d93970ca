"""A persistent shell as its user sees it: one cell at a time, and a new bash if the old one dies."""

import asyncio
import base64
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from agentcore_kernel.base.bash_text import call, check_variable, fingerprint_in, quote
from agentcore_kernel.base.errors import AgentCoreError, CellTimeoutError, ShellLostError, UsageError
from agentcore_kernel.base.events import Arrival, Event, Notice, Sink
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.shell.cells.between_cells import BetweenCells
from agentcore_kernel.shell.cells.cell import Cell
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.cells.interrupting import WARNING_SECONDS
from agentcore_kernel.shell.cells.opening import Found, open_shell
from agentcore_kernel.shell.cells.place import Place
from agentcore_kernel.shell.cells.stalls import await_progress
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.machine import UNLOCK
from agentcore_kernel.shell.protocol.states import InterruptState, ShellState
from agentcore_kernel.vm.lifetime import Owner
from agentcore_kernel.wire.address import new_shell_id
from agentcore_kernel.wire.link_state import LinkState, Phase

# How soon after a cell a named shell starts to take lines that a person types in another client.
UNLOCK_AFTER = 0.3
FAREWELL_SECONDS = 2
# How long `connect` waits to hear who used the shell last. A busy one never says.
SETTLE_SECONDS = 1


@dataclass(frozen=True)
class Reply:
    exit_code: int
    output: bytes

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").replace("\r\n", "\n")


class RemoteShell:
    def __init__(self, helper: Helper, size: tuple[int, int], place_key: str | None) -> None:
        self.vm, self.size, self.shell_id = helper.vm, size, helper.vm.destination.address.shell_id
        self.state = Observable(LinkState(Phase.DETACHED))
        self.between_cells = BetweenCells()
        self.driver: Driver | None = None
        self._helper, self._settings, self._has_opened = helper, helper.vm.lifetime.settings, False
        self._is_named = self._settings.names_shell
        # Naming a shell asks for it, once.
        self.is_asked_for = True
        # What to say of the next shell, once the user has lost one.
        self._replaced = ""
        self.place = Place(self.vm.record.notes, self.shell_id if self._is_named else place_key)
        # The VM's stops, as they were when the driver was made.
        self._stops_before = self.vm.record.stops
        self._lock = asyncio.Lock()
        self._opening: asyncio.Task[AgentCoreError | None] | None = None
        self._idling: asyncio.Task[None] | None = None

    @property
    def available(self) -> bool:
        """Whether a request would run at once."""
        return bool(self.driver and self.driver.is_free and self.driver.is_online) and not self._lock.locked()

    @property
    def _may_unlock(self) -> bool:
        """Any launch tells the next client that the last cell's result has been shown."""
        return self.available and not self.between_cells.holds_result

    @property
    def directory(self) -> str:
        """As the last cell left it. It is empty until the shell has answered."""
        return idle.cwd if (idle := self.driver and self.driver.protocol.last_idle) else ""

    def start(self, launch: Launch, sink: Sink, timeout: float | None = None) -> Cell:
        cell, driver = Cell(self._turn, self.vm.tasks, launch, sink, timeout), self.driver
        # Its turn may be as far off as the link's return.
        if driver and driver.protocol.last_idle and driver.link.active and not driver.is_online:
            cell.start_clock()
        return cell

    async def request(self, code: str, timeout: float | None = None) -> Reply:
        """Runs code of ours that is safe to repeat. Jobs' output may be among what it says."""
        return await self._whole_reply(Launch.request(code), timeout)

    async def query(self, code: str, timeout: float | None = None) -> Reply:
        """Runs code of ours in a subshell, for exactly what it prints."""
        launch = Launch.framed(f"{{ {code}; }} 2>/dev/null | \\__ack_tool base64 -w0")
        reply = await self._whole_reply(launch, timeout)
        try:
            return Reply(reply.exit_code, base64.b64decode(reply.output))
        except ValueError:
            raise AgentCoreError("The VM's reply is damaged. Check that its base64 works.") from None

    async def assign(self, values: Mapping[str, str | Sequence[str]], *, export: bool = False) -> None:
        """The values travel with echo and tracing off."""
        commands = []
        for name, value in values.items():
            check_variable(name, *([value] if isinstance(value, str) else value))
            spelled = quote(value) if isinstance(value, str) else f"({' '.join(map(quote, value))})"
            # An old attribute, such as integer, would evaluate the text.
            commands += [f"\\builtin unset -n {name}", f"\\builtin unset -v {name}", f"{name}={spelled}"]
            commands += [f"\\builtin export {name}"] if export else []
        reply = await self.request(" && ".join([*commands, call("renew_environment")]))
        if reply.exit_code:
            raise UsageError(f"The shell refused the variable: {reply.text.strip()}")

    async def read_variables(self, names: Sequence[str]) -> dict[str, str]:
        """Those of them that are set. The names must be bash's."""
        words = "".join(f' "${{{name}+=}}${{{name}-}}"' for name in names)
        values = os.fsdecode((await self.query(f"\\builtin printf '%s\\0'{words}")).output).split("\0")
        return {name: value[1:] for name, value in zip(names, values, strict=False) if value}

    async def share_environment(self) -> str:
        """A command that gives another shell this one's directory and, unless it is busy, its exports."""
        idle = self.driver and self.driver.protocol.last_idle
        if not idle:
            return ":"
        with suppress(AgentCoreError):
            if self.available and (holder := (await self.query(call("share_environment"))).text).isdecimal():
                return f"source /proc/{holder}/fd/44 2>/dev/null && kill {holder}"
        return f"cd -- {quote(idle.cwd)}"

    async def context(self, timeout: float | None = None) -> Context:
        """Opens the shell if need be, without waiting for a running cell."""
        driver = await self._open(take_back=False)
        # Only then are the last cell's exports where the helper finds them.
        try:
            async with asyncio.timeout(timeout):
                await await_progress(driver, lambda: not driver.protocol.is_tidying)
        except TimeoutError:
            raise CellTimeoutError(f"The shell was still busy after {timeout:g} s, so nothing ran.") from None
        identity = driver.output.identity
        if not self._lock.locked():
            self._begin_idling()
        return Context(identity, check_folder=self.place.check_for(identity))

    async def connect(self, *, take_back: bool = True) -> None:
        """Opens the shell, or goes back to it. With `take_back`, even if another client has it."""
        driver = await self._open(take_back)
        try:
            await driver.until(lambda: driver.is_online)
            await driver.until(driver.is_sure, SETTLE_SECONDS)
        except ShellLostError:
            if self._stops_before != self.vm.record.stops:
                raise
            # The user has just asked for a shell, and the old one turns out to be gone.
            self.vm.wake()
            await self._open(take_back)
        if not self._lock.locked():
            self._begin_idling()

    def resize(self, columns: int, rows: int) -> None:
        if self.size != (columns, rows):
            self.size = (columns, rows)
            if self.driver:
                self.driver.link.resize(columns, rows)

    async def detach(self) -> None:
        """Leaves the shell, and any running cell, to go on without us."""
        await self.prepare_to_leave()
        if self.driver and (closing := self.driver.link.detach()):
            await asyncio.wait([closing])

    async def prepare_to_leave(self) -> None:
        if self._may_unlock:
            with suppress(AgentCoreError):
                await self.request(UNLOCK, FAREWELL_SECONDS)
        if driver := self.driver:
            link, protocol = driver.link, driver.protocol
            with suppress(TimeoutError):
                # An interrupt that was just made must not be lost with the connection.
                async with asyncio.timeout(WARNING_SECONDS + 1):
                    await link.changes.until(
                        lambda: protocol.interrupt_state is not InterruptState.WANTED or not driver.is_online
                    )
                    await link.round_trip(unless=lambda: protocol.interrupt_state is InterruptState.NONE)

    async def run_exit_trap(self) -> None:
        """Before the shell or its VM is ended: runs the user's EXIT trap, once, if that is quick."""
        with suppress(AgentCoreError, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                if (driver := self.driver) and driver.link.phase is Phase.RECONNECTING:
                    driver.link.start()
                    await driver.until(lambda: driver.is_online and driver.is_idle)
                if self.available:
                    # The journal is left to go with the shell, since a stop may fail.
                    await self.request(f"__ack_journal='' {call('farewell')}")

    async def _whole_reply(self, launch: Launch, timeout: float | None) -> Reply:
        while True:
            output = bytearray()

            def collect(event: Event, output: bytearray = output) -> None:
                if isinstance(event, bytes) and len(output) < 200_000_000:
                    output += event

            cell = self.start(launch, collect, timeout)
            ended = await cell.wait()
            if not cell.has_gaps:
                return Reply(ended.exit_code, bytes(output))

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Driver]:
        async with self._lock:
            self._stop_idling()
            try:
                yield await self._open(take_back=False)
            finally:
                self._see_place()
                self._begin_idling()

    async def _open(self, take_back: bool) -> Driver:
        self.vm.check_open()
        self._see_place()
        if not self.driver or self.driver.link.phase is Phase.ENDED:
            self.driver, self._opening = self._new_driver(), None
        driver = self.driver
        if driver.link.phase is Phase.TAKEN_OVER and not take_back:
            raise driver.link.error
        if take_back or self.is_asked_for:
            self.is_asked_for = False
            self.vm.claim(driver.link)
        driver.link.start()
        if driver.protocol.state is ShellState.BOOTING:
            if not self._opening or self._opening.done():
                # It goes on if this cell is interrupted, so that a half-typed boot is never left.
                self._opening = self.vm.tasks.start(self._open_shell(driver))
            if error := await asyncio.shield(self._opening):
                raise error
        return driver

    def _see_place(self) -> None:
        if idle := self.driver and self.driver.protocol.last_idle:
            self.place.see(idle.identity, idle.cwd)

    def _new_driver(self) -> Driver:
        if self.driver and not self._is_named:
            # The old shell may outlive our link, as while its VM is stopping, and must not pass for the new.
            self.shell_id = new_shell_id()
        if self.driver and self._has_opened and not self._replaced:
            self._replaced = f"{self.driver.link.state.value.detail} {self._describe_new_shell()}"
        self._stops_before = self.vm.record.stops
        driver = Driver(self._helper, self.shell_id, self._is_named, self.between_cells)
        driver.link.size = self.size
        driver.link.state.watch(self._on_link_state)
        return driver

    def _describe_new_shell(self) -> str:
        session = self.vm.session_id
        if self._stops_before != self.vm.record.stops:
            return (
                f"This is a new shell on a new VM, in session {session}: variables, jobs and files are gone."
            )
        return (
            f"This is a new shell, in session {session}: earlier variables and jobs are gone, "
            "and so are the files if it is on a new VM."
        )

    async def _open_shell(self, driver: Driver) -> AgentCoreError | None:
        """Returns its error, since nobody may be waiting any more."""
        try:
            found = await open_shell(
                driver, journal=self._settings.journal and not self._settings.presigned_url
            )
        except AgentCoreError as error:
            return error
        self.state.set(driver.link.state.value)
        if found is Found.SHELL_WITH_STATE:
            self.place.adopt(driver.output.identity)
        self._see_place()
        self._announce(found, fingerprint_in(driver.greeting) if found is Found.NEW_SHELL else None)
        return None

    def _announce(self, found: Found, fingerprint: bytes | None) -> None:
        news = self.vm.news
        is_new_vm = fingerprint and self.vm.record.shows_new_vm(fingerprint, self.vm.tasks)
        if self._replaced:
            news.announce(Notice(self._replaced + self.place.describe_loss()))
        elif is_new_vm:
            news.announce(news.replacement)
        elif found is Found.SHELL_WITH_STATE:
            news.announce(
                Arrival(f"Joined session {self.vm.session_id}, and the shell that was running there.")
            )
        elif self._is_named and self.vm.lifetime.owner is Owner.OTHER:
            news.announce(Notice(f"No shell was called {self.shell_id}. {news.arrival(with_shell=True)}"))
        elif news.is_due:
            news.announce(Arrival(news.arrival(with_shell=True)))
        self._has_opened, self._replaced = True, ""

    def _on_link_state(self, state: LinkState) -> None:
        is_booting = self.driver and self.driver.protocol.state is ShellState.BOOTING
        # To its user, a shell that can't run a cell yet is still connecting.
        self.state.set(
            LinkState(Phase.CONNECTING) if is_booting and state.phase is Phase.CONNECTED else state
        )
        if not state.active:
            self._stop_idling()

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.cancel()

    def _begin_idling(self) -> None:
        self._stop_idling()
        if self.driver and self.driver.link.active and (self._is_named or self._settings.detach_after):
            self._idling = self.vm.tasks.start(self._idle(self.driver))

    async def _idle(self, driver: Driver) -> None:
        await driver.link.changes.until(lambda: driver.is_idle and driver.is_online)
        await asyncio.sleep(UNLOCK_AFTER)
        if self._is_named and self._may_unlock:
            driver.link.send(driver.protocol.unlock())
        if self._settings.detach_after:
            rest = self._settings.detach_after
            while rest > 0:
                await asyncio.sleep(rest)
                rest = self._settings.detach_after - self._helper.seconds_without_processes
            self.between_cells.put(Notice("The shell was detached while it was idle."))
            driver.link.detach()
