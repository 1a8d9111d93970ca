"""The xterm.js terminal in a cell. Its view is labextension/src/widgets/terminal.ts.

Only a small loader is widget state. The terminal's code and the PTY's bytes travel as messages,
so a saved notebook holds neither.
"""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from anywidget import AnyWidget
from traitlets import Dict

from agentcore_kernel.jupyter.link_view import link_view, watch_link
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.widgets.assets import static, widget_bundle
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client
from agentcore_kernel.shell.events import Ended, Event, Prompt
from agentcore_kernel.shell.terminal.terminal import Screen
from agentcore_kernel.wire.link_state import LinkState, Observable, Phase

# A view that is only moved comes back within this time. One that is cleared frees its shell.
ORPHAN_SECONDS = 5
FIRST_SIZE_SECONDS = 3


class TerminalWidget(AnyWidget):
    """Past `_on_message`, everything runs on the loop thread."""

    _esm = static("terminal-loader.js")
    link: "Dict[str, Any]" = Dict().tag(sync=True)

    def __init__(self, screen: Screen, state: Observable[LinkState]) -> None:
        super().__init__()
        self.sized = threading.Event()
        self.handle: Callable[[str, Any], object] = lambda kind, detail: None
        self._screen, self._views = screen, 0
        self.unwatch = watch_link(state, lambda view: setattr(self, "link", view))
        self.on_msg(self._on_message)

    @classmethod
    def with_own_shell(cls, notebook: Notebook) -> "TerminalWidget":
        terminal = notebook.client.new_terminal()
        widget = cls(terminal.screen, terminal.link.state)
        widget.handle = terminal.handle
        return widget

    def bundle(self) -> Bundle:
        return widget_bundle(self, "AgentCore terminal (it needs a front end with Jupyter widgets)")

    def _on_message(self, _: object, message: Any, buffers: list[memoryview]) -> None:
        match message:
            case {"type": "load"}:
                self.send({"type": "code"}, [static("terminal.js").encode()])
            case {"type": "input"} if buffers:
                loop.soon(self.handle, "input", bytes(buffers[0]))
            case {"type": "resize", "columns": int(columns), "rows": int(rows)}:
                loop.soon(self.handle, "resize", (columns, rows))
                self.sized.set()
            case {"type": "attach"}:
                loop.soon(self._attach)
            case {"type": "leave"}:
                loop.soon(self._leave)
            case {"type": "reconnect" | "close" as kind}:
                loop.soon(self.handle, kind, None)

    def _attach(self) -> None:
        self._views += 1
        self.send({"type": "reset"})
        self._screen.attach(lambda data: self.send({"type": "output"}, [data]))
        self.handle("redraw", None)

    def _leave(self) -> None:
        attached = self._views
        asyncio.get_running_loop().call_later(
            ORPHAN_SECONDS, lambda: self._views == attached and self.handle("close", None)
        )


def run_in_terminal(notebook: Notebook, frontend: Frontend, code: str) -> Ended:
    """Runs a cell in the notebook's own shell, with a terminal for its screen and keyboard."""
    notebook.follow(frontend, Client.connect)
    client, screen = notebook.client, Screen()
    widget = TerminalWidget(screen, client.state)

    def handle(kind: str, detail: Any) -> None:
        if kind == "resize":
            client.resize(*detail)
        elif kind == "input" and notebook.job:
            notebook.job.type(detail)
        elif kind == "close":
            notebook.interrupt()

    def tap(events: list[Event], final: bool) -> list[Event]:
        loop.soon(screen.show, b"".join(event for event in events if isinstance(event, bytes)))
        return [event for event in events if not isinstance(event, bytes | Prompt)]

    widget.handle = handle
    frontend.show(widget.bundle())
    try:
        widget.sized.wait(FIRST_SIZE_SECONDS)
        return notebook.follow(frontend, lambda client: client.run(code, terminal_input=True), tap, batch=0)
    finally:
        widget.handle = lambda kind, detail: None
        widget.unwatch()
        widget.link = link_view(LinkState(Phase.ENDED, "The cell has ended."))
        notebook.resize(*notebook.size)
