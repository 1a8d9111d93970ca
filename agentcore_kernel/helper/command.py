"""What a process is to run, as the script with which bash/runner.bash starts it."""

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from agentcore_kernel.bash_text import check_variable, clean_code, path_word, quote
from agentcore_kernel.errors import AgentCoreError, ShellLostError, UsageError

MAX_BYTES = 4_000_000
# Linux allows 128 KB in one argument.
_LONGEST_ARGUMENT = 100_000


class NoFolderError(UsageError, FileNotFoundError):
    """It is also the error that subprocess raises."""

    errno = errno.ENOENT


@dataclass(frozen=True)
class Command:
    """`cwd` and `env` are added to the directory and exported variables of the cells' shell."""

    text: str
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def script(self) -> bytes:
        """Raises UsageError."""
        code = clean_code(self.text, "command")
        for name, value in self.env.items():
            if not (isinstance(name, str) and isinstance(value, str)):
                raise UsageError(f"`env` takes strings, and {name!r} or its value is not one.")
            check_variable(name, value)
        if (
            len(code)
            + sum(len(f"{name}{value}".encode(errors="replace")) for name, value in self.env.items())
            > MAX_BYTES
        ):
            raise UsageError("The command and its variables are over 4 MB. Send the data as `input`.")
        exports = [
            f"export {name}={quote(value)} || __ack_refuse variable" for name, value in self.env.items()
        ]
        preparations = ["__ack_inherit", f"{self._change_folder()} || __ack_refuse folder", *exports]
        is_short = len(code) <= _LONGEST_ARGUMENT
        run = f'exec "$__ack_bash" -c -- {quote(code)} bash' if is_short else f"eval -- {quote(code)}"
        return f"{{ {'; '.join(preparations)}; }} 2>/dev/null; __ack_begin; {run}".encode()

    def explain_refusal(self, reason: str) -> AgentCoreError:
        match reason:
            case "folder" if self.cwd is None:
                return NoFolderError("The shell's directory is gone, so nothing ran. `cd` to another.")
            case "folder":
                return NoFolderError(
                    f"The VM has no folder {os.fspath(self.cwd or '')!r} that may be entered."
                )
            case "variable":
                return UsageError("`env` names a variable that bash keeps read-only, such as UID.")
            case "environment":
                return UsageError(
                    "This shell doesn't share its variables with processes, as one that an earlier release "
                    "began doesn't. Use a new shell."
                )
        return ShellLostError("The shell has ended, so the command did not run.")

    def _change_folder(self) -> str:
        if self.cwd is None:
            return 'cd -- "$__ack_folder"'
        if not (folder := os.fspath(self.cwd)) or "\0" in folder:
            raise UsageError(f"`cwd` is {folder!r}, which is not a path.")
        word = path_word(folder)
        is_relative = not (folder.startswith("/") or word.startswith("~"))
        return f'cd -P -- "$__ack_folder"/{word}' if is_relative else f"cd -P -- {word}"
