"""Shows a job's events in a cell. The kernel and the magics share it."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing
from typing import Any, TypeVar

from agentcore_kernel.base.events import (
    Arrival,
    Background,
    CodeRequest,
    Display,
    Event,
    NoPrompt,
    Notice,
    Progress,
    Prompt,
    UnseenWait,
)
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.client.job import Batch, Job
from agentcore_kernel.client.progress import TerminalBar
from agentcore_kernel.jupyter.link_view import label
from agentcore_kernel.jupyter.output import rich
from agentcore_kernel.jupyter.output.dialogue import Dialogue
from agentcore_kernel.jupyter.output.frontend import TICK_SECONDS, Frontend, LiveText
from agentcore_kernel.jupyter.output.overflow import UNLIMITED, Limits
from agentcore_kernel.jupyter.output.painter import Size
from agentcore_kernel.jupyter.output.stream import Stream
from agentcore_kernel.wire.link_state import LinkState, Phase

T = TypeVar("T")

# It fits a notebook that has a sidebar on one side and an editor on the other.
BAR_COLUMNS = 64
BATCH_SECONDS = 0.05
POLL_SECONDS = 0.1
# Waits shorter than this are not worth a word.
PATIENCE_SECONDS = 0.7
FULL_SCREEN = (
    "This program wants a full screen. Interrupt it, and start the cell with `%%agentcore terminal`."
)
HOW_TO_ANSWER = (
    "If this waits for an answer, send it with Input in the status line or in the status bar's menu. "
    "Or interrupt it, and start the cell with `%%agentcore terminal`."
)
CANNOT_ANSWER = "This may be waiting for an answer, and this client allows no input."

# Sees each batch first, and returns the events still to show.
Tap = Callable[[Batch], list[Event]]


def show_all(batch: Batch) -> list[Event]:
    return batch.events


class Presenter:
    def __init__(self, frontend: Frontend, state: Observable[LinkState], size: Size, limits: Limits) -> None:
        frontend.paced = limits.size != UNLIMITED
        self._frontend, self._state, self._limits = frontend, state, limits
        self._output = Stream(frontend, "stdout", size, limits)
        self._background = Stream(frontend, "stderr", size, limits)
        self._dialogue = Dialogue(frontend.keyboard, self._output) if frontend.keyboard else None
        self._waiting, self._bar = LiveText(frontend), LiveText(frontend)
        self._terminal_bar = TerminalBar()
        self._began = self._online_at = time.monotonic()
        self._displays = self._display_size = self._displays_left_out = 0
        self._warned = False

    def follow(self, job: Job[T], tap: Tap, pause: float) -> T:
        """`pause` lets output gather between batches."""
        try:
            with closing(job.batches(POLL_SECONDS)) as batches:
                for batch in batches:
                    for event in tap(batch):
                        if job.was_interrupted:
                            # Whatever the limits, a backlog of displays must not outlast Stop.
                            self._limits = Limits()
                        self._show(event)
                    if not batch.is_last:
                        self._tick(job)
                    if batch.events:
                        wait([job.outcome], pause)
            return job.outcome.result()
        finally:
            self._finish()

    def _finish(self) -> None:
        if self._dialogue:
            self._dialogue.withdraw()
            self._dialogue.release()
        self._background.finish()
        self._output.finish()
        self._waiting.clear()
        self._terminal_bar.close()
        if self._displays_left_out:
            self._frontend.notify(
                f"{self._displays_left_out:,} displays are left out. `--output-limit 0` shows them all."
            )

    def _show(self, event: Event) -> None:
        match event:
            case bytes():
                (self._dialogue or self._output).write(event)
            case Background():
                self._background.write(event.data)
            case Notice() | Arrival():
                self._notify(event.text)
            case UnseenWait():
                self._notify(HOW_TO_ANSWER if self._dialogue else CANNOT_ANSWER)
            case Display():
                self._show_display(event)
            case Progress():
                self._show_progress(event)
            case CodeRequest():
                self._ask_for_code(event)
            case Prompt() if self._dialogue:
                self._dialogue.ask(event)
            case NoPrompt() if self._dialogue:
                self._dialogue.withdraw()

    def _ask_for_code(self, request: CodeRequest) -> None:
        code = None
        try:
            if self._dialogue and self._frontend.keyboard and request.is_open:
                self._dialogue.abandon()
                self._waiting.clear()
                code = self._frontend.keyboard.ask_secret(request.prompt, lambda: request.is_open)
        finally:
            request.answer(code)

    def _settle_output(self) -> None:
        if self._dialogue:
            self._dialogue.release()
        self._output.painter.settle()
        self._background.painter.settle()

    def _notify(self, text: str) -> None:
        self._settle_output()
        self._frontend.notify(text)

    def _show_display(self, display: Display) -> None:
        self._displays, self._display_size = self._displays + 1, self._display_size + len(display.data)
        if self._displays > self._limits.displays or self._display_size > self._limits.display_size:
            self._displays_left_out += 1
            return
        self._settle_output()
        try:
            self._frontend.show(rich.bundle(display.mime, display.data))
        except (ValueError, RecursionError) as error:
            self._notify(f"That can't be displayed as {display.mime[:40]}: {error}")

    def _show_progress(self, progress: Progress) -> None:
        if not self._frontend.can_update_displays:
            return self._terminal_bar.show(progress)
        from tqdm import tqdm

        elapsed, total = time.monotonic() - self._began, max(progress.total, progress.done)
        bar = tqdm.format_meter(progress.done, total, elapsed, BAR_COLUMNS, unit="B", unit_scale=True)
        self._bar.set(bar, 0 if progress.done == total else TICK_SECONDS)

    def _tick(self, job: Job[Any]) -> None:
        self._output.tick()
        self._background.painter.tick()
        if self._output.saw_full_screen and not self._warned:
            self._warned = True
            self._frontend.notify(FULL_SCREEN)
        if self._dialogue:
            self._dialogue.tick(job)
        state, now = self._state.value, time.monotonic()
        if state.phase not in (Phase.CONNECTING, Phase.RECONNECTING):
            self._online_at = now
            self._waiting.clear()
        elif now - self._online_at > PATIENCE_SECONDS:
            detail = state.detail or "A new VM can take a while to start."
            self._waiting.set(
                f"{label(state)}, {now - self._online_at:.0f} s so far. {detail} Interrupt to stop waiting."
            )
