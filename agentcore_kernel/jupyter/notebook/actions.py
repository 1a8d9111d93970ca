"""What the buttons of the status widget and of JupyterLab's status bar do."""

from contextlib import suppress
from typing import Any

from agentcore_kernel.errors import AgentCoreError
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.session import loop


def act(notebook: Notebook, message: Any) -> None:
    """Never blocks. A failure shows in the link's state."""
    with suppress(AgentCoreError):
        match message:
            case {"action": "reconnect"}:
                notebook.client.connect()
            case {"action": "detach"}:
                loop.submit(notebook.client.detach())
            case {"action": "send", "text": str() | None as text} if job := notebook.job:
                job.answer(None, text)
            case {"action": "resize", "columns": int(columns)}:
                notebook.resize(columns, notebook.size[1])
