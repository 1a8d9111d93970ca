"""The `agentcore-kernel` command."""

from agentcore_kernel.cli.commands import main

__all__ = ["main"]
