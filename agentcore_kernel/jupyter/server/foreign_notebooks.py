"""A notebook from the VM is never trusted."""

from typing import Any

import nbformat

from agentcore_kernel.base.errors import UsageError

# Saved widgets can hold script, which the page would run even in a notebook that isn't trusted.
_WIDGETS, _SET_ASIDE = "widgets", "agentcore_widgets"


def read_notebook(data: bytes) -> Any:
    try:
        notebook = nbformat.reads(data.decode("utf-8-sig"), as_version=4)  # type: ignore[no-untyped-call]
        for cell in notebook.cells:
            cell.metadata.trusted = False
        if _WIDGETS in notebook.metadata:
            notebook.metadata[_SET_ASIDE] = notebook.metadata.pop(_WIDGETS)
    # nbformat lets many kinds out.
    except Exception as error:
        raise UsageError(
            f"It can't be read as a notebook: {str(error)[:200]}. Open it with the editor instead."
        ) from None
    return notebook


def write_notebook(content: dict[str, Any]) -> str:
    notebook = nbformat.from_dict(content)  # type: ignore[no-untyped-call]
    if _SET_ASIDE in notebook.metadata:
        notebook.metadata[_WIDGETS] = notebook.metadata.pop(_SET_ASIDE)
    return f"{nbformat.writes(notebook)}\n"  # type: ignore[no-untyped-call]
