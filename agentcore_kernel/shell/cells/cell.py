"""One cell, from its turn at the gate to its end. Every launch goes through here."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any

from agentcore_kernel.base.errors import (
    CLOSED,
    INTERRUPTED,
    AgentCoreError,
    CellInterruptedError,
    CellTimeoutError,
    LinkError,
    ShellLostError,
)
from agentcore_kernel.base.events import Background, Ended, Event, Notice, Prompt, Sink
from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.shell.cells.displays import Displays
from agentcore_kernel.shell.cells.driver import STALLED, Driver
from agentcore_kernel.shell.cells.interrupting import Interrupter
from agentcore_kernel.shell.cells.job_notices import JobNotices
from agentcore_kernel.shell.cells.prompts import NOT_SENT, Prompter
from agentcore_kernel.shell.cells.stalls import await_progress
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.machine import (
    Finished,
    NeverRan,
    Output,
    Unproved,
    Verdict,
    earlier_cell_ended,
)
from agentcore_kernel.shell.protocol.marks import Gap, Kind, NamedMark
from agentcore_kernel.shell.protocol.states import InterruptState
from agentcore_kernel.wire.outbox import InputRefusedError

# How long an interrupt waits before it returns control, for a link that is down or catching up.
OFFLINE_GRACE = 1
CATCH_UP_GRACE = 4
# How long a silent shell takes to count as busy with an earlier cell.
BUSY_AFTER = 1.5
NO_INPUT = (
    "The command waits for the terminal, and this client allows no input, so it was stopped. "
    "Give it its answer by a flag, a variable or a pipe."
)
UNPROVED = "The shell's state kept the cell from running to its end. Its first lines may have run."

Turn = Callable[[], AbstractAsyncContextManager[Driver]]


class Cell:
    """`outcome` is set when the caller may go on. An interrupt made offline outlives it."""

    def __init__(self, turn: Turn, tasks: Tasks, launch: Launch, sink: Sink, timeout: float | None) -> None:
        self.outcome: asyncio.Future[Ended] = asyncio.get_running_loop().create_future()
        self.has_gaps = False
        self._turn, self._tasks, self._launch, self._sink, self._timeout = turn, tasks, launch, sink, timeout
        # Set while it is this cell's turn.
        self._driver: Driver | None = None
        self._prompter: Prompter | None = None
        self._displays, self._job_notices = Displays(self._emit), JobNotices(self._route)
        self._stop: AgentCoreError | None = None
        self._verdict: Verdict | None = None
        self._side_tasks: set[asyncio.TimerHandle | asyncio.Task[None]] = set()
        self._task = tasks.start(self._run())
        self._task.add_done_callback(self._tidy_up)

    @property
    def is_running(self) -> bool:
        return bool(self._driver and self._driver.protocol.is_started)

    def start_clock(self) -> None:
        """Starts the timeout, which otherwise waits for the cell's turn."""
        seconds, self._timeout = self._timeout, None
        if seconds is not None:
            late = CellTimeoutError(f"The command was stopped after its limit of {seconds:g} s.")
            self._side_tasks.add(asyncio.get_running_loop().call_later(seconds, self.interrupt, late))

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
        self._stop = reason or CellInterruptedError(INTERRUPTED)
        if not (driver := self._driver):
            self._task.cancel()
            return
        if self._prompter:
            self._prompter.echoes.expect_interrupt()
        if driver.protocol.is_submitted:
            driver.interrupt()
        # The cell's end lies behind any output that was held back.
        driver.link.release(self)
        self._do(self._return_control_offline(driver))

    def hold_back(self) -> None:
        """Reads no more output until `let_flow`, unless the cell is being stopped."""
        if self._driver and not self._stop:
            self._driver.link.hold(self)

    def let_flow(self) -> None:
        if self._driver:
            self._driver.link.release(self)

    def answer(self, prompt: Prompt | None, text: str | None) -> None:
        """Sends a line, or end of file for None. Without a prompt, it goes to whatever runs."""
        self._do(self._answer(prompt, text))

    def type(self, data: bytes) -> None:
        try:
            if self._driver and self.is_running:
                self._driver.type(data)
        except InputRefusedError as error:
            self.interrupt(CellInterruptedError(f"{error} The command was stopped."))

    def _do(self, side_task: Coroutine[Any, Any, None]) -> None:
        self._side_tasks.add(task := self._tasks.start(side_task))
        task.add_done_callback(self._side_tasks.discard)

    async def _answer(self, prompt: Prompt | None, text: str | None) -> None:
        try:
            if self.is_running and self._prompter:
                await self._prompter.answer(prompt, text)
            else:
                self._emit(Notice(NOT_SENT))
        except AgentCoreError as error:
            self._emit(Notice(str(error)))

    async def _run(self) -> None:
        try:
            async with self._turn() as driver:
                self._driver = driver
                driver.between_cells.show_in(self._emit if self._launch.is_cell else None)
                try:
                    ended = await self._run_once(driver)
                except LinkError as error:
                    if driver.protocol.is_typed:
                        raise LinkError(
                            f"{error} The cell may still be running; it will not be sent again."
                        ) from None
                    raise
                finally:
                    self._job_notices.release()
                    self._driver = None
                    driver.protocol.abandon()
                    driver.link.release(self)
                    driver.between_cells.show_in(None)
            if not self.outcome.done():
                self.outcome.set_result(ended)
        except ShellLostError as error:
            lost = f"{error} Its variables, directory and jobs are lost. The next cell gets a new shell."
            self._fail(self._reason(lost) if self._stop else ShellLostError(lost))
        except Exception as error:
            self._fail(error)

    def _tidy_up(self, _: object) -> None:
        self._fail(self._reason("It did not run."))
        for side_task in list(self._side_tasks):
            side_task.cancel()

    async def _run_once(self, driver: Driver) -> Ended:
        self.start_clock()
        await self._await_earlier_work(driver)
        if self._stop:
            raise self._reason("It did not run.")
        began = time.monotonic()
        if self._launch.is_cell:
            has_input = self._launch.kind is Kind.CELL_WITH_TERMINAL
            self._prompter = Prompter(driver, self._on_prompt, self._do, has_input=has_input)
        driver.submit(self._launch, self._take)
        await await_progress(driver, lambda: self._verdict or self._stop, len(self._launch.code))
        if not self._verdict:
            await Interrupter(driver).run()
        if self._prompter:
            self._emit(self._prompter.echoes.flush())
        if self._stop:
            raise self._reason("It did not run.") if self._verdict == NeverRan() else self._stop
        if self._launch.is_cell:
            was_unproved, driver.is_unproved = driver.is_unproved, self._verdict == Unproved()
            if driver.is_unproved and was_unproved:
                driver.vm.free(driver.link, STALLED)
                raise ShellLostError(STALLED)
            if driver.is_unproved:
                raise AgentCoreError(UNPROVED)
        if not isinstance(self._verdict, Finished):
            raise LinkError("Another client used the shell meanwhile, so the exit code is unknown.")
        return Ended(self._verdict.exit_code, self._verdict.cwd, time.monotonic() - began)

    async def _await_earlier_work(self, driver: Driver) -> None:
        if driver.protocol.interrupt_state is not InterruptState.NONE:
            await Interrupter(driver).run()

        def is_over() -> object:
            return driver.is_free or self._stop

        while self._launch.is_cell and not is_over():
            await driver.until(lambda: driver.is_online or self._stop)
            if await driver.link.waits_in_vain(is_over, BUSY_AFTER):
                await self._follow_earlier_cell(driver)

    async def _follow_earlier_cell(self, driver: Driver) -> None:
        self._emit(Notice("An earlier cell is still running here. Its output follows; interrupt to stop it."))
        # The protocol announces the end of a cell that this client abandoned, or found when it attached.
        is_anothers = not driver.protocol.has_attempt and driver.protocol.last_idle
        await driver.until(lambda: driver.is_idle or self._stop)
        if isinstance(self._stop, CellTimeoutError):
            raise self._reason("It did not run, and the earlier cell goes on.")
        driver.interrupt()
        await Interrupter(driver).run()
        if is_anothers and driver.protocol.last_idle:
            self._emit(earlier_cell_ended(driver.protocol.last_idle))

    async def _return_control_offline(self, driver: Driver) -> None:
        link = driver.link
        while driver.is_online or await link.changes.until(
            lambda: driver.is_online, CATCH_UP_GRACE if link.connected else OFFLINE_GRACE
        ):
            await link.changes.until(lambda: not driver.is_online)
        driver.between_cells.show_in(None)
        if link.connected:
            self._fail(self._reason("The end of its output will show with the next cell."))
        else:
            self._fail(self._reason("The link is down, so the command will be stopped on reconnect."))

    def _on_prompt(self, event: Event) -> None:
        if not isinstance(event, Prompt) or (
            self.is_running and self._launch.kind is Kind.CELL_WITH_TERMINAL
        ):
            self._emit(event)
        elif self.is_running:
            self.interrupt(CellInterruptedError(NO_INPUT))

    def _take(self, item: Output | Verdict) -> None:
        match item:
            case bytes() if self._launch.is_cell:
                self._job_notices.take(item)
            case NamedMark("jobs"):
                self._job_notices.take_mark(item)
            case NamedMark("reader"):
                if self._prompter:
                    self._job_notices.release(has_notices=True)
                    self._prompter.see(item.detail)
            case _:
                self._job_notices.release()
                self._route(item)

    def _route(self, item: Output | Verdict | Background) -> None:
        assert self._driver
        between_cells, is_framed = self._driver.between_cells, self._launch.is_framed
        if isinstance(item, bytes) and self._prompter:
            item = self._prompter.filter(item)
        # Once control has been returned, the rest of a cell's output is for the next to show.
        is_late = self._launch.is_cell and self.outcome.done()
        match item:
            case bytes() if is_late or is_framed:
                between_cells.put(Background(item))
            case bytes():
                self._emit(item)
            case Background():
                between_cells.put(item)
            case Gap() if is_late:
                between_cells.put(Notice(str(item)))
            case Gap():
                self.has_gaps = True
                self._displays.discard()
                self._emit(Notice(str(item), is_loss=True))
            case NamedMark("data", text) if is_framed:
                self._emit(text.encode())
            case NamedMark():
                self._displays.take(item)
            case _:
                self._verdict = item

    def _emit(self, event: Event) -> None:
        if event and not self.outcome.done():
            self._sink(event)

    def _fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)

    def _reason(self, consequence: str) -> AgentCoreError:
        stop = self._stop or CellInterruptedError(CLOSED)
        return type(stop)(f"{stop} {consequence}")
