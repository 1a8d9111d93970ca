"""`%agentcore`, the same in both kernels."""

import argparse
import io
import os
import shlex
import time
from contextlib import suppress
from typing import NoReturn

from agentcore_kernel import reports
from agentcore_kernel.account import sessions
from agentcore_kernel.errors import UsageError
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.presenter import BATCH_SECONDS, notify
from agentcore_kernel.session.client import Client
from agentcore_kernel.session.destination import flags_of
from agentcore_kernel.session.job import Job
from agentcore_kernel.settings import FLAGS, Settings, clean, flag
from agentcore_kernel.shell.events import Ended

# Each command: its positional arguments (optional ones end in ?), its flags, and what it does.
COMMANDS: dict[str, tuple[str, list[str], str]] = {
    "connect": (
        "target?",
        [*(name for name in FLAGS if name != "target"), "new"],
        "Connect to an ARN, a name, or local",
    ),
    "status": ("", [], "Show the link's state, live"),
    "terminal": ("", [], "Open a terminal on the same VM"),
    "detach": ("", [], "Leave the shell running, and print the line that reattaches"),
    "reconnect": ("", [], "Take the shell back, or try again now"),
    "sessions": ("", [], "List the sessions that you have opened"),
    "stop": ("session?", ["target", "profile"], "End a session's VM; by default this one"),
    "targets": ("", ["profile", "region"], "List runtimes and harnesses"),
    "put": ("local remote?", [], "Copy a file or folder to the VM"),
    "get": ("remote local?", [], "Copy a file or folder from the VM"),
    "env": ("name+", [], "Export a local variable, or a masked answer, in the shell"),
    "help": ("", [], "Show this"),
}
_NEW = "start a new session, even if this notebook has one on the target"


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, help_line: str = "%agentcore help") -> None:
        super().__init__(name, add_help=False, allow_abbrev=False)
        self._help = help_line

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}. See `{self._help}`.")


