"""A notebook's background cells: which still run, and which have failed unreported. On the loop thread."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from agentcore_kernel.base.sequences import printable
from agentcore_kernel.base.waiting import Tasks, ignore
from agentcore_kernel.helper.command import Command
from agentcore_kernel.helper.process import RemoteProcess

# How long Stop gives SIGTERM before SIGKILL.
STOP_SECONDS = 2
LONGEST_TITLE = 60
MOST_FAILURES = 100


class BackgroundCell:
    def __init__(self, code: str, key: str | None, tasks: Tasks) -> None:
        """A later one with the same `key` replaces it."""
        # In one pipe the two streams keep their order.
        self.process = RemoteProcess(Command(f"exec 2>&1; {code}"))
        self.id, self.key, self.started = uuid.uuid4().hex, key, time.time()
        title = printable(" ".join(code.split()))
        self.title = title if len(title) <= LONGEST_TITLE else f"{title[: LONGEST_TITLE - 1]}…"
        # The count of cells when it began.
        self.turn = 0
        self.stopping: asyncio.Task[None] | None = None
        self._tasks = tasks

    def stop(self) -> "asyncio.Task[None]":
        self.stopping = self.stopping or self._tasks.start(self._stop())
        return self.stopping

    async def _stop(self) -> None:
        self.process.signal("TERM")
        if not await self.process.changes.until(lambda: self.process.is_done, STOP_SECONDS):
            await self.process.kill()


class Failure(NamedTuple):
    turn: int
    text: str
    # Whether the user has brought it about, as by a detach.
    is_meant: Callable[[], object]


class BackgroundCells:
    def __init__(self) -> None:
        self.on_change: Callable[[], None] = ignore
        # Any thread may look whether there are some.
        self.failures: deque[Failure] = deque(maxlen=MOST_FAILURES)
        self.turn = 0
        self._running: list[BackgroundCell] = []

    def describe(self) -> list[dict[str, Any]]:
        return [{"id": each.id, "title": each.title, "started": each.started} for each in self._running]

    async def make_way_for(self, cell: BackgroundCell) -> None:
        """The earlier process ends first, since the new one may need its port."""
        earlier = [each for each in self._running if each.key == cell.key and each.turn != self.turn]
        if cell.key and earlier:
            await asyncio.wait([each.stop() for each in earlier])

    def add(self, cell: BackgroundCell) -> None:
        self._running.append(cell)
        cell.turn = self.turn
        self.on_change()

    def stop(self, cell_id: str) -> None:
        for cell in self._running:
            if cell.id == cell_id:
                cell.stop()

    def rekey(self, cell_id: str, key: str) -> None:
        """A notebook in a format before 4.5 gets new ids for its cells each time that it is opened."""
        for cell in self._running:
            if cell.id == cell_id:
                cell.key = key

    def remove(self, cell: BackgroundCell, failure: str, is_meant: Callable[[], object]) -> None:
        self._running.remove(cell)
        if failure:
            self.failures.append(
                Failure(cell.turn, f"The background cell `{cell.title}` {failure}", is_meant)
            )
        self.on_change()

    def take_failures(self) -> list[str]:
        """One that the present cell has started is for the next to report."""
        due = [each for each in self.failures if each.turn != self.turn]
        for each in due:
            self.failures.remove(each)
        return [each.text for each in due if not each.is_meant()]
