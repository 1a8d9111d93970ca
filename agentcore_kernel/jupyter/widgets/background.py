"""`%%agentcore background`: a process whose output goes on updating under its cell."""

import asyncio
import uuid
from contextlib import suppress
from contextvars import Context
from typing import Any

from ipywidgets import Button

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.sequences import plain
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.sessions import span
from agentcore_kernel.helper.command import Command
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import TICK_SECONDS, Frontend
from agentcore_kernel.jupyter.widgets.assets import widget_bundle
from agentcore_kernel.wire.link_state import Phase

# How long Stop gives SIGTERM before SIGKILL.
STOP_SECONDS = 2

MOST_BYTES, MOST_LINES = 20_000, 200


def run_in_background(notebook: Notebook, frontend: Frontend, code: str) -> None:
    if not notebook.kernel:
        raise UsageError("%%agentcore background needs a notebook. Use `Shell.start` here.")
    if not code.strip():
        raise UsageError("%%agentcore background needs a command to run, on the lines below it.")
    # In one pipe the two streams keep their order.
    process = RemoteProcess(Command(f"exec 2>&1; {code}"))

    async def start(client: Client, _: object) -> Client:
        await client.start(process)
        return client

    BackgroundView(notebook, frontend, notebook.runner.follow(frontend, start), process)


class BackgroundView:
    """A Stop button, and below it the state and the output's end as plain text."""

    def __init__(
        self, notebook: Notebook, frontend: Frontend, client: Client, process: RemoteProcess
    ) -> None:
        self._notebook, self._client, self._process, self._tail = notebook, client, process, Tail()
        self._stopping: asyncio.Task[None] | None = None
        self._button_id, self._text_id = uuid.uuid4().hex, uuid.uuid4().hex
        # A client that runs a notebook from top to bottom listens only to the cell that it is at.
        self._parent = notebook.kernel.get_parent("shell") if frontend.keyboard else None
        self._button = Button(description="Stop", icon="stop", tooltip="End this process and its children")
        self._button.on_click(lambda _: loop.soon(self._stop))
        frontend.show(widget_bundle(self._button, "", "This process ended with its kernel."), self._button_id)
        frontend.show({"text/plain": self._text("running")}, self._text_id)
        loop.soon(notebook.tasks.start, self._follow())

    async def _follow(self) -> None:
        process, shown = self._process, "running"
        try:
            while not process.is_done:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), TICK_SECONDS)
                output, state = self._take_output(), self._describe_running()
                if (output or state != shown) and not process.is_done:
                    self._update(self._text_id, self._text(shown := state))
            exit_code = await process.wait()
            how = "stopped" if self._stopping else "failed" if exit_code else "finished"
            state = f"{how} with exit code {exit_code}, after {span(process.duration)}"
        except AgentCoreError as error:
            state = f"failed. {error}"
        self._take_output()
        self._update(self._text_id, self._text(state))
        self._update(self._button_id, "")
        # A page that was reloaded gets no updates of displays, but it still has the button.
        self._button.icon, self._button.disabled = "", True
        self._button.description = "Failed" if process.error else f"Exit code {process.exit_code}"

    def _take_output(self) -> bool:
        # Bash may find a syntax error before it has joined the streams.
        self._tail.add(output := b"".join(map(self._process.read_all, Source)))
        return bool(output)

    def _describe_running(self) -> str:
        is_offline = self._client.state.value.phase is Phase.RECONNECTING
        return ("stopping" if self._stopping else "running") + (", reconnecting" if is_offline else "")

    def _text(self, state: str) -> str:
        return f"[background: {state}]\n{self._tail.text()}"

    def _update(self, display_id: str, text: str) -> None:
        kernel, data = self._notebook.kernel, {"text/plain": text}
        content: dict[str, Any] = {"data": data, "metadata": {}, "transient": {"display_id": display_id}}
        # In our own context, which the cell passed on, that cell would be current for ever.
        parent = self._parent or Context().run(kernel.get_parent, "shell")
        kernel.session.send(kernel.iopub_socket, "update_display_data", content, parent)

    def _stop(self) -> None:
        async def stop() -> None:
            self._process.signal("TERM")
            if not await self._process.changes.until(lambda: self._process.is_done, STOP_SECONDS):
                await self._process.kill()

        self._stopping = self._stopping or self._notebook.tasks.start(stop())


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
