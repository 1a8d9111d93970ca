"""`current_shell()`: the magics' shell, as a `Shell`."""

import sys

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.following import Steps
from agentcore_kernel.client.shells import Shell
from agentcore_kernel.jupyter.notebook.notebook import Notebook


class NotebookShell(Shell):
    """It follows `%agentcore connect`. The notebook owns the shell, so closing this does nothing."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook

    @property
    def _client(self) -> Client:
        return self._notebook.choice.open_client or loop.call(self._notebook.choice.client)

    def _leave(self, error: BaseException | None) -> Steps[None]:
        yield from ()


def current_shell() -> Shell:
    """The shell in which `%agentshell` runs, with its VM, directory and variables."""
    ipython = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not (magics := ipython and ipython.magics_manager.registry.get("AgentCoreMagics")):
        raise UsageError("There is no current shell. In a notebook, run `%load_ext agentcore_kernel` first.")
    return NotebookShell(magics.notebook)
