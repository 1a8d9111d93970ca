"""`%agentcore edit`: asks the page that ran the cell to open one of the VM's files."""

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.files.chores import explaining
from agentcore_kernel.files.entries import Kind
from agentcore_kernel.files.operations import resolve
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import Frontend

NEEDS_LAB = (
    "`%agentcore edit` needs a notebook in JupyterLab. Here, use `%agentcore get FILE`, edit the copy, and "
    "send it back with `%agentcore put`. With widgets, `%%agentcore terminal` can run an editor such as vi."
)


def edit(notebook: Notebook, frontend: Frontend, remote: str) -> None:
    kernel = notebook.kernel
    request = kernel.get_parent("shell") if kernel else {}
    # JupyterLab's notebooks send this with each cell. Their comm can't tell us, since it may open later.
    if "deletedCells" not in request.get("metadata", {}):
        raise UsageError(NEEDS_LAB)
    with explaining(f"{remote} can't be opened", ""):
        found = notebook.runner.follow(
            frontend, lambda client, _: client.do_chores(lambda chores: resolve(chores, remote))
        )
    view = notebook.status.view.value
    where = {"target": view["target"], "session": view["session"], "path": found.path}
    kernel.session.send(
        kernel.iopub_socket, "agentcore_edit", where | {"isFolder": found.kind is Kind.FOLDER}, request
    )
    frontend.write("stdout", printable(f"Asked JupyterLab to open {found.path}.") + "\n")
