"""A persistent shell as its user sees it: one cell at a time, and a new bash if the old one dies."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from agentcore_kernel.bash_text import call, quote
from agentcore_kernel.errors import AgentCoreError, LinkError, ShellLostError, UsageError
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.shell.cells.between_cells import BetweenCells
from agentcore_kernel.shell.cells.cell import Cell
from agentcore_kernel.shell.cells.driver import Gate
from agentcore_kernel.shell.cells.interrupting import WARNING_SECONDS
from agentcore_kernel.shell.cells.opening import OccupiedError, open_shell
from agentcore_kernel.shell.events import Event, Sink
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.marks import token_for
from agentcore_kernel.wire.address import Address
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.link_state import LinkState, Observable, Phase
from agentcore_kernel.wire.pacing import Timing

# How soon after a cell a named shell starts to take lines that a person types in another client.
UNLOCK_AFTER = 0.3
FAREWELL_SECONDS = 2


@dataclass(frozen=True)
class Options:
    named: bool = False
    journal: bool = True
    control: bool = True
    detach_after: float | None = None
    timing: Timing = Timing()


@dataclass(frozen=True)
class Reply:
    exit_code: int
    output: bytes

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").replace("\r\n", "\n")


class RemoteShell:
    def __init__(
        self,
        dial: Callable[[Address], Awaitable[Connection]],
        address: Address,
        options: Options,
        state: Observable[LinkState],
    ) -> None:
        self.address, self.options, self.state = address, options, state
        self.between_cells = BetweenCells()
        self.size = (120, 30)
        self.gate: Gate | None = None
        # Whether the shell had state before we came.
        self.attached = False
        self._dial = dial
        helper = replace(address, shell_id=f"{address.shell_id[:100]}-{token_for(address)[:6]}-ctl")
        self._control = Helper((lambda: dial(helper)) if options.control else None, options.timing)
        self._lock = asyncio.Lock()
        self._opening: asyncio.Task[None] | None = None
        self._idling: asyncio.Task[None] | None = None
        self._leaving: asyncio.Task[None] | None = None
        self._loss_reported = False

    @property
    def available(self) -> bool:
        """Whether a request would run at once."""
        return bool(self.gate and self.gate.idle and self.gate.online) and not self._lock.locked()

    def start(self, launch: Launch, sink: Sink, timeout: float | None = None) -> Cell:
        cell = Cell(self._turn, launch, sink, timeout)
        # Its turn may be as far off as the link's return.
        if self.gate and self.gate.last_idle and self.gate.link.state.value.active and not self.gate.online:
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
            if not re.fullmatch(r"(?!__ack_)[A-Za-z_][A-Za-z0-9_]*", name):
                raise UsageError(f"{name!r} can't be the name of a bash variable.")
            if any("\0" in text for text in ([value] if isinstance(value, str) else value)):
                raise UsageError(f"{name} holds a NUL character, which a bash variable can't.")
            spelled = quote(value) if isinstance(value, str) else f"({' '.join(map(quote, value))})"
            # An old attribute, such as integer, would evaluate the text.
            commands += [f"\\builtin unset -n {name}", f"\\builtin unset -v {name}", f"{name}={spelled}"]
            commands += [f"\\builtin export {name}"] if export else []
        reply = await self.request(" && ".join(commands))
        if reply.exit_code:
            raise UsageError(f"The shell refused the variable: {reply.text.strip()}")

    async def share_environment(self) -> str:
        """A command that gives another shell this one's directory and, unless it is busy, its exports."""
        idle = self.gate and self.gate.last_idle
        if not idle:
            return ":"
        with suppress(AgentCoreError):
            if self.available and (await self.request(call("share_environment"))).exit_code == 0:
                return f"source /proc/{idle.identity.partition(':')[0]}/fd/44 2>/dev/null"
        return f"cd -- {quote(idle.cwd)}"

    async def connect(self, sink: Sink) -> None:
        """Opens the shell, or takes it back after a detach, a failure or a takeover."""
        gate = await self._open(take_back=True)
        await gate.until(lambda: gate.link.connected)
        if not self._lock.locked():
            self.between_cells.show_in(sink)
            self.between_cells.show_in(None)
            self._begin_idling()

    def resize(self, columns: int, rows: int) -> None:
        if self.size != (columns, rows):
            self.size = (columns, rows)
            if self.gate:
                self.gate.link.resize(columns, rows)

    async def detach(self) -> None:
        """Leaves the shell, and any running cell, to go on without us."""
        if self.available:
            with suppress(AgentCoreError):
                await self.request("__ack_open=1", FAREWELL_SECONDS)
        if gate := self.gate:
            await gate.changes.until(lambda: not (gate.interrupting and gate.online), WARNING_SECONDS + 1)
            await self._leave(gate)
        self._stop_idling()

    async def say_farewell(self) -> None:
        """Before `end`: runs the user's EXIT trap and removes the journal, if that is quick."""
        with suppress(AgentCoreError, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                if (gate := self.gate) and gate.link.state.value.phase is Phase.RECONNECTING:
                    gate.link.start()
                    await gate.until(lambda: gate.link.connected)
                if self.available:
                    await self.request(call("farewell"))

    async def end(self) -> None:
        gate = self.gate
        if not gate:
            return
        # Reconnecting only to end a shell could start a new VM.
        if gate.link.state.value.phase in (Phase.TAKEN_OVER, Phase.DETACHED):
            await self._control.detach()
        else:
            self._loss_reported = True
            await asyncio.gather(gate.link.end(), self._control.end())
        gate.release()
        self._stop_idling()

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
    async def _turn(self) -> AsyncIterator[Gate]:
        async with self._lock:
            self._stop_idling()
            try:
                yield await self._open(take_back=False)
            except ShellLostError:
                self._loss_reported = True
                await self._discard()
                raise
            finally:
                self._begin_idling()

    async def _leave(self, gate: Gate) -> None:
        async def leave() -> None:
            await asyncio.gather(gate.link.detach(), self._control.end())
            gate.release()

        self._leaving = asyncio.create_task(leave())
        await asyncio.shield(self._leaving)

    async def _open(self, take_back: bool) -> Gate:
        if self._leaving:
            await asyncio.shield(self._leaving)
        if self.gate and self.gate.loss:
            await self._discard()
        if not self.gate:
            self.gate = self._new_gate()
        gate = self.gate
        if gate.link.state.value.phase is Phase.TAKEN_OVER and not take_back:
            raise gate.link.error
        self._control.allow()
        if gate.greeting is None:
            gate.link.start()
            return gate
        if not self._opening or self._opening.done():
            # It goes on if this cell is interrupted, so that a half-typed boot is never left.
            self._opening = asyncio.create_task(self._open_shell(gate))
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._opening)
        return gate

    def _new_gate(self) -> Gate:
        gate = Gate(
            lambda: self._dial(self.address),
            self.options.timing,
            self._control,
            token_for(self.address),
            self.between_cells,
        )
        gate.link.size = self.size
        gate.link.state.watch(self._on_state)
        return gate

    async def _open_shell(self, gate: Gate) -> None:
        try:
            self.attached = await open_shell(gate, may_exist=self.options.named, journal=self.options.journal)
        except OccupiedError as error:
            await self._leave(gate)
            raise LinkError(str(error)) from None

    async def _discard(self) -> None:
        gate, self.gate = self.gate, None
        if gate:
            unreported = "" if self._loss_reported else f"{gate.loss} "
            self._loss_reported = False
            self.between_cells.notice(
                f"{unreported}This is a new shell: earlier variables and jobs are gone."
            )
            gate.release()
            await asyncio.shield(gate.link.end())

    def _on_state(self, state: LinkState) -> None:
        self.state.set(state)
        if state.phase is Phase.TAKEN_OVER:
            self._leaving = asyncio.create_task(self._control.detach())

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.cancel()

    def _begin_idling(self) -> None:
        self._stop_idling()
        if self.gate and (self.options.named or self.options.detach_after):
            self._idling = asyncio.create_task(self._idle(self.gate))

    async def _idle(self, gate: Gate) -> None:
        with suppress(AgentCoreError):
            await gate.until(lambda: gate.idle and gate.online)
            await asyncio.sleep(UNLOCK_AFTER)
            if self.options.named and self.available:
                await gate.ready()
                gate.launch(Launch.request("__ack_open=1"), lambda _: None)
            if self.options.detach_after:
                await asyncio.sleep(self.options.detach_after)
                self.between_cells.notice("The shell was detached while this notebook was idle.")
                await self._leave(gate)
