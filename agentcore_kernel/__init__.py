"""A persistent bash in an Amazon Bedrock AgentCore microVM, for Jupyter and for Python."""

from typing import TYPE_CHECKING

from agentcore_kernel.errors import (
    AgentCoreError,
    CellInterruptedError,
    CellTimeoutError,
    CommandError,
    LinkError,
    ShellLostError,
    TransferError,
    UsageError,
)
from agentcore_kernel.library.processes import AsyncProcess, Completed, Process
from agentcore_kernel.library.sessions import list_sessions, stop_session
from agentcore_kernel.library.shells import AsyncShell, Shell
from agentcore_kernel.session.collector import Result

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.1.0"
__all__ = [
    "AgentCoreError",
    "AsyncProcess",
    "AsyncShell",
    "CellInterruptedError",
    "CellTimeoutError",
    "CommandError",
    "Completed",
    "LinkError",
    "Process",
    "Result",
    "Shell",
    "ShellLostError",
    "TransferError",
    "UsageError",
    "list_sessions",
    "stop_session",
]


def load_ipython_extension(ipython: "InteractiveShell") -> None:
    from agentcore_kernel.jupyter.magics.magics import install

    install(ipython)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "agentcore_kernel.jupyter.server"}]
