"""What `%agentcore forward` shows: a link, and a button that closes the forward."""

from html import escape

from ipywidgets import HTML, Button, VBox

from agentcore_kernel.base import loop
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.widgets.assets import widget_bundle
from agentcore_kernel.ports.forwarder import Forwarder

_LINK = '<a href="{0}" target="_blank" rel="noopener noreferrer" style="{1}">{0}</a>'
_LINK_STYLE = "color: var(--jp-content-link-color, #1976d2); text-decoration: underline"
_QUIET = '<div style="color: var(--jp-ui-font-color2, #757575); line-height: 1.4">{}</div>'


def forward_bundle(notebook: Notebook, forwarder: Forwarder) -> Bundle:
    name, (host, local_port) = f"Port {forwarder.port} of the VM", forwarder.address
    advice = f"Other programs can use {host}:{local_port}. {forwarder.from_elsewhere}"
    link = _LINK.format(escape(forwarder.url), _LINK_STYLE)
    text = HTML(f"{name} is at {link}{_QUIET.format(escape(advice))}")
    button = Button(description="Close", icon="times", tooltip="Stop forwarding this port")
    button.on_click(lambda _: notebook.act({"action": "close forward", "localPort": local_port}))
    box = VBox([text, button])

    def show_ending(why: str) -> None:
        if why:
            text.value, box.children = escape(f"{name} is no longer forwarded. {why}"), [text]

    loop.soon(forwarder.ending.watch, show_ending)
    loop.soon(lambda: show_ending(forwarder.ending.value))
    plain = f"{name} is at {forwarder.url}\n{advice}"
    return widget_bundle(box, plain, afterwards=f"{name} was forwarded until its kernel ended.")
