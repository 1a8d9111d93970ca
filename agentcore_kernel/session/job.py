"""Work on the loop thread, followed from any other. A slow reader never holds up the link."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

from agentcore_kernel.errors import CellInterruptedError
from agentcore_kernel.session import loop
from agentcore_kernel.shell.cells.cell import Cell
from agentcore_kernel.shell.events import Background, Event, Progress, Prompt
from agentcore_kernel.shell.spool import IN_MEMORY, Spool

T = TypeVar("T")

BATCH = IN_MEMORY // 2


class _Stretch:
    """Output that waits in the spool."""

    def __init__(self, start: int, is_background: bool) -> None:
        self.start = self.end = start
        self.is_background = is_background


class Job(Generic[T]):
    def __init__(self, work: "Callable[[Job[T]], Awaitable[T]]") -> None:
        self.outcome: Future[T] = Future()
        # Set by the work, on the loop thread.
        self.cell: Cell | None = None
        self._events: deque[Event | _Stretch] = deque()
        self._spool = Spool()
        self._changed = threading.Condition()
        self._wake: Callable[[], object] | None = None
        self._task: asyncio.Task[T] | None = None
        self._interrupted = False
        loop.soon(self._start, work)

    @property
    def drained(self) -> bool:
        return self.outcome.done() and not self._events

    def interrupt(self) -> None:
        loop.soon(self._interrupt)

    def answer(self, prompt: Prompt | None, text: str | None) -> None:
        loop.soon(lambda: self.cell.answer(prompt, text) if self.cell else None)

    def type(self, data: bytes) -> None:
        loop.soon(lambda: self.cell.type(data) if self.cell else None)

    def emit(self, event: Event) -> None:
        with self._changed:
            last = self._events[-1] if self._events else None
            if isinstance(event, bytes | Background):
                is_background = isinstance(event, Background)
                if not (isinstance(last, _Stretch) and last.is_background == is_background):
                    self._events.append(last := _Stretch(self._spool.size, is_background))
                self._spool.append(event.data if isinstance(event, Background) else event)
                last.end = self._spool.size
            elif isinstance(event, Progress) and isinstance(last, Progress):
                self._events[-1] = event
            else:
                self._events.append(event)
            self._notify()

    def take(self, seconds: float | None) -> list[Event]:
        """Waits for events or the end, and returns a batch of bounded size."""
        events: list[Event] = []
        room = BATCH
        with self._changed:
            self._changed.wait_for(lambda: self._events or self.outcome.done(), seconds)
            while self._events and room:
                first = self._events[0]
                if not isinstance(first, _Stretch):
                    events.append(first)
                else:
                    data = self._spool.read(first.start, min(first.end - first.start, room))
                    events.append(Background(data) if first.is_background else data)
                    first.start, room = first.start + len(data), room - len(data)
                    if first.start < first.end:
                        break
                self._events.popleft()
            if not self._events and self._spool.size:
                self._spool.clear()
        return events

    async def take_async(self) -> list[Event]:
        ready, own_loop = asyncio.Event(), asyncio.get_running_loop()
        with self._changed:
            self._wake = lambda: own_loop.call_soon_threadsafe(ready.set)
            if self._events or self.outcome.done():
                ready.set()
        await ready.wait()
        return self.take(0)

    def _notify(self) -> None:
        self._changed.notify_all()
        wake, self._wake = self._wake, None
        # The reader's loop may have closed.
        with suppress(RuntimeError):
            if wake:
                wake()

    def _start(self, work: "Callable[[Job[T]], Awaitable[T]]") -> None:
        self._task = asyncio.ensure_future(work(self))
        self._task.add_done_callback(self._finish)

    def _interrupt(self) -> None:
        if self.cell:
            self.cell.interrupt()
        elif self._task and not self._interrupted:
            self._task.cancel()
        self._interrupted = True

    def _finish(self, task: "asyncio.Task[T]") -> None:
        with self._changed:
            if task.cancelled():
                self.outcome.set_exception(CellInterruptedError("Interrupted."))
            elif error := task.exception():
                self.outcome.set_exception(error)
            else:
                self.outcome.set_result(task.result())
            self._notify()
