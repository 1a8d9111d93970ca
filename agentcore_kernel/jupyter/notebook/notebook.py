"""A kernel's three parts: its choice of shell, its cell's runner and its status.

The loop thread owns the state of all three. The kernel's other threads, which run cells and take
interrupts and widgets' messages, reach it through `loop` or the runner's methods.
"""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from typing import Any

import comm

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.events import Ended
from agentcore_kernel.base.waiting import Observable, Tasks
from agentcore_kernel.jupyter.kernel_record import KernelRecordFile
from agentcore_kernel.jupyter.notebook.choice import ShellChoice
from agentcore_kernel.jupyter.notebook.runner import CellRunner
from agentcore_kernel.jupyter.notebook.status_view import StatusView
from agentcore_kernel.jupyter.output import overflow
from agentcore_kernel.jupyter.output.keyboard import Boxes

CLOSE_SECONDS = 4
# A page that reloads never closes its comm, so only the newest are served.
MOST_PAGES = 16


@dataclass(frozen=True, eq=False)
class NewPage:
    """A page has opened the notebook, and these are the ids of the widgets among its outputs."""

    widgets: list[str]


class Notebook:
    def __init__(self, kernel: Any = None) -> None:
        self.kernel = kernel
        self.choice = ShellChoice(KernelRecordFile(kernel) if kernel else None)
        self.status = StatusView(self.choice)
        self.runner = CellRunner(self.choice, self.status)
        self.boxes, self.tasks = Boxes(kernel), Tasks()
        self.new_page = Observable(NewPage([]))
        loop.soon(self.tasks.start, self.choice.start_up())
        overflow.sweep()

    def serve_pages(self) -> None:
        """Offers the comm over which the JupyterLab plugin watches and steers this kernel's link."""
        pages: deque[Any] = deque(maxlen=MOST_PAGES)

        def on_open(channel: Any, message: Any) -> None:
            loop.soon(pages.append, channel)
            channel.on_close(lambda _: loop.soon(lambda: pages.remove(channel) if channel in pages else None))
            channel.on_msg(lambda message: self.act(message["content"]["data"]))
            self.act(message["content"]["data"])
            loop.soon(self.choice.promise_session)
            loop.soon(self.status.publish)
            loop.soon(self.boxes.announce)

        loop.soon(self.status.view.watch, lambda view: [page.send(view) for page in pages])
        comm.get_comm_manager().register_target("agentcore", on_open)

    def warm_up(self) -> None:
        loop.soon(self.tasks.start, self.choice.warm_up())

    def describe(self, ended: Ended | None) -> dict[str, Any]:
        """Where a cell ran, for its reply's metadata."""
        view = self.status.view.value
        return {
            "target": view["target"] if view["session"] else None,
            "session_id": view["session"] or None,
            "cwd": ended and ended.cwd,
            "exit_code": ended and ended.exit_code,
            "duration": ended and ended.duration,
        }

    def end_cell(self, has_failed: bool, notify: Callable[[str], object]) -> None:
        client = self.choice.open_client
        is_news = client and (has_failed or client.lifetime.has_failed)
        if is_news and (text := loop.call(self.choice.note_outcome, has_failed)):
            notify(text)

    def act(self, message: Any) -> None:
        """What the buttons of the status line and bar do. It never blocks; a failure shows in the status."""
        match message:
            case {"action": "reconnect"}:
                loop.soon(self.tasks.start, self._reconnect())
            case {"action": "detach"}:
                loop.soon(lambda: self.choice.current and self.tasks.start(self.choice.current.detach()))
            case {"action": "send", "text": str() | None as text}:
                self.runner.answer(text)
            case {"action": "answer", "box": str(box), "text": str(text)}:
                self.boxes.relayed.append((box, text))
            case {"action": "resize", "columns": int(columns)}:
                loop.soon(lambda: self.choice.resize(columns, self.choice.size[1]))
            case {"action": "opened", "widgets": list(widgets)}:
                loop.soon(self.new_page.set, NewPage(widgets))
            case {"action": "refresh"}:
                loop.soon(self.status.publish)

    def close(self, *, is_restart: bool = False) -> None:
        # A cell that still runs has timed out, or was given up.
        closing = self.choice.close(is_restart=is_restart, has_failed=self.runner.is_busy)
        # The notebook is past showing anything, but a CI job's log is not.
        with suppress(TimeoutError), redirect_stderr(sys.__stderr__):
            loop.submit(closing).result(CLOSE_SECONDS)

    async def _reconnect(self) -> None:
        with suppress(AgentCoreError):
            await self.choice.client().connect()
