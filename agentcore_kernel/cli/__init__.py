"""The `agentcore-kernel` command."""

from agentcore_kernel.base.startup import lasting_imports

with lasting_imports():
    from agentcore_kernel.cli.commands import main

__all__ = ["main"]
