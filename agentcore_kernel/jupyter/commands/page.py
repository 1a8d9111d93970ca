"""What JupyterLab's plugin adds to a `connect` that it runs. Its side is labextension/src/notebookLink.ts."""

from typing import Any

from agentcore_kernel.account import sessions
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import Arrival, Event, Notice
from agentcore_kernel.client.job import Batch
from agentcore_kernel.jupyter.notebook.choice import Flags
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.vm.presence import Life, Standing

# In the request's metadata.
PAGE_KEY = "agentcore_connect"


def connect_for_page(notebook: Notebook, frontend: Frontend, flags: Flags, is_new: bool, seen: Any) -> None:
    """`seen` is the listed session that the user chose, if any. No cell shows the news, so the page does."""

    def send_news(batch: Batch) -> list[Event]:
        for event in batch.events:
            if isinstance(event, Notice | Arrival):
                notebook.tell_page(
                    "agentcore_news", {"text": event.text, "isUsual": isinstance(event, Arrival)}
                )
        return [event for event in batch.events if not isinstance(event, Notice | Arrival)]

    if isinstance(seen, dict):
        _check_as_seen(seen)
    notebook.runner.connect(frontend, flags, is_new, send_news, is_in_cell=False)


def _check_as_seen(seen: dict[str, Any]) -> None:
    """The request may have waited behind a cell for any time."""
    place = seen.get("target"), seen.get("session_id")
    record = next((each for each in sessions.recorded() if (each.target, each.session_id) == place), None)
    if not record:
        cause = "was stopped"
    elif Standing.of(record).life is Life.EXPIRED and seen.get("state") != Life.EXPIRED:
        cause = "has probably expired"
    else:
        return
    raise UsageError(f"Session {place[1]} {cause} while this waited, so the notebook stays where it was.")
