"""`%%agentcore background`: a process whose output goes on updating under its cell."""

import asyncio
from collections import deque
from contextlib import suppress
from contextvars import Context
from typing import Any

from ipywidgets import Button

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.sequences import plain
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.sessions import span
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.jupyter.notebook.background import BackgroundCell
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import TICK_SECONDS, Frontend
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.widgets.assets import widget_bundle
from agentcore_kernel.wire.link_state import Phase

MOST_BYTES, MOST_LINES = 20_000, 200
# Of those that have ended, so many can still tell a page that was away.
MOST_ENDED = 50

_ended: "deque[BackgroundView]" = deque()


def run_in_background(notebook: Notebook, frontend: Frontend, code: str) -> None:
    if not notebook.kernel:
        raise UsageError("%%agentcore background needs a notebook. Use `Shell.start` here.")
    if not code.strip():
        raise UsageError("%%agentcore background needs a command to run, on the lines below it.")
    cell_id = str(notebook.request_metadata.get("cellId", ""))
    # Where cells have no ids, a person runs the same code again. An unattended run never repeats a cell.
    cell = BackgroundCell(code, cell_id or (code if frontend.keyboard else None), notebook.tasks)

    async def start(client: Client, _: object) -> Client:
        # First, so that a notebook that can't start the new process keeps the old one.
        launcher = await client.launcher()
        await notebook.background.make_way_for(cell)
        await launcher.start(cell.process)
        notebook.background.add(cell)
        return client

    BackgroundView(notebook, frontend, notebook.runner.follow(frontend, start), cell)


class BackgroundView:
    """A Stop button, and below it the state and the output's end as plain text.

    A page that was reloaded loses track of displays. labextension/src/backgroundCells.ts then finds them
    by their metadata.
    """

    def __init__(self, notebook: Notebook, frontend: Frontend, client: Client, cell: BackgroundCell) -> None:
        self._notebook, self._client, self._cell = notebook, client, cell
        self._tail, self._shown = Tail(), dict[str, Bundle]()
        self._parent: Any = notebook.kernel.get_parent("shell")
        button = Button(description="Stop", icon="stop", tooltip="End this process and its children")
        button.on_click(lambda _: loop.soon(cell.stop))
        self._show(
            "button",
            widget_bundle(button, "", "This process ended with its kernel. Below is how it last stood."),
        )
        self._show_state("running")
        # A client that runs a notebook from top to bottom listens only to the cell that it is at.
        self._parent = self._parent if frontend.keyboard else None
        self._unwatch = loop.call(notebook.new_page.watch, lambda _: self._show_again())
        loop.soon(notebook.tasks.start, self._follow())

    async def _follow(self) -> None:
        process, shown, failure = self._cell.process, "running", ""
        try:
            while not process.is_done:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), TICK_SECONDS)
                output, state = self._take_output(), self._describe_running()
                if (output or state != shown) and not process.is_done:
                    self._show_state(shown := state)
            exit_code = await process.wait()
            how = "stopped" if self._cell.stopping else "failed" if exit_code else "finished"
            state = f"{how} with exit code {exit_code}, after {span(process.duration)}"
            failure = f"{state}." if how == "failed" else ""
        except AgentCoreError as error:
            state = failure = f"failed. {error}"
        self._take_output()
        self._notebook.background.remove(self._cell, failure, self._was_given_up)
        self._show_state(state)
        self._show("button", {"text/plain": ""})
        _ended.append(self)
        if len(_ended) > MOST_ENDED:
            _ended.popleft()._unwatch()

    def _was_given_up(self) -> bool:
        return bool(self._cell.process.error) and (self._client.is_closed or self._client.lifetime.is_left)

    def _take_output(self) -> bool:
        # Bash may find a syntax error before it has joined the streams.
        self._tail.add(output := b"".join(map(self._cell.process.read_all, Source)))
        return bool(output)

    def _describe_running(self) -> str:
        is_offline = self._client.state.value.phase is Phase.RECONNECTING
        return ("stopping" if self._cell.stopping else "running") + (", reconnecting" if is_offline else "")

    def _show_state(self, state: str) -> None:
        self._show("text", {"text/plain": f"[background: {state}]\n{self._tail.text()}"})

    def _show_again(self) -> None:
        for part, data in self._shown.items():
            self._show(part, data, may_be_missing=not self._cell.process.is_done)

    def _show(self, part: str, data: Bundle, may_be_missing: bool = False) -> None:
        kernel, display_id = self._notebook.kernel, f"{self._cell.id}-{part}"
        kind = "update_display_data" if part in self._shown else "display_data"
        self._shown[part] = data
        transient = {"display_id": display_id} | (
            {"agentcore_cell": self._cell.key} if may_be_missing else {}
        )
        content = {"data": data, "metadata": {"agentcore_display": display_id}, "transient": transient}
        # In our own context, which the cell passed on, that cell would be current for ever.
        parent = self._parent or Context().run(kernel.get_parent, "shell")
        kernel.session.send(kernel.iopub_socket, kind, content, parent)


class Tail:
    """The end of an output that may go on for ever, as plain text."""

    def __init__(self) -> None:
        self._kept, self._dropped = b"", 0

    def add(self, data: bytes) -> None:
        whole = self._kept + data
        first, *lines = whole[-MOST_BYTES:].split(b"\n")
        is_first_whole = len(whole) <= MOST_BYTES or not any(lines)
        self._kept = b"\n".join([first, *lines][0 if is_first_whole else 1 :][-MOST_LINES - 1 :])
        self._dropped += len(whole) - len(self._kept)

    def text(self) -> str:
        note = f"[{self._dropped:,} earlier bytes are not shown]\n" if self._dropped else ""
        return note + "\n".join(map(plain, self._kept.decode(errors="replace").split("\n")))
