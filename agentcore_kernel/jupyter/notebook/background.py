"""A notebook's background cells: which still run, and which have failed unreported. On the loop thread."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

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
        self.stopping: asyncio.Task[None] | None = None
        self._tasks = tasks

    def stop(self) -> "asyncio.Task[None]":
        self.stopping = self.stopping or self._tasks.start(self._stop())
        return self.stopping

    async def _stop(self) -> None:
        self.process.signal("TERM")
        if not await self.process.changes.until(lambda: self.process.is_done, STOP_SECONDS):
            await self.process.kill()


class BackgroundCells:
    def __init__(self) -> None:
        self.on_change: Callable[[], None] = ignore
        # Any thread may look whether there are some.
        self.failures: deque[tuple[BackgroundCell, str]] = deque(maxlen=MOST_FAILURES)
        # The one that the present cell has started. Its failure is for the next cell to report.
        self.newest: BackgroundCell | None = None
        self._running: list[BackgroundCell] = []

    def describe(self) -> list[dict[str, Any]]:
        return [{"id": each.id, "title": each.title, "started": each.started} for each in self._running]

    async def make_way_for(self, cell: BackgroundCell) -> None:
        """The earlier process ends first, since the new one may need its port."""
        if stops := [each.stop() for each in self._running if cell.key and each.key == cell.key]:
            await asyncio.wait(stops)

    def add(self, cell: BackgroundCell) -> None:
        self._running.append(cell)
        self.newest = cell
        self.on_change()

    def stop(self, cell_id: str) -> None:
        for cell in self._running:
            if cell.id == cell_id:
                cell.stop()

    def remove(self, cell: BackgroundCell, failure: str) -> None:
        self._running.remove(cell)
        if failure:
            self.failures.append((cell, f"The background cell `{cell.title}` {failure}"))
        self.on_change()

    def take_failures(self) -> list[str]:
        due = [each for each in self.failures if each[0] is not self.newest]
        for each in due:
            self.failures.remove(each)
        return [text for _, text in due]
