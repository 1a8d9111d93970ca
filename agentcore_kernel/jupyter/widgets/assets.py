"""What the widgets need: their JavaScript, and a display that falls back to text."""

from importlib.resources import files
from typing import Any

from agentcore_kernel.jupyter.output.rich import Bundle


def static(name: str) -> str:
    return files("agentcore_kernel.jupyter").joinpath("static").joinpath(name).read_text("utf-8")


def widget_bundle(widget: Any, text: str, afterwards: str) -> Bundle:
    """JupyterLab's plugin shows `afterwards` once the kernel has gone: see liveWidgets.ts."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {
        "text/plain": text,
        "application/vnd.jupyter.widget-view+json": view,
        "application/vnd.agentcore.widget+json": {"model_id": widget.model_id, "afterwards": afterwards},
    }
