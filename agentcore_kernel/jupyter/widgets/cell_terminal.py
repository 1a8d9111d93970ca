"""`%%agentcore terminal`: a cell in the notebook's own shell, with a terminal for its screen and keyboard."""

import threading

from ipykernel._version import __version__, version_info

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import Ended, Event, Prompt, UnseenWait
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.client.job import Batch
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.widgets.terminal import TerminalWidget
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.terminal.screen import Screen
from agentcore_kernel.wire.link_state import LinkState, Phase

FIRST_SIZE_SECONDS = 3


class CellTerminal:
    """It lives on the loop thread, and obeys its page only until the cell has ended."""

    def __init__(self, notebook: Notebook) -> None:
        self.screen, self.sized = Screen(), threading.Event()
        self.state = Observable(notebook.status.link.value)
        self._notebook: Notebook | None = notebook
        self._unwatch = notebook.status.link.watch(self.state.set)

    def type(self, data: bytes) -> None:
        if self._notebook:
            self._notebook.runner.type(data)

    def resize(self, columns: int, rows: int) -> None:
        if self._notebook:
            self._notebook.choice.set_screen((columns, rows))
        self.sized.set()

    def redraw(self) -> None:
        """The cell's shell is not nudged: its program would take that for a real resize."""

    def reconnect(self) -> None:
        if self._notebook:
            self._notebook.act({"action": "reconnect"})

    def close(self) -> None:
        if self._notebook:
            self._notebook.runner.interrupt()

    def end(self) -> None:
        if self._notebook:
            self._notebook.choice.set_screen(None)
        self._notebook = None
        self._unwatch()
        self.state.set(LinkState(Phase.ENDED, "The cell has ended."))


def run_in_terminal(notebook: Notebook, frontend: Frontend, code: str) -> Ended:
    if version_info < (7, 4):
        raise UsageError(
            f"`%%agentcore terminal` needs ipykernel 7.4 or later, and this is {__version__}: "
            "no key would reach the cell. Upgrade it, or use `%agentcore terminal`."
        )
    launch = Launch.cell(code, terminal_input=True)
    notebook.runner.follow(frontend, lambda client, _: client.connect(take_back=False))
    terminal = loop.call(CellTerminal, notebook)

    def divert(batch: Batch) -> list[Event]:
        loop.soon(terminal.screen.show, b"".join(event for event in batch.events if isinstance(event, bytes)))
        return [event for event in batch.events if not isinstance(event, bytes | Prompt | UnseenWait)]

    try:
        frontend.show(TerminalWidget(terminal, notebook).bundle())
        terminal.sized.wait(FIRST_SIZE_SECONDS)
        return notebook.runner.follow(frontend, lambda client, job: client.run(job, launch), divert, pause=0)
    finally:
        loop.call(terminal.end)
