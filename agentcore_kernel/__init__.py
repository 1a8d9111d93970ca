"""A persistent bash in an Amazon Bedrock AgentCore microVM, for Jupyter and for Python."""

from importlib import import_module
from typing import TYPE_CHECKING

from agentcore_kernel.base.errors import (
    AgentCoreError,
    CellInterruptedError,
    CellTimeoutError,
    CommandError,
    LinkError,
    ShellLostError,
    TransferError,
    UsageError,
)

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from agentcore_kernel.client.collector import Result
    from agentcore_kernel.client.forwarding import Forward
    from agentcore_kernel.client.processes import AsyncProcess, Completed, Process
    from agentcore_kernel.client.sessions import list_sessions, stop_session
    from agentcore_kernel.client.shells import AsyncShell, Shell
    from agentcore_kernel.files.sync.synced import Synced
    from agentcore_kernel.jupyter.magics.current import current_shell

__version__ = "0.1.0"
__all__ = [
    "AgentCoreError",
    "AsyncProcess",
    "AsyncShell",
    "CellInterruptedError",
    "CellTimeoutError",
    "CommandError",
    "Completed",
    "Forward",
    "LinkError",
    "Process",
    "Result",
    "Shell",
    "ShellLostError",
    "Synced",
    "TransferError",
    "UsageError",
    "current_shell",
    "list_sessions",
    "stop_session",
]

# These are imported on first use, since every kernel and server imports this package as it starts.
_MODULES = {
    "files.sync.synced": ("Synced",),
    "client.processes": ("AsyncProcess", "Completed", "Process"),
    "client.sessions": ("list_sessions", "stop_session"),
    "client.shells": ("AsyncShell", "Shell"),
    "client.forwarding": ("Forward",),
    "client.collector": ("Result",),
    "jupyter.magics.current": ("current_shell",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]


def load_ipython_extension(ipython: "InteractiveShell") -> None:
    from agentcore_kernel.jupyter.magics.magics import install

    install(ipython)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "agentcore_kernel.jupyter.server"}]
