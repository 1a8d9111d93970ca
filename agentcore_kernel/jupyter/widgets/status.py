"""The live status line. Its view is labextension/src/widgets/status.ts."""

import time
from contextlib import suppress
from typing import Any

from anywidget import AnyWidget
from ipywidgets import VBox
from traitlets import Dict

from agentcore_kernel.errors import AgentCoreError
from agentcore_kernel.jupyter.notebook.actions import act
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.widgets.assets import static, widget_bundle
from agentcore_kernel.jupyter.widgets.terminal import TerminalWidget
from agentcore_kernel.reports import span


class StatusWidget(AnyWidget):
    _esm = static("status.js")
    status: "Dict[str, Any]" = Dict().tag(sync=True)

    def __init__(self, notebook: Notebook) -> None:
        super().__init__(status=notebook.view.value)
        self._notebook = notebook
        # Terminals opened with the button appear under the line.
        self.box = VBox([self])
        notebook.view.watch(lambda view: setattr(self, "status", view))
        self.on_msg(self._on_message)

    def _on_message(self, _: object, message: Any, buffers: object) -> None:
        if message == {"action": "refresh"}:
            self._notebook.publish()
        elif message == {"action": "terminal"}:
            with suppress(AgentCoreError):
                self.box.children += (TerminalWidget.with_own_shell(self._notebook),)
        else:
            act(self._notebook, message)


def status_bundle(notebook: Notebook) -> Bundle:
    view = notebook.view.value
    parts = [view["label"], view.get("name") or view["target"]]
    if view["session"]:
        parts.append(f"session {view['session']}")
    if view.get("started"):
        parts.append(f"{span(time.time() - view['started'])} old")
    if view["roundTrip"] is not None:
        parts.append(f"round trip {view['roundTrip'] * 1000:.0f} ms")
    text = " · ".join(filter(None, [*parts, view["detail"], view["lost"]]))
    return widget_bundle(StatusWidget(notebook).box, text)
