"""Work on the loop thread, followed from any other."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Generic, TypeVar

from agentcore_kernel.base import loop
from agentcore_kernel.base.caller import Caller, current_caller
from agentcore_kernel.base.errors import CellInterruptedError
from agentcore_kernel.base.events import Event, Prompt
from agentcore_kernel.client.spool import Spool

if TYPE_CHECKING:
    from agentcore_kernel.shell.cells.cell import Cell

T = TypeVar("T")

# How long a reader that leaves early waits for the interrupt to take effect.
LEAVING_SECONDS = 10
# A Ctrl-C that comes just as a wait begins is not acted on until that wait ends.
WAKE_SECONDS = 1


@dataclass(frozen=True)
class Batch:
    events: list[Event]
    is_last: bool


class Job(Generic[T]):
    """Iterate over `batches` or `batches_async`, and then read `outcome`. Leaving early interrupts it."""

    def __init__(self, work: "Callable[[Job[T]], Awaitable[T]]") -> None:
        self.outcome: Future[T] = Future()
        # Set by the work, on the loop thread.
        self.cell: Cell | None = None
        self.was_interrupted = self._is_cancelled = False
        self._spool = Spool()
        self._changed = threading.Condition()
        self._wake: Callable[[], object] | None = None
        self._task: asyncio.Task[T] | None = None
        self._caller = Caller(self.emit)
        loop.soon(self._start, work)

    def interrupt(self) -> None:
        self.was_interrupted = True
        loop.soon(self._interrupt)

    def answer(self, prompt: Prompt | None, text: str | None) -> None:
        loop.soon(lambda: self.cell.answer(prompt, text) if self.cell else None)

    def type(self, data: bytes) -> None:
        loop.soon(lambda: self.cell.type(data) if self.cell else None)

    def emit(self, event: Event) -> None:
        with self._changed:
            self._spool.put(event)
            if self.cell and self._spool.is_full:
                self.cell.hold_back()
            self._notify()

    def batches(self, tick: float | None = None) -> Generator[Batch, None, None]:
        """An empty batch comes after `tick` seconds of nothing."""
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(self._has_news, tick or WAKE_SECONDS)
                yield (batch := self.take())
                if batch.is_last:
                    return
        finally:
            if not self.outcome.done():
                self.interrupt()
                wait([self.outcome], LEAVING_SECONDS)

    async def batches_async(self) -> AsyncGenerator[Batch, None]:
        news, own_loop = asyncio.Event(), asyncio.get_running_loop()
        try:
            while True:
                with self._changed:
                    self._wake = lambda: own_loop.call_soon_threadsafe(news.set)
                    (news.set if self._has_news() else news.clear)()
                await news.wait()
                yield (batch := self.take())
                if batch.is_last:
                    return
        finally:
            self.interrupt()

    def _has_news(self) -> bool:
        return bool(self._spool) or self.outcome.done()

    def take(self) -> Batch:
        with self._changed:
            was_full, taken = self._spool.is_full, self._spool.take()
            if self.cell and was_full and not self._spool.is_full:
                loop.soon(self._let_flow)
            is_last = self.outcome.done() and not self._spool
        events: list[Event] = []
        for is_output, group in groupby(taken, lambda event: isinstance(event, bytes)):
            run = list(group)
            events += [b"".join(part for part in run if isinstance(part, bytes))] if is_output else run
        return Batch(events, is_last)

    def _let_flow(self) -> None:
        with self._changed:
            if self.cell and not self._spool.is_full:
                self.cell.let_flow()

    def _notify(self) -> None:
        self._changed.notify_all()
        wake, self._wake = self._wake, None
        # The reader's loop may have closed.
        with suppress(RuntimeError):
            if wake:
                wake()

    def _start(self, work: "Callable[[Job[T]], Awaitable[T]]") -> None:
        current_caller.set(self._caller)
        self._task = asyncio.ensure_future(work(self))
        self._task.add_done_callback(self._finish)

    def _interrupt(self) -> None:
        if self.cell:
            self.cell.interrupt()
        elif self._task and not self._is_cancelled:
            # Only once, so that it may tidy up. The task's own count includes its timeouts.
            self._is_cancelled = self._task.cancel()

    def _finish(self, task: "asyncio.Task[T]") -> None:
        self._caller.close()
        with self._changed:
            if task.cancelled():
                self.outcome.set_exception(CellInterruptedError("Interrupted."))
            elif error := task.exception():
                self.outcome.set_exception(error)
            else:
                self.outcome.set_result(task.result())
            self._notify()
