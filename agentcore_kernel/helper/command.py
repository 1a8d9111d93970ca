"""What a process is to run, as the script with which bash/runner.bash starts it."""

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from agentcore_kernel.base.bash_text import check_variable, clean_code, quote
from agentcore_kernel.base.errors import AgentCoreError, ShellLostError, TransferError, UsageError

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
        return f"cd -P -- {absolute_word(folder)}"


@dataclass(frozen=True)
class Chore:
    """Bash of our own. Of the cells' shell it has only the umask, and what `absolute_word` needs."""

    text: str

    def script(self) -> bytes:
        return f"__ack_take_bearings 2>/dev/null; __ack_begin; eval {quote(self.text)}".encode()

    def explain_refusal(self, reason: str) -> AgentCoreError:
        return ShellLostError("The shell has ended, so nothing was done.")


def absolute_word(path: str) -> str:
    """A word for a path on the VM, which may start from the shell's directory or from ~."""
    if not path or "\0" in path:
        raise TransferError(f"{path!r} is not a path.")
    if path == "~" or path.startswith("~/"):
        return "~/" + quote(path[2:])
    return quote(path) if path.startswith("/") else f'"${{__ack_folder%/}}"/{quote(path)}'
