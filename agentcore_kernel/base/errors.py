"""Errors whose message is all that a user needs: the cause and the fix."""

from agentcore_kernel.base.sequences import plain, printable

LAST_LINES = 10
LINE_CHARACTERS = 200
COMMAND_CHARACTERS = 80

CLOSED = "The shell was closed."
INTERRUPTED = "The cell was interrupted."


class AgentCoreError(Exception):
    """The base of every error that this package raises on purpose.

    One from a process has in `stdout` and `stderr` what that had printed and nobody had read.
    """

    stdout: str | bytes = ""
    stderr: str | bytes = ""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback.
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class UsageError(AgentCoreError, ValueError):
    """A setting, argument or cell that can't be used as given."""


class LinkError(AgentCoreError, ConnectionError):
    """The service can't be reached, or refuses us."""


class ShellLostError(AgentCoreError):
    """The shell ended, and its state with it."""


class OutputCarryingError(AgentCoreError):
    """`output` is what the command printed."""

    output = ""
    # A process's stdout and stderr, so that neither hides the other's last lines.
    _streams: tuple[str, ...] = ()
    # Whether the notebook has shown the output already.
    _is_output_shown = False

    def _headline(self) -> str:
        return str(self)

    def _last_lines(self) -> list[str]:
        texts = [text.rstrip("\n") for text in self._streams or [self.output] if text]
        lines = [line for text in texts for line in text.rsplit("\n", LAST_LINES)[-LAST_LINES:]]
        return [plain(line[-10 * LINE_CHARACTERS :])[-LINE_CHARACTERS:] for line in lines]

    def _render_traceback_(self) -> list[str]:
        lines = [] if self._is_output_shown else self._last_lines()
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self._headline()}", *lines]


class CommandError(OutputCarryingError):
    """A command ended with an exit code other than 0."""

    def __init__(self, exit_code: int, output: str = "", _command: str = "") -> None:
        first, more, _ = _command.strip().partition("\n")
        is_cut = more or len(first) > COMMAND_CHARACTERS
        super().__init__(exit_code, output)
        self.exit_code, self.output = exit_code, output
        self._command = plain(first[:COMMAND_CHARACTERS]) + (" …" if is_cut else "")

    def __str__(self) -> str:
        return "\n".join([self._headline(), *self._last_lines()])

    def _headline(self) -> str:
        return (f"`{self._command}` ended with " if self._command else "") + f"exit code {self.exit_code}"


class AgentError(OutputCarryingError):
    """The agent failed, or its reply is not whole. `reply` has what came of it."""


class TransferError(AgentCoreError):
    """Files could not be moved. The destination keeps what it had, but for any that the message names."""

    def __str__(self) -> str:
        # Each argument is a line, and may hold names from the VM.
        return "\n".join(map(printable, self.args))


class CellInterruptedError(OutputCarryingError):
    """The user stopped the work."""


class CellTimeoutError(OutputCarryingError, TimeoutError):
    """The command was stopped because its time ran out."""


def is_failure(error: BaseException | None) -> bool:
    """Of what ends a run."""
    return bool(error.code) if isinstance(error, SystemExit) else not isinstance(error, GeneratorExit | None)
