"""Completion and help from the remote shell (bash/completion.bash)."""

import re
from contextlib import suppress

from agentcore_kernel.base.bash_text import call
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.shell.completion.words import find_cursor, unquote, word_around
from agentcore_kernel.shell.scripts import with_completion

SECONDS = 2
MAX_MATCHES = 2000
# Completion functions may evaluate their words, so they get only ones that can't do anything.
_HARMLESS = re.compile(r"[\w.,:=/@%+~-]*")
_SPECIAL = re.compile(r"[^\w.,:=/@%+^-]")


async def complete(shell: RemoteShell, text: str) -> tuple[list[str], int]:
    """The ways to finish `text`, and where in it they start."""
    cursor = find_cursor(text)
    word, start = cursor.words[-1], cursor.start
    if cursor.in_comment:
        return [], start
    if variable := re.search(r"(\$\{?)(\w*)$", word):
        found = await _ask(shell, "variable", "", variable[2])
        closing = "}" * ("{" in variable[1])
        return [variable[1] + name + closing for _, name in found], start + variable.start()
    prefix = re.match(r"(?:[\w-]+=)?", word)
    assert prefix
    root = re.match(r"""(["']?)(~(?=/)|\$\w+(?=/)|\$\{\w+\}(?=/)|)""", word[prefix.end() :])
    assert root
    quote, rest = root[1], unquote(root[1] + word[prefix.end() + root.end() :])
    if cursor.redirected or prefix[0]:
        found = await _ask(shell, "argument", root[2], rest)
    elif len(cursor.words) == 1:
        found = await _ask(shell, "program" if "/" in word else "command", root[2], rest)
    else:
        words = cursor.words if all(map(_HARMLESS.fullmatch, cursor.words)) else ()
        found = await _ask(shell, "folder" if cursor.words[0] == "cd" else "argument", root[2], rest, *words)
    matches = (spell(match, quote, root[2] if kind == "path" else "") for kind, match in found)
    return list(matches), start + prefix.end()


async def explain(shell: RemoteShell, text: str, position: int) -> str:
    """Help for the word at the cursor, or else for its command."""
    for name in dict.fromkeys([word_around(text, position), unquote(find_cursor(text[:position]).words[0])]):
        if name and (reply := await _request(shell, call("explain", name))):
            return re.sub(r".\x08", "", reply)
    return ""


async def _ask(shell: RemoteShell, *arguments: str) -> list[tuple[str, str]]:
    reply = await _request(shell, call("complete", *arguments))
    found = {(kind, match.rstrip(" ")) for kind, match in re.findall(r"(?m)^(word|path) (.+)$", reply)}
    return sorted(item for item in found if item[1].isprintable() and "__ack_" not in item[1])[:MAX_MATCHES]


async def _request(shell: RemoteShell, code: str) -> str:
    with suppress(AgentCoreError):
        if shell.available:
            return (await shell.query(with_completion(code), SECONDS)).text
    return ""


def spell(match: str, quote: str, root: str = "") -> str:
    """Names come from the VM, so every special character is escaped."""
    if not quote:
        escaped = _SPECIAL.sub(r"\\\g<0>", match)
        return root + re.sub(r"^\\~/", "~/", escaped)
    escaped = match.replace("'", "'\\''") if quote == "'" else re.sub(r'["$`\\]', r"\\\g<0>", match)
    return quote + root + escaped + quote * (not match.endswith("/"))
