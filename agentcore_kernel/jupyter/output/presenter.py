"""Shows a job's events in a cell. The kernel and the magics share it."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing
from typing import Any, TypeVar

from agentcore_kernel.jupyter.link_view import label
from agentcore_kernel.jupyter.output import rich
from agentcore_kernel.jupyter.output.cleaning import Cleaner, plain
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.overflow import Overflow
from agentcore_kernel.session.job import Batch, Job
from agentcore_kernel.shell.events import Arrival, Background, Display, Event, Notice, Progress, Prompt
from agentcore_kernel.shell.text import TextDecoder
from agentcore_kernel.waiting import Observable
from agentcore_kernel.wire.link_state import LinkState, Phase

T = TypeVar("T")

BATCH_SECONDS = 0.05
POLL_SECONDS = 0.1
TICK_SECONDS = 0.25
# Waits shorter than this are not worth a word.
PATIENCE_SECONDS = 0.7
FULL_SCREEN = (
    "This program wants a full screen. Interrupt it, and start the cell with `%%agentcore terminal`."
)

# Sees each batch first, and returns the events still to show.
Tap = Callable[[Batch], list[Event]]


def show_all(batch: Batch) -> list[Event]:
    return batch.events


class LiveText:
    """A display that is rewritten in place."""

    def __init__(self, frontend: Frontend) -> None:
        self._frontend, self._id, self._text = frontend, "", ""
        self._shown_at = time.monotonic()

    def set(self, text: str, patience: float = TICK_SECONDS) -> None:
        if text != self._text and time.monotonic() - self._shown_at >= patience:
            update, self._id = bool(self._id), self._id or uuid.uuid4().hex
            self._frontend.show({"text/plain": text}, self._id, update)
            self._text, self._shown_at = text, time.monotonic()

    def clear(self) -> None:
        self.set("", 0)


class Stream:
    def __init__(self, frontend: Frontend, name: str, limit: int) -> None:
        self.cleaner, self.overflow = Cleaner(), Overflow(limit)
        self._frontend, self._name, self._decoder = frontend, name, TextDecoder()
        self._glimpse: LiveText | None = None

    def write(self, data: bytes, final: bool = False) -> None:
        if text := self.overflow.take(self._decoder.decode(data, final)):
            self._frontend.write(self._name, self.cleaner.clean(text))

    def tick(self) -> None:
        if self.overflow.holding:
            self._glimpse = self._glimpse or LiveText(self._frontend)
            lines = Cleaner().clean(self.overflow.glimpse())
            self._glimpse.set(f"… {self.overflow.total:,} bytes so far, the latest being:\n{lines}", 0.5)

    def finish(self) -> None:
        self.write(b"", final=True)
        note, tail = self.overflow.finish()
        if self._glimpse:
            self._glimpse.clear()
        if note:
            notify(self._frontend, note)
            self.cleaner = Cleaner()
        self._frontend.write(self._name, self.cleaner.clean(tail))


def notify(frontend: Frontend, text: str) -> None:
    frontend.write("stderr", f"[agentcore] {Cleaner().clean(text.strip())}\n")


class Presenter:
    def __init__(self, frontend: Frontend, state: Observable[LinkState], limit: int) -> None:
        frontend.paced = limit > 0
        self._frontend, self._state = frontend, state
        self._output, self._background = Stream(frontend, "stdout", limit), Stream(frontend, "stderr", limit)
        self._waiting, self._bar = LiveText(frontend), LiveText(frontend)
        self._began = self._online_at = time.monotonic()
        self._prompt: Prompt | None = None
        self._warned = False

    def follow(self, job: Job[T], tap: Tap, pause: float) -> T:
        """`pause` lets output gather between batches."""
        try:
            with closing(job.batches(POLL_SECONDS)) as batches:
                for batch in batches:
                    for event in tap(batch):
                        self._show(event)
                    if not batch.is_last:
                        self._tick(job)
                    if batch.events:
                        wait([job.outcome], pause)
            return job.outcome.result()
        finally:
            self._background.finish()
            self._output.finish()
            self._waiting.clear()

    def _show(self, event: Event) -> None:
        match event:
            case bytes():
                self._output.write(event)
            case Background():
                self._background.write(event.data)
            case Notice() | Arrival():
                notify(self._frontend, event.text)
            case Display():
                try:
                    self._frontend.show(rich.bundle(event.mime, event.data))
                except (ValueError, RecursionError) as error:
                    notify(self._frontend, f"That can't be displayed as {event.mime[:40]}: {error}")
            case Progress():
                self._show_progress(event)
            case Prompt() if self._frontend.keyboard:
                self._prompt = event
                self._frontend.keyboard.ask(plain(event.text), event.masked)

    def _show_progress(self, progress: Progress) -> None:
        from tqdm import tqdm

        elapsed, total = time.monotonic() - self._began, max(progress.total, progress.done)
        bar = tqdm.format_meter(progress.done, total, elapsed, 80, unit="B", unit_scale=True)
        self._bar.set(bar, 0 if progress.done == total else TICK_SECONDS)

    def _tick(self, job: Job[Any]) -> None:
        self._output.tick()
        if self._output.cleaner.saw_full_screen and not self._warned:
            self._warned = True
            notify(self._frontend, FULL_SCREEN)
        if (
            self._prompt
            and self._frontend.keyboard
            and (text := self._frontend.keyboard.answer()) is not None
        ):
            job.answer(self._prompt, None if text == "\x04" else text)
            self._prompt = None
        state, now = self._state.value, time.monotonic()
        if state.phase not in (Phase.CONNECTING, Phase.RECONNECTING):
            self._online_at = now
            self._waiting.clear()
        elif now - self._online_at > PATIENCE_SECONDS:
            detail = state.detail or "A new VM can take a while to start."
            self._waiting.set(
                f"{label(state)}, {now - self._online_at:.0f} s so far. {detail} Interrupt to stop waiting."
            )
