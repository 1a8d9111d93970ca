"""Waiting and watching on one event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from agentcore_kernel.base.trace import log

T = TypeVar("T")


def never() -> bool:
    return False


def ignore(*_: object) -> None:
    pass


class Changes:
    """Lets tasks wait for a condition that callbacks change."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self, *_: object) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Returns False if the time runs out first."""
        if condition():
            return True
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return bool(condition())
        return True


class Observable(Generic[T]):
    """Watchers are called on the thread that sets the value."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._watchers: list[Callable[[T], object]] = []

    def set(self, value: T) -> None:
        if value == self.value:
            return
        self.value = value
        for watcher in list(self._watchers):
            try:
                # An earlier watcher may have set a newer value.
                watcher(self.value)
            except Exception:
                log.exception("A watcher failed")

    def watch(self, watcher: Callable[[T], object]) -> Callable[[], None]:
        """Returns the function that ends the watch."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)


class Tasks:
    """Keeps background tasks alive, and sees that each failure is logged and acted on."""

    def __init__(self, on_failure: Callable[[BaseException], None] = ignore) -> None:
        self._on_failure = on_failure
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: "asyncio.Task[Any]") -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)
            self._on_failure(error)
