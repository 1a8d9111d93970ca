"""Runs a cell's jobs and shows them. Its state is the loop thread's; its methods are for other threads."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Any, TypeVar

from agentcore_kernel.errors import CellInterruptedError
from agentcore_kernel.jupyter.notebook.choice import ShellChoice
from agentcore_kernel.jupyter.notebook.status_view import StatusView
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.presenter import BATCH_SECONDS, Presenter, Tap, show_all
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client
from agentcore_kernel.session.job import Batch, Job
from agentcore_kernel.settings import LOCAL, Settings
from agentcore_kernel.shell.events import Arrival, Event, Notice

T = TypeVar("T")

LOCAL_WARNING = "The target `local` is this machine, and no sandbox: cells run here, as you."


class _CellState(Enum):
    GOING = auto()
    INTERRUPTED = auto()


class CellRunner:
    def __init__(self, choice: ShellChoice, status: StatusView) -> None:
        self._choice, self._status = choice, status
        self._state = _CellState.GOING
        self._job: Job[Any] | None = None

    def begin_cell(self) -> None:
        loop.soon(setattr, self, "_state", _CellState.GOING)

    def interrupt(self) -> None:
        """Stops the cell's job, and any that it goes on to start."""
        loop.soon(self._interrupt)

    def check_interrupt(self) -> None:
        loop.call(self._check_interrupt)

    def answer(self, text: str | None) -> None:
        loop.soon(lambda: self._job.answer(None, text) if self._job else None)

    def type(self, data: bytes) -> None:
        loop.soon(lambda: self._job.type(data) if self._job else None)

    def follow(
        self,
        frontend: Frontend,
        start: Callable[[Client], Job[T]],
        tap: Tap = show_all,
        pause: float = BATCH_SECONDS,
    ) -> T:
        """Starts a job on the notebook's shell, and shows it until it ends."""
        return self.follow_job(frontend, lambda: start(self._choice.client()), tap, pause)

    def follow_job(
        self,
        frontend: Frontend,
        start: Callable[[], Job[T]],
        tap: Tap = show_all,
        pause: float = BATCH_SECONDS,
    ) -> T:
        def annotate(batch: Batch) -> list[Event]:
            events: list[Event] = []
            for event in batch.events + (
                loop.call(self._take_unshown) if batch.is_last and not job.cell else []
            ):
                if isinstance(event, Notice) and event.is_loss:
                    loop.soon(self._status.note_loss, event.text)
                elif isinstance(event, Arrival) and self._status.view.value["target"] == LOCAL:
                    events.append(Notice(LOCAL_WARNING))
                events.append(event)
            return tap(replace(batch, events=events))

        job, limit = loop.call(lambda: (self._start(start), self._output_limit()))
        return Presenter(frontend, self._status.link, limit).follow(job, annotate, pause)

    def wait_for(self, work: Callable[[], T]) -> T:
        """Does blocking work so that the wait can be interrupted. The work itself goes on."""
        return loop.call(self._start, lambda: Job(lambda _: asyncio.to_thread(work))).outcome.result()

    def _start(self, start: Callable[[], Job[T]]) -> Job[T]:
        self._check_interrupt()
        self._job = start()
        return self._job

    def _output_limit(self) -> int:
        return self._choice.current.settings.output_limit if self._choice.current else Settings.output_limit

    def _take_unshown(self) -> list[Event]:
        """What only a cell of bash would have shown, such as that the shell is new."""
        events: list[Event] = []
        if (client := self._choice.current) and client.shell:
            client.shell.between_cells.flush(events.append)
        return events

    def _interrupt(self) -> None:
        self._state = _CellState.INTERRUPTED
        if self._job:
            self._job.interrupt()

    def _check_interrupt(self) -> None:
        if self._state is _CellState.INTERRUPTED:
            raise CellInterruptedError("The cell was interrupted.")
