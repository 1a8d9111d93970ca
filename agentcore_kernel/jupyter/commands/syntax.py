"""How `%agentcore` lines are read, completed and explained."""

import argparse
import io
import os
import re
import shlex
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.base.settings import FLAGS, LOCAL_PORT, SYNC_SWITCHES, flag

# Each command: its positional arguments (ending as in a regular expression), its flags, and what it does.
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
    "stop": ("session?", ["target", "profile", "all"], "End a session's VM; by default this one"),
    "targets": ("", ["profile", "region"], "List runtimes and harnesses"),
    "invoke": ("prompt", ["timeout"], "Prompt the agent with the rest of the line, as typed"),
    "put": ("local+ remote?", ["timeout"], "Copy files, folders or patterns to the VM"),
    "get": ("remote+ local?", ["timeout"], "Copy files, folders or patterns from the VM"),
    "sync": ("local remote", [*SYNC_SWITCHES, "timeout"], "Send a folder's changes to the VM"),
    "pull": ("remote local path*", [*SYNC_SWITCHES, "timeout"], "Bring the VM's changes to a folder home"),
    "diff": ("local remote", ["no_ignore", "timeout"], "Show what the VM has changed in a folder"),
    "edit": ("remote", [], "Open a file or folder of the VM in JupyterLab"),
    "forward": ("port", ["local_port", "close"], "Make a TCP port of the VM a port on this machine"),
    "env": ("name*", ["agent"], "Export a local variable, or a masked answer, in the shell"),
    "help": ("", [], "Show this"),
}
# The commands that follow `%%agentcore`, and take the rest of the cell.
CELL_COMMANDS = {
    "terminal": "Run this cell in a terminal, for full-screen programs",
    "background": "Run this cell beside the others, with its output under it",
    "invoke": "Prompt the agent with this cell",
}
# The flags that take no value.
SWITCHES = {
    "new": "start a new session, even if this notebook has one on the target",
    "all": "every recorded session, or all on --target",
    "agent": "take the variables and folder of the agent's process, or of the PID that follows",
    "close": "stop forwarding that port",
} | SYNC_SWITCHES
_MEANINGS = FLAGS | SWITCHES | {"local_port": LOCAL_PORT}


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, help_line: str = "%agentcore help") -> None:
        super().__init__(name, add_help=False, allow_abbrev=False)
        self._help = help_line

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}. See `{self._help}`.")


def with_plain_quotes(line: str) -> str:
    """Documents and chat programs curl them."""
    return line.translate(str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' "))


def split_words(line: str) -> list[str]:
    """As a shell would, except that on Windows a backslash is part of a path."""
    typed = with_plain_quotes(line)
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
        options = list(CELL_COMMANDS if before[0].startswith("%%") else COMMANDS)
    else:
        options = [flag(name) for name in COMMANDS.get(before[1], ("", [], ""))[1]]
        options += ["local"] if before[1:] == ["connect"] else []
    return [option for option in options if option.startswith(word[:-1])]


def positional_after(words: list[str]) -> str:
    """The name of the argument that follows these words, of which the first is the magic."""
    names = COMMANDS.get("".join(words[1:2]), ("",))[0].split()
    switches = set(map(flag, SWITCHES))
    given = [
        word
        for before, word in pairwise(words[1:])
        if not word.startswith("--") and (not before.startswith("--") or before in switches or "=" in before)
    ]
    names += names[-1:] * len(given) * any(name[-1] in "+*" for name in names)
    return "".join(names[len(given) :][:1]).rstrip("?+*")


def parse(line: str) -> tuple[str, dict[str, Any]]:
    """The command's name, and the arguments that were given."""
    name, *words = split_words(line) or ["help"]
    if {name, *words} & {"-h", "--help"}:
        name, words = "help", []
    if name in CELL_COMMANDS.keys() - COMMANDS.keys():
        raise UsageError(f"Write `%%agentcore {name}`, with two %, and the command on the lines below it.")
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
            positional.rstrip("?+*"), nargs=positional[-1] if positional[-1] in "?+*" else None
        )
    for option in flags:
        parser.add_argument(flag(option), action="store_true" if option in SWITCHES else "store")
    given = vars(parser.parse_intermixed_args(words))
    if name in ("put", "get"):
        # As for cp, the last of several is the destination.
        sources, destination = (each.rstrip("?+") for each in positionals.split())
        given[destination] = given[sources].pop() if len(given[sources]) > 1 else None
    return name, {key: value for key, value in given.items() if value is not None}


_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|\u201c([^\u201c\u201d]*)\u201d""")


class Prompting(NamedTuple):
    prompt: str
    timeout: str | None
    is_quoted: bool


def prompting_in(line: str) -> Prompting | None:
    """If the line is an `invoke`. Its prompt is all after any --timeout, less one pair of quotes round it."""
    found = re.fullmatch(r"(?s)invoke(?:\s+--timeout(?:=|\s+)(\S+))?(?:\s+(.*))?", line.strip())
    if not found or (rest := found[2] or "") in ("-h", "--help"):
        return None
    quoted = _QUOTED.fullmatch(rest)
    return Prompting("".join(quoted.groups("")) if quoted else rest, found[1], bool(quoted))


def refuse_open_prompt(line: str, language: str) -> None:
    """For a line that code follows. With one % too few, the rest of a prompt would run."""
    if (prompting := prompting_in(line)) and not prompting.is_quoted:
        prompt = printable(prompting.prompt[:2000]) + "…" * (len(prompting.prompt) > 2000) or "…"
        quotes = next((pair for pair in ('""', "''") if pair[0] not in prompting.prompt), "\u201c\u201d")
        raise UsageError(
            f"The lines after `%agentcore invoke` would run as {language}, so nothing was sent or run.\n"
            f"If they are part of the prompt, use two %:\n  %%agentcore invoke\n  {prompt}\n  …\n"
            f"If they are to run afterwards, quote the prompt:\n  %agentcore invoke {prompt.join(quotes)}"
        )


def parse_cell(line: str) -> str:
    """The name of the command on a cell's first line."""
    if (name := " ".join(split_words(line))) not in CELL_COMMANDS:
        forms = ", ".join(f"`%%agentcore {each}`" for each in CELL_COMMANDS)
        raise UsageError(f"The cell forms are {forms}, each alone on its line. Other commands take one %.")
    return name


def help_text() -> str:
    lines = []
    for name, (positionals, flags, meaning) in COMMANDS.items():
        words = [
            {"?": "[{}]", "*": "[{}...]", "+": "{}..."}.get(word[-1], "{}").format(word.rstrip("?+*"))
            for word in positionals.upper().split()
        ]
        lines.append(f"{' '.join(['%agentcore', name, *words]):32} {meaning}")
        lines += [f"    {flag(option):28} {_MEANINGS[option]}" for option in flags]
    lines += [f"{'%%agentcore ' + name:32} {meaning}" for name, meaning in CELL_COMMANDS.items()]
    return "\n".join(lines) + "\n"
