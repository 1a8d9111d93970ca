"""Replies to Tab, for the kernel and the magics. `cursor` is the place in the whole cell."""

import asyncio
import glob
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentcore_kernel.base import loop
from agentcore_kernel.jupyter.commands import syntax
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.shell.completion import queries
from agentcore_kernel.shell.completion.words import find_cursor, unquote

T = TypeVar("T")

SECONDS = 3


async def complete_bash(notebook: Notebook, text: str, cursor: int) -> dict[str, Any]:
    nothing = list[str](), len(text)
    matches, start = await ask_shell(notebook, lambda shell: queries.complete(shell, text), nothing)
    return _reply(matches, cursor, len(text) - start)


async def complete_command(notebook: Notebook, line: str, cursor: int) -> dict[str, Any]:
    """`line` starts with %agentcore, or a part of that."""
    *before, word = find_cursor(line).words
    match "" if word.startswith("--") else syntax.positional_after(before):
        case "remote":
            return await complete_bash(notebook, f"<{word}", cursor)
        case "local":
            return _reply(_local_paths(word), cursor, len(word))
    return _reply(syntax.complete(line), cursor, len(word))


async def ask_shell(notebook: Notebook, ask: Callable[[RemoteShell], Awaitable[T]], otherwise: T) -> T:
    async def on_loop() -> T:
        client = notebook.choice.current
        return await ask(client.shell) if client and client.shell else otherwise

    try:
        return await asyncio.wait_for(asyncio.wrap_future(loop.submit(on_loop())), SECONDS)
    except TimeoutError:
        return otherwise


def _local_paths(word: str) -> list[str]:
    typed = unquote(word)
    start, quote = os.path.expanduser(typed) if "/" in typed else typed, word[:1] * (word[:1] in "'\"")
    paths = sorted(glob.glob(glob.escape(start) + "*"))[: queries.MAX_MATCHES]
    return [queries.spell(typed + path[len(start) :] + "/" * os.path.isdir(path), quote) for path in paths]


def _reply(matches: list[str], cursor: int, replaced: int) -> dict[str, Any]:
    span = {"cursor_start": cursor - replaced, "cursor_end": cursor}
    return {"status": "ok", "matches": matches, "metadata": {}} | span
