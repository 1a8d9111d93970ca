"""What `%agentcore forward` shows: a link, and a button that closes the forward."""

import re
from html import escape

from ipywidgets import HTML, Button, VBox

from agentcore_kernel.base import loop
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.rich import Bundle
from agentcore_kernel.jupyter.widgets.assets import widget_bundle
from agentcore_kernel.ports.forwarder import Forwarder

_LINK = '<a href="{0}" target="_blank" rel="noopener noreferrer" style="{1}">{0}</a>'
_LINK_STYLE = "color: var(--jp-content-link-color, #1976d2); text-decoration: underline"
_LINE = '<div style="color: var(--jp-{}); line-height: 1.4">{}</div>'


def forward_bundle(notebook: Notebook, forwarder: Forwarder) -> Bundle:
    name, (host, local_port) = f"Port {forwarder.port} of the VM", forwarder.address
    advice = f"Other programs can use {host}:{local_port}. {forwarder.from_elsewhere}"
    link = _LINK.format(escape(forwarder.url), _LINK_STYLE)
    hint = _LINE.format("ui-font-color2", re.sub("`(.*)`", r"<code>\1</code>", escape(advice)))
    text = HTML()
    button = Button(description="Close", icon="times", tooltip="Stop forwarding this port")
    button.on_click(lambda _: notebook.act({"action": "close forward", "localPort": local_port}))
    box = VBox([text, button])

    def show(_: object = None) -> None:
        if why := forwarder.ending.value:
            text.value, box.children = escape(f"{name} is no longer forwarded. {why}"), [text]
        else:
            notice = _LINE.format("warn-color0", escape(forwarder.notice.value))
            text.value = f"{name} is at {link}{notice}{hint}"

    def follow() -> None:
        forwarder.ending.watch(show)
        forwarder.notice.watch(show)
        show()

    loop.call(follow)
    plain = f"{name} is at {forwarder.url}\n{advice}\n{forwarder.notice.value}".strip()
    return widget_bundle(box, plain, afterwards=f"{name} was forwarded until its kernel ended.")
