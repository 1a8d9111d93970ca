"""One cell, from its turn at the gate to its end. Everything that runs a command runs it here."""

import asyncio
import base64
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

from agentcore_kernel.errors import (
    AgentCoreError,
    CellInterruptedError,
    CellTimeoutError,
    LinkError,
    ShellLostError,
)
from agentcore_kernel.shell.cells.driver import Attempt, Gate
from agentcore_kernel.shell.cells.interrupting import stop_running
from agentcore_kernel.shell.cells.prompts import Prompter
from agentcore_kernel.shell.events import Display, Ended, Event, Notice, Prompt, Sink
from agentcore_kernel.shell.protocol.launch import Kind, Launch
from agentcore_kernel.shell.protocol.marks import Gap, NamedMark

# How long an interrupt waits before it returns control, for a link that is down or catching up.
OFFLINE_GRACE = 1
CATCH_UP_GRACE = 4
# How long a silent shell takes to count as busy with an earlier cell.
BUSY_AFTER = 1.5
MAX_DISPLAY = 14_000_000
NO_INPUT = (
    "The command waits for the terminal, and this client allows no input, so it was stopped. "
    "Give it its answer by a flag, a variable or a pipe."
)

Turn = Callable[[], AbstractAsyncContextManager[Gate]]


class Cell:
    """`outcome` is set when the caller may go on. An interrupt made offline outlives it."""

    def __init__(self, turn: Turn, launch: Launch, sink: Sink, timeout: float | None = None) -> None:
        self.outcome: asyncio.Future[Ended] = asyncio.get_running_loop().create_future()
        self.has_gaps = False
        self._turn, self._launch, self._sink, self._timeout = turn, launch, sink, timeout
        self._gate: Gate | None = None
        self._attempt: Attempt | None = None
        self._prompter: Prompter | None = None
        self._display: tuple[str, bytearray] | None = None
        self._stop: AgentCoreError | None = None
        self._following = False
        self._timers: list[asyncio.TimerHandle | asyncio.Task[None]] = []
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda _: self._fail(self._reason("It did not run.")))

    @property
    def running(self) -> bool:
        return bool(self._attempt and self._attempt.started and not self._attempt.end)

    def start_clock(self) -> None:
        """Starts the timeout, which otherwise waits for the cell's turn."""
        seconds, self._timeout = self._timeout, None
        if seconds is not None:
            late = CellTimeoutError(f"The command was stopped after its limit of {seconds:g} s.")
            self._timers.append(asyncio.get_running_loop().call_later(seconds, self.interrupt, late))

    async def wait(self) -> Ended:
        """Cancelling the wait interrupts the cell."""
        try:
            return await asyncio.shield(self.outcome)
        except asyncio.CancelledError:
            self.interrupt()
            self.outcome.add_done_callback(asyncio.Future.exception)
            raise

    def interrupt(self, reason: AgentCoreError | None = None) -> None:
        if self._stop or self.outcome.done():
            return
        self._stop = reason or CellInterruptedError("The cell was interrupted.")
        if self._gate and (self._attempt or self._following):
            self._gate.interrupting = self.running
            self._gate.changes.notify()
            self._timers.append(asyncio.create_task(self._return_control_offline(self._gate)))
        else:
            self._task.cancel()

    def answer(self, prompt: Prompt | None, text: str | None) -> None:
        """Sends a line, or end of file for None. Without a prompt, it goes to whatever runs."""
        self._timers.append(asyncio.create_task(self._answer(prompt, text)))

    def type(self, data: bytes) -> None:
        if self._gate and self.running:
            self._gate.type(data)

    async def _answer(self, prompt: Prompt | None, text: str | None) -> None:
        try:
            if not (self.running and self._prompter and await self._prompter.answer(prompt, text)):
                self._emit(Notice("The answer was not sent: nothing waits for it, or the link is down."))
        except AgentCoreError as error:
            self._emit(Notice(str(error)))

    async def _run(self) -> None:
        try:
            async with self._turn() as gate:
                self._gate = gate
                is_users = self._launch.is_cell
                gate.between_cells.show_in(self._emit if is_users else None)
                try:
                    self._finish(await self._run_once(gate, is_users))
                finally:
                    gate.between_cells.show_in(None)
        except AgentCoreError as error:
            self._fail(self._with_consequence(error))
        except Exception as error:
            self._fail(error)
        finally:
            for timer in self._timers:
                timer.cancel()

    async def _run_once(self, gate: Gate, is_users: bool) -> Ended:
        self.start_clock()
        while not self._attempt or self._attempt.void:
            self._attempt = None
            await self._await_ticket(gate, is_users)
            began = time.monotonic()
            attempt = self._attempt = gate.launch(self._launch, self._take)
            if is_users and not self._prompter:
                self._prompter = Prompter(gate, self._on_prompt)
                self._timers.append(asyncio.create_task(self._prompter.watch()))
            await gate.until(lambda: attempt.end or self._stop)
            if not attempt.end:
                await self._stop_attempt(gate, attempt)
        end = self._attempt.end
        assert end
        if self._prompter:
            self._emit(self._prompter.flush())
        if self._stop:
            raise self._stop
        if end.ran != self._attempt.ticket:
            raise LinkError("Another client used the shell meanwhile, so the exit code is unknown.")
        return Ended(end.exit_code, end.cwd, time.monotonic() - began)

    async def _await_ticket(self, gate: Gate, is_users: bool) -> None:
        if gate.owes_interrupt:
            await stop_running(gate, lambda: gate.idle)
        while is_users and not gate.idle and not self._following and not self._stop:
            await gate.until(lambda: gate.online)
            generation = gate.link.generation
            if not await gate.until(lambda: gate.idle or not gate.online, BUSY_AFTER):
                self._following = generation == gate.link.generation
        if self._following:
            self._emit(
                Notice("An earlier cell is still running here. Its output follows; interrupt to stop it.")
            )
            gate.announces_end = True
            await gate.until(lambda: gate.idle or self._stop)
            if isinstance(self._stop, CellTimeoutError):
                raise self._reason("It did not run, and the earlier cell goes on.")
            await stop_running(gate, lambda: gate.idle)
            self._following = False
        if self._stop:
            raise self._reason("It did not run.")
        await gate.ready()

    async def _stop_attempt(self, gate: Gate, attempt: Attempt) -> None:
        if not attempt.started:
            gate.link.discard_unsent_input()
            gate.ask_if_idle()
            await gate.until(lambda: gate.online or attempt.end)
            await gate.until(lambda: attempt.started or attempt.end, 1)
        if self._prompter:
            self._prompter.expect_interrupt()
        await stop_running(gate, lambda: attempt.end)

    async def _return_control_offline(self, gate: Gate) -> None:
        while gate.online or await gate.changes.until(
            lambda: gate.online, CATCH_UP_GRACE if gate.link.connected else OFFLINE_GRACE
        ):
            await gate.changes.until(lambda: not gate.online)
        gate.between_cells.show_in(None)
        if gate.link.connected:
            self._fail(self._reason("The end of its output will show with the next cell."))
        else:
            self._fail(self._reason("The link is down, so the command will be stopped on reconnect."))

    def _on_prompt(self, event: Event) -> None:
        if self.running and self._launch.kind is Kind.CELL_WITH_TERMINAL:
            self._emit(event)
        elif self.running:
            self.interrupt(CellInterruptedError(NO_INPUT))

    def _take(self, item: bytes | NamedMark | Gap) -> None:
        match item:
            case NamedMark("data", text) if self._display:
                self._display[1].extend(text[: max(MAX_DISPLAY - len(self._display[1]), 0)].encode())
            case NamedMark("data", text) if self._launch.kind is Kind.FRAMED_REQUEST:
                self._emit(text.encode())
            case bytes() if self._gate and self._launch.kind is Kind.FRAMED_REQUEST:
                self._gate.between_cells.background(item)
            case bytes() if self._gate and self._prompter and self.outcome.done():
                self._gate.between_cells.background(self._prompter.filter(item))
            case Gap() if self._gate and self._prompter and self.outcome.done():
                self._gate.between_cells.notice(str(item))
            case bytes():
                self._emit(self._prompter.filter(item) if self._prompter else item)
            case Gap():
                self.has_gaps, self._display = True, None
                self._emit(Notice(str(item), is_loss=True))
            case NamedMark("display", mime):
                self._display = (mime, bytearray())
            case NamedMark("shown") if self._display:
                (mime, encoded), self._display = self._display, None
                with suppress(ValueError):
                    return self._emit(Display(mime, base64.b64decode(encoded, validate=True)))
                self._emit(Notice("A display arrived damaged."))

    def _emit(self, event: Event) -> None:
        if event and not self.outcome.done():
            self._sink(event)

    def _finish(self, ended: Ended) -> None:
        if not self.outcome.done():
            self.outcome.set_result(ended)

    def _fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)

    def _reason(self, consequence: str) -> AgentCoreError:
        stop = self._stop or CellInterruptedError("The shell was closed.")
        return type(stop)(f"{stop} {consequence}")

    def _with_consequence(self, error: AgentCoreError) -> AgentCoreError:
        if isinstance(error, ShellLostError):
            lost = f"{error} Its variables, directory and jobs are lost. The next cell gets a new shell."
            return self._reason(lost) if self._stop else ShellLostError(lost)
        if isinstance(error, LinkError) and self._attempt and not self._attempt.end:
            if self._gate and self._prompter:
                self._gate.owes_interrupt, self._gate.announces_end = bool(self._stop), True
            elif self._gate:
                self._gate.owes_interrupt = True
            return LinkError(f"{error} The cell may still be running; it will not be sent again.")
        return error
