"""The live status line. Its view is labextension/src/widgets/status.ts."""

import time
from functools import cache
from typing import Any

from anywidget import AnyWidget
from ipywidgets import VBox
from traitlets import Dict

from agentcore_kernel.base import loop
from agentcore_kernel.client.sessions import span
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.widgets.assets import static, widget_bundle
from agentcore_kernel.jupyter.widgets.terminal import TerminalWidget


class StatusWidget(AnyWidget):
    """A notebook has one, however often it is shown."""

    _esm = static("status.js")
    status: "Dict[str, Any]" = Dict().tag(sync=True)

    def __init__(self, notebook: Notebook) -> None:
        super().__init__(status=notebook.status.view.value)
        self._notebook = notebook
        self._boxes: dict[str, VBox] = {}
        loop.call(notebook.status.view.watch, lambda view: setattr(self, "status", view))
        self.on_msg(self._on_message)

    def new_box(self) -> VBox:
        """A place to show it. Terminals opened with the button appear in the box where it was pressed."""
        box = VBox([self])
        box.add_class(name := f"agentcore-box-{len(self._boxes)}")
        self._boxes[name] = box
        return box

    def _on_message(self, _: object, message: Any, buffers: object) -> None:
        match message:
            case {"action": "terminal"} if not self._notebook.is_overtaken(message):
                box = self._boxes.get(str(message.get("box"))) or next(reversed(self._boxes.values()))
                loop.soon(self._notebook.tasks.start, self._open_terminal(box))
            case _:
                self._notebook.act(message)

    async def _open_terminal(self, box: VBox) -> None:
        with self._notebook.status.showing_failure():
            terminal = await self._notebook.choice.client().open_terminal()
            box.children += (TerminalWidget(terminal, self._notebook, box.model_id),)


_widget_of = cache(StatusWidget)


def status_bundle(notebook: Notebook) -> Bundle:
    view = notebook.status.view.value
    parts = [view["label"], view.get("name") or view["target"]]
    if view["session"]:
        parts.append(f"session {view['session']}")
    if view.get("vm"):
        age = f", {span(time.time() - view['started'])} old" if view.get("started") else ""
        parts.append(f"VM {view['vm']}{age}")
    if view["roundTrip"] is not None:
        parts.append(f"round trip {view['roundTrip'] * 1000:.0f} ms")
    text = " · ".join(filter(None, [*parts, view["detail"], view["lost"]]))
    for cell in view["background"]:
        text += f"\nIn the background for {span(time.time() - cell['started'])}: {cell['title']}"
    for forward in view["forwards"]:
        text += f"\nPort {forward['port']} of the VM is at {forward['url']}"
    where = f" It showed session {view['session']}." if view["session"] else ""
    afterwards = f"This status line is no longer live.{where}"
    return widget_bundle(_widget_of(notebook).new_box(), text, afterwards)
