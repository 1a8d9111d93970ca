"""Runs a cell's jobs and shows them. Its state is the loop thread's; its methods are for other threads."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import INTERRUPTED, CellInterruptedError
from agentcore_kernel.base.events import Arrival, Event, Notice
from agentcore_kernel.base.settings import LOCAL
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.job import Batch, Job
from agentcore_kernel.jupyter.notebook.choice import Flags, ShellChoice
from agentcore_kernel.jupyter.notebook.status_view import StatusView
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.overflow import Limits
from agentcore_kernel.jupyter.output.presenter import BATCH_SECONDS, Presenter, Tap, show_all
from agentcore_kernel.wire.link_state import LinkState, Phase

T = TypeVar("T")
Work = Callable[[Client, Job[T]], Awaitable[T]]
_Task = Callable[[Job[T]], Awaitable[T]]

LOCAL_WARNING = "The target `local` is this machine, and no sandbox: cells run here, as you."


class CellRunner:
    def __init__(self, choice: ShellChoice, status: StatusView) -> None:
        self._choice, self._status = choice, status
        self._is_interrupted = False
        self._job: Job[Any] | None = None

    def begin_cell(self) -> None:
        loop.soon(setattr, self, "_is_interrupted", False)

    def interrupt(self) -> None:
        """Stops the cell's job, and any that it goes on to start."""
        loop.soon(self._interrupt)

    @property
    def is_interrupted(self) -> bool:
        return loop.call(lambda: self._is_interrupted)

    @property
    def is_busy(self) -> bool:
        return bool(self._job and not self._job.outcome.done())

    def answer(self, text: str | None) -> None:
        loop.soon(lambda: self._job.answer(None, text) if self._job else None)

    def type(self, data: bytes) -> None:
        loop.soon(lambda: self._job.type(data) if self._job else None)

    def follow(
        self, frontend: Frontend, work: Work[T], tap: Tap = show_all, pause: float = BATCH_SECONDS
    ) -> T:
        """Starts work on the notebook's client, and shows it until it ends."""
        limits = Limits.of(self._choice.settings.output_limit)
        return self._show(frontend, limits, lambda job: work(self._choice.client(), job), tap, pause)

    def connect(
        self, frontend: Frontend, flags: Flags, is_new: bool, tap: Tap, is_in_cell: bool = True
    ) -> None:
        """Outside a cell, what a cell would have shown is kept for the next."""

        async def work(job: Job[None]) -> None:
            await self._choice.connect(flags, is_new, job.emit)

        self._show(frontend, Limits(), work, tap, is_in_cell=is_in_cell)

    def wait_for(self, frontend: Frontend, work: Callable[[], T]) -> T:
        """Does blocking work so that the wait can be interrupted. The work itself goes on."""
        job: Job[T] = self._start(lambda _: asyncio.to_thread(work))
        no_link = Observable(LinkState(Phase.DETACHED))
        return Presenter(frontend, no_link, self._choice.size, Limits()).follow(job, show_all, 0)

    def _start(self, work: _Task[T]) -> Job[T]:
        async def unless_interrupted(job: Job[T]) -> T:
            if self._is_interrupted:
                raise CellInterruptedError(INTERRUPTED)
            self._job = job
            return await work(job)

        return Job(unless_interrupted)

    def _show(
        self,
        frontend: Frontend,
        limits: Limits,
        work: _Task[T],
        tap: Tap,
        pause: float = BATCH_SECONDS,
        is_in_cell: bool = True,
    ) -> T:
        presenter = Presenter(frontend, self._status.link, self._choice.size, limits)
        job = self._start(work)

        def annotate(batch: Batch) -> list[Event]:
            events: list[Event] = []
            unshown = loop.call(self._take_unshown) if is_in_cell and batch.is_last and not job.cell else []
            for event in batch.events + unshown:
                if isinstance(event, Notice) and event.is_loss:
                    loop.soon(self._status.note_loss, event.text)
                elif isinstance(event, Arrival) and self._status.view.value["target"] == LOCAL:
                    events.append(Notice(LOCAL_WARNING))
                events.append(event)
            return tap(replace(batch, events=events))

        try:
            return presenter.follow(job, annotate, pause)
        finally:
            # The directory may have changed.
            loop.soon(self._status.refresh)

    def _take_unshown(self) -> list[Event]:
        """What only a cell of bash would have shown, such as that the shell is new."""
        events: list[Event] = []
        if (client := self._choice.current) and client.shell:
            client.shell.between_cells.flush(events.append)
        return events

    def _interrupt(self) -> None:
        self._is_interrupted = True
        if self._job:
            self._job.interrupt()