def split_words(line: str) -> list[str]:
    """As a shell would, except that on Windows a backslash is part of a path."""
    typed = line.translate(str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' "))
    source = io.StringIO(typed)
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.name == "nt" else "\\"
    words: list[str] = []
    try:
        while not typed[source.tell() :].lstrip().startswith("#") and (word := lexer.get_token()) is not None:
            words.append(word)
    except ValueError as error:
        raise UsageError(f"That line can't be read: {str(error).lower()}.") from None
    return words


def complete(line: str) -> list[str]:
    """The ways to finish the last word of a line that starts with %agentcore."""
    *before, word = f"{line}.".split()
    if not before:
        options = ["%agentcore", "%%agentcore"]
    elif len(before) == 1:
        options = ["terminal"] if before[0].startswith("%%") else list(COMMANDS)
    else:
        options = [flag(name) for name in COMMANDS.get(before[1], ("", [], ""))[1]]
        options += ["local"] if before[1:] == ["connect"] else []
    return [option for option in options if option.startswith(word[:-1])]


class Commands:
    def __init__(self, notebook: Notebook, frontend: Frontend) -> None:
        self._notebook, self._frontend = notebook, frontend

    def run_line(self, line: str) -> None:
        name, *words = split_words(line) or ["help"]
        if {name, *words} & {"-h", "--help"}:
            name, words = "help", []
        if name not in COMMANDS:
            raise UsageError(f"%agentcore has no command {name!r}. It has: {', '.join(COMMANDS)}.")
        if any(word.partition("=")[0] in ("--bearer-token", "--presigned-url") for word in words):
            raise UsageError(
                "A secret can't be a flag, since it would be saved in the notebook. Remove it, and use "
                "--bearer-token-file, AGENTCORE_BEARER_TOKEN or AGENTCORE_PRESIGNED_URL."
            )
        positionals, flags, _ = COMMANDS[name]
        parser = Parser(f"%agentcore {name}")
        for positional in positionals.split():
            parser.add_argument(
                positional.rstrip("?+"), nargs=positional[-1] if positional[-1] in "?+" else None
            )
        for option in flags:
            parser.add_argument(flag(option), action="store_true" if option == "new" else "store")
        given = vars(parser.parse_args(words))
        getattr(self, f"_{name}")(**{key: value for key, value in given.items() if value is not None})

    def run_cell(self, line: str, code: str) -> Ended:
        if split_words(line) != ["terminal"]:
            raise UsageError("The only cell form is `%%agentcore terminal`. Other commands take one %.")
        if not self._frontend.keyboard:
            return self._notebook.follow(self._frontend, lambda client: client.run(code))
        from agentcore_kernel.jupyter.widgets.terminal import run_in_terminal

        return run_in_terminal(self._notebook, self._frontend, code)

    def _connect(self, new: bool, **flags: str | None) -> None:
        if "session_id" in flags and "target" not in flags:
            with suppress(UsageError):
                recorded = flags_of(sessions.find(clean(flags["session_id"] or "")))
                flags = recorded | flags | {"session_id": recorded["session_id"]}
        if left := self._notebook.wait_for(lambda: self._notebook.choose(flags, new)):
            stop = f"%agentcore stop {left.address.session_id}"
            notify(self._frontend, f"The earlier VM runs until it expires. To end it now: {stop}")
        self._reconnect()

    def _reconnect(self) -> None:
        self._notebook.follow(self._frontend, Client.connect)
        self._status()

    def _status(self) -> None:
        from agentcore_kernel.jupyter.widgets.status import status_bundle

        self._frontend.show(status_bundle(self._notebook))

    def _terminal(self) -> None:
        from agentcore_kernel.jupyter.widgets.terminal import TerminalWidget

        self._notebook.follow(self._frontend, Client.connect)
        self._frontend.show(TerminalWidget.with_own_shell(self._notebook).bundle())

    def _detach(self) -> None:
        if not self._notebook.client.has_dialled:
            raise UsageError("There is no shell to detach from yet.")
        self._notebook.follow(self._frontend, lambda client: Job(lambda _: client.detach()))
        line = self._notebook.reattach_line()
        self._print(f"Detached. The shell goes on until its VM expires. To reattach:\n{line}\n")

    def _sessions(self) -> None:
        self._print(reports.list_sessions())

    def _stop(self, session: str = "", target: str | None = None, profile: str | None = None) -> None:
        notebook = self._notebook
        place = notebook.place
        if session := session or ("" if place else notebook.client.settings.session_id or ""):
            place = notebook.wait_for(lambda: reports.find_session(session, target, profile))
        if not place:
            raise UsageError("This notebook has no session. Name one from `%agentcore sessions`.")
        own = notebook.place
        if own and own.address.session_id == place.address.session_id and not own.settings.presigned_url:
            place = own
            notebook.forget_session()
        self._print(notebook.wait_for(lambda: reports.stop_session(place)))

    def _targets(self, **flags: str) -> None:
        settings = Settings.load(**self._notebook.flags | flags)
        table, problems = self._notebook.wait_for(lambda: reports.list_targets(settings))
        self._print(table)
        for problem in problems:
            notify(self._frontend, problem)

    def _put(self, local: str, remote: str = ".") -> None:
        where = self._notebook.follow(self._frontend, lambda client: client.put(local, remote))
        self._print(f"Copied {local} to {where} on the VM.\n")

    def _get(self, remote: str, local: str = ".") -> None:
        where = self._notebook.follow(self._frontend, lambda client: client.get(remote, local))
        self._print(f"Copied {remote} from the VM to {where}.\n")

    def _env(self, name: list[str]) -> None:
        if any("=" in each for each in name):
            raise UsageError("Give only the name: a value here would be saved in the notebook.")
        values = {each: os.environ.get(each) or self._ask_secret(each) for each in name}
        self._notebook.follow(
            self._frontend, lambda client: client.job(lambda shell, _: shell.assign(values, export=True))
        )

    def _ask_secret(self, name: str) -> str:
        keyboard = self._frontend.keyboard
        if not keyboard:
            raise UsageError(
                f"{name} is not set here, and this client allows no input. Export it before starting."
            )
        keyboard.ask(f"{name}: ", masked=True)
        while (answer := keyboard.answer()) is None:
            self._notebook.check_interrupt()
            time.sleep(BATCH_SECONDS)
        return answer

    def _help(self) -> None:
        lines = []
        for name, (positionals, flags, meaning) in COMMANDS.items():
            words = [
                f"[{word[:-1]}]" if "?" in word else word.replace("+", "...")
                for word in positionals.upper().split()
            ]
            lines.append(f"{' '.join(['%agentcore', name, *words]):32} {meaning}")
            lines += [f"    {flag(option):28} {FLAGS.get(option, _NEW)}" for option in flags]
        lines.append(f"{'%%agentcore terminal':32} Run this cell in a terminal, for full-screen programs")
        self._print("\n".join(lines) + "\n")

    def _print(self, text: str) -> None:
        self._frontend.write("stdout", text)
