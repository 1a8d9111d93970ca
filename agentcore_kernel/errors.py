"""Errors whose message is all that a user needs: the cause and the fix."""


class AgentCoreError(Exception):
    """The base of every error that this package raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback.
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class UsageError(AgentCoreError, ValueError):
    """A setting, argument or cell that can't be used as given."""


class LinkError(AgentCoreError, ConnectionError):
    """The service can't be reached, or refuses us."""


class ShellLostError(AgentCoreError):
    """The shell ended, and its state with it."""


class CommandError(AgentCoreError):
    """A command ended with an exit code other than 0."""

    def __init__(self, exit_code: int, output: str = "") -> None:
        super().__init__(exit_code, output)
        self.exit_code, self.output = exit_code, output

    def __str__(self) -> str:
        return f"exit code {self.exit_code}"


class TransferError(AgentCoreError):
    """A file could not be moved. The destination keeps what it had."""


class CellInterruptedError(AgentCoreError):
    """The user stopped the work."""


class CellTimeoutError(AgentCoreError, TimeoutError):
    """The command was stopped because its time ran out."""
