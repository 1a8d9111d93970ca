"""The comm over which the JupyterLab plugin watches and steers this kernel's link."""

from collections import deque
from typing import Any

import comm

from agentcore_kernel.base import loop
from agentcore_kernel.jupyter.notebook.notebook import Notebook

TARGET = "agentcore"
# A page that reloads never closes its comm, so only the newest are served.
MOST_PAGES = 16


def serve(notebook: Notebook) -> None:
    pages: deque[Any] = deque(maxlen=MOST_PAGES)

    def on_open(channel: Any, message: Any) -> None:
        loop.soon(pages.append, channel)
        channel.on_close(lambda _: loop.soon(lambda: pages.remove(channel) if channel in pages else None))
        channel.on_msg(lambda message: notebook.act(message["content"]["data"]))
        notebook.act(message["content"]["data"])
        loop.soon(notebook.choice.promise_session)
        loop.soon(notebook.status.publish)
        loop.soon(notebook.boxes.announce)

    loop.soon(notebook.status.view.watch, lambda view: [page.send(view) for page in pages])
    comm.get_comm_manager().register_target(TARGET, on_open)
