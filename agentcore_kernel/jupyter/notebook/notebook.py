"""A kernel's parts: its choice of shell, its cell's runner, its background cells and its status.

The loop thread owns the state of them all. The kernel's other threads, which run cells and take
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
from agentcore_kernel.base.events import Ended
from agentcore_kernel.base.waiting import Observable, Tasks
from agentcore_kernel.jupyter.kernel_record import KernelRecordFile
from agentcore_kernel.jupyter.notebook.background import BackgroundCells
from agentcore_kernel.jupyter.notebook.choice import ShellChoice
from agentcore_kernel.jupyter.notebook.runner import CellRunner
from agentcore_kernel.jupyter.notebook.status_view import STOPPED, StatusView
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
    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel
        self.choice = ShellChoice(KernelRecordFile(kernel) if kernel else None)
        self.background = BackgroundCells()
        self.status = StatusView(self.choice, self.background)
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

    @property
    def request_metadata(self) -> dict[str, Any]:
        """What the front end sent with the present cell."""
        return dict(self.kernel.get_parent("shell").get("metadata", {})) if self.kernel else {}

    def tell_page(self, kind: str, content: dict[str, Any]) -> None:
        self.kernel.session.send(self.kernel.iopub_socket, kind, content, self.kernel.get_parent("shell"))

    def begin_cell(self, notify: Callable[[str], object]) -> None:
        self.background.turn += 1
        self._report_failures(notify)

    def is_overtaken(self, message: Any) -> bool:
        """Whether a click has waited behind a cell, and the VM that it was meant for has been stopped."""
        seen = message.get("vm") if isinstance(message, dict) else None
        if seen in (None, STOPPED) or self.status.view.value.get("vm") != STOPPED:
            return False
        loop.soon(self.status.note_loss, "A click that was made before the stop has been dropped.")
        return True

    def end_cell(self, has_failed: bool, notify: Callable[[str], object]) -> None:
        # In an unattended run, this may be the last cell.
        if self.background.failures and not self.kernel.get_parent("shell")["content"].get("allow_stdin"):
            self._report_failures(notify)
        client = self.choice.open_client
        is_news = client and (has_failed or client.lifetime.has_failed)
        if is_news and (text := loop.call(self.choice.note_outcome, has_failed)):
            notify(text)

    def act(self, message: Any) -> None:
        """What the buttons of the status line and bar do. It never blocks; a failure shows in the status."""
        match message:
            case {"action": "reconnect"} if not self.is_overtaken(message):
                loop.soon(self.tasks.start, self._reconnect())
            case {"action": "detach"}:
                loop.soon(lambda: self.choice.current and self.tasks.start(self.choice.current.detach()))
            case {"action": "stop", "id": str(cell_id)}:
                loop.soon(self.background.stop, cell_id)
            case {"action": "close forward", "localPort": int(port)}:
                loop.soon(self._close_forward, port)
            case {"action": "rekey", "id": str(cell_id), "key": str(key)}:
                loop.soon(self.background.rekey, cell_id, key)
            case {"action": "send", "text": str() | None as text}:
                self.runner.answer(text)
            case {"action": "answer", "box": str(box), "text": str(text)}:
                self.boxes.relayed.append((box, text))
            case {"action": "resize", "columns": int(columns)}:
                loop.soon(self.choice.set_width, columns)
            case {"action": "opened", "widgets": list(widgets)}:
                loop.soon(self.new_page.set, NewPage(widgets))
            case {"action": "refresh"}:
                loop.soon(self.status.publish)

    def close(self, *, is_restart: bool) -> None:
        # A cell that still runs has timed out, or was given up.
        closing = self.choice.close(is_restart=is_restart, has_failed=self.runner.is_busy)
        # The notebook is past showing anything, but a CI job's log is not.
        with suppress(TimeoutError), redirect_stderr(sys.__stderr__):
            self.begin_cell(print_notice)
            loop.submit(closing).result(CLOSE_SECONDS)

    def _report_failures(self, notify: Callable[[str], object]) -> None:
        """Of background cells. A log has none of the updates under their own cell."""
        for text in loop.call(self.background.take_failures) if self.background.failures else ():
            notify(text)

    def _close_forward(self, local_port: int) -> None:
        for forwarder in self.choice.forwarders:
            if forwarder.address[1] == local_port:
                self.tasks.start(forwarder.close())

    async def _reconnect(self) -> None:
        with self.status.showing_failure():
            await self.choice.client().connect()


def print_notice(text: str) -> None:
    print(f"[agentcore] {text}", file=sys.stderr)
