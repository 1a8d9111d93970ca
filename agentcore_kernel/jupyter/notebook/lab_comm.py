"""The comm over which the JupyterLab plugin watches and steers this kernel's link."""

from typing import Any

import comm

from agentcore_kernel.jupyter.notebook.actions import act
from agentcore_kernel.jupyter.notebook.notebook import Notebook

TARGET = "agentcore"


def serve(notebook: Notebook) -> None:
    def on_open(channel: Any, message: Any) -> None:
        unwatch = notebook.view.watch(channel.send)
        channel.on_close(lambda _: unwatch())
        channel.on_msg(lambda message: act(notebook, message["content"]["data"]))
        act(notebook, message["content"]["data"])
        notebook.publish()

    comm.get_comm_manager().register_target(TARGET, on_open)
