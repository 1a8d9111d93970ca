"""What a process is to run, and from where, as the script with which bash/runner.bash starts it."""

import errno
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agentcore_kernel.base.bash_text import clean_code, is_variable, quote
from agentcore_kernel.base.errors import AgentCoreError, ShellLostError, TransferError, UsageError
from agentcore_kernel.base.waiting import ignore

MAX_BYTES = 4_000_000
_FOLDER = '"${__ack_folder%/}"'


class NoFolderError(UsageError, FileNotFoundError):
    """It is also the error that subprocess raises."""

    errno = errno.ENOENT


@dataclass
class Context:
    """The folder, exports and umask of one act: those of the cells' shell, or else of a new login."""

    # That shell's identity.
    shell: str = ""
    # Once a chore has told it. A cell's `cd` then can't move the rest of the act.
    folder: str | None = None
    # Raises if the user's folder was lost with an earlier shell.
    check_folder: Callable[[], None] = ignore


@dataclass(frozen=True)
class Preparation:
    """Bash that changes the context for one process. It may call __ack_refuse with a reason of its own."""

    code: str
    explain: Callable[[str], AgentCoreError]


@dataclass(frozen=True)
class Command:
    """`cwd` and `env` are added to the context. Raises UsageError."""

    text: str
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    preparation: Preparation | None = None

    def __post_init__(self) -> None:
        size = len(clean_code(self.text, "command"))
        for name, value in self.env.items():
            if not (isinstance(name, str) and isinstance(value, str)):
                raise UsageError(f"`env` takes strings, and {name!r} or its value is not one.")
            if not name or "=" in name or "\0" in name or name.startswith("__ack_"):
                raise UsageError(f"{name!r} can't be the name of a variable.")
            if "\0" in value:
                raise UsageError(f"{name} holds a NUL character, which a variable can't.")
            size += len(f"{name}{value}".encode(errors="replace"))
        if size > MAX_BYTES:
            raise UsageError("The command and its variables are over 4 MB. Send the data as `input`.")
        if self.cwd is not None and (not (folder := os.fspath(self.cwd)) or "\0" in folder):
            raise UsageError(f"`cwd` is {folder!r}, which is not a path.")

    @property
    def may_be_echoed(self) -> bool:
        return not self.env

    @property
    def needs_folder(self) -> bool:
        is_relative = self.cwd is None or _FOLDER in absolute_word(os.fspath(self.cwd))
        return is_relative and not self.preparation

    def script(self, context: Context) -> bytes:
        enter = '{ cd -- "$__ack_folder" || __ack_follow_shell; }'
        if self.cwd is not None:
            enter = f"cd -P -- {absolute_word(os.fspath(self.cwd))}"
        prepare = [self.preparation.code] if self.preparation else []
        steps, arguments = ["__ack_inherit", *prepare, f"{enter} || __ack_refuse folder"], []
        for name, value in self.env.items():
            if is_variable(name):
                steps.append(f"export {name}={quote(value)} || __ack_refuse variable")
            else:
                arguments.append(quote(f"{name}={value}"))
        run = " ".join(["__ack_become", quote(clean_code(self.text, "command")), *arguments])
        return f"{{ {'; '.join(steps)}; }} 2>/dev/null; __ack_begin; {run}".encode()


@dataclass(frozen=True)
class Chore:
    """Bash of our own. Of the context it has only the umask, and what `absolute_word` needs.

    If it needs the folder, it prints that first, and a NUL.
    """

    text: str
    cwd, preparation, may_be_echoed = None, None, False

    @property
    def needs_folder(self) -> bool:
        return _FOLDER in self.text

    def script(self, context: Context) -> bytes:
        steps = ["__ack_take_bearings 2>/dev/null", "__ack_begin"]
        steps += [f"__ack_folder={quote(context.folder)}"] if context.folder else []
        steps += ["printf '%s\\0' \"$__ack_folder\""] if self.needs_folder else []
        return "; ".join([*steps, f"eval {quote(self.text)}"]).encode()


def explain_refusal(reason: str, command: Command | Chore) -> AgentCoreError:
    match reason:
        case "folder" if command.cwd is None:
            return NoFolderError("The shell's directory can't be entered, so nothing ran. `cd` to another.")
        case "folder":
            return NoFolderError(
                f"The VM has no folder {os.fspath(command.cwd or '')!r} that may be entered."
            )
        case "variable":
            return UsageError("`env` names a variable that bash keeps read-only, such as UID.")
        case "environment":
            return UsageError("The running cell has closed descriptor 58, so nothing ran. Wait for its end.")
        case _ if command.preparation and reason != "gone":
            return command.preparation.explain(reason)
    return ShellLostError("The shell has ended, so the command did not run.")


def absolute_word(path: str) -> str:
    """A word for a path on the VM, which may start from the context's folder or from ~."""
    if not path or "\0" in path:
        raise TransferError(f"{path!r} is not a path.")
    if path == "~" or path.startswith("~/"):
        return "~/" + quote(path[2:])
    return quote(path) if path.startswith("/") else f"{_FOLDER}/{quote(path)}"
