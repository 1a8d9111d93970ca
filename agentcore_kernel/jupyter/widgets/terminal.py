"""The xterm.js terminal in a cell. Its view is labextension/src/widgets/terminal.ts.

Only a small loader is widget state. The terminal's code and the PTY's bytes travel as messages,
so a saved notebook holds neither.
"""

from typing import Any

from anywidget import AnyWidget
from traitlets import Dict

from agentcore_kernel.base import loop
from agentcore_kernel.jupyter.link_view import link_view
from agentcore_kernel.jupyter.notebook.notebook import NewPage, Notebook
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.terminal_relay import Page, TerminalLike, TerminalRelay
from agentcore_kernel.jupyter.widgets.assets import static, widget_bundle
from agentcore_kernel.wire.link_state import Phase

# A view that is only moved comes back within this time. One that is cleared frees its shell.
ORPHAN_SECONDS = 5


class TerminalWidget(AnyWidget):
    _esm = static("terminal-loader.js")
    link: "Dict[str, Any]" = Dict().tag(sync=True)

    def __init__(self, terminal: TerminalLike, notebook: Notebook, box_id: str = "") -> None:
        """`box_id` is that of the widget in which it shows, if it is not an output by itself."""
        super().__init__(link=link_view(terminal.state.value))
        self._relay = TerminalRelay(terminal, ORPHAN_SECONDS, terminal.close)
        self._page = Page(
            lambda data: self.send({"type": "output"}, [data]), lambda view: setattr(self, "link", view)
        )
        # So that the state is right even where no view ever attaches.
        loop.soon(self._relay.attach, Page(lambda _: None, self._page.show_link))
        self._output_id = box_id or self.model_id
        loop.soon(notebook.new_page.watch, self._on_new_page)
        self.on_msg(self._on_message)

    def bundle(self) -> Bundle:
        text = "AgentCore terminal (it needs a front end with Jupyter widgets)"
        return widget_bundle(self, text, afterwards="This terminal is no longer live.")

    def _on_message(self, _: object, message: Any, buffers: list[memoryview]) -> None:
        match message:
            case {"type": "load"}:
                self.send({"type": "code"}, [static("terminal.js").encode()])
            case {"type": "input"} if buffers:
                self._relay.obey(bytes(buffers[0]))
            case {"type": "attach"}:
                loop.soon(self._attach)
            case {"type": "leave"}:
                loop.soon(self._call_roll)
            case _:
                self._relay.obey(message)

    def _attach(self) -> None:
        self.send({"type": "reset"})
        self._relay.attach(self._page)

    def _on_new_page(self, page: NewPage) -> None:
        # After a reload, an output that was not saved is gone for good.
        if self._output_id not in page.widgets and self.link["phase"] != Phase.ENDED:
            self._call_roll()

    def _call_roll(self) -> None:
        """The terminal ends unless some view attaches again."""
        self._relay.await_page()
        self.send({"type": "roll call"})
