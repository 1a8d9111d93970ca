"""The questions that the helper answers beside a running cell. Each raises NoAnswerError without one.

A shell is named by its identity: its process number and start time. The replies are not trusted.
"""

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from agentcore_kernel.base.bash_text import call
from agentcore_kernel.helper.channel import HelperChannel, NoAnswerError

Condition = Callable[[], object]


class ShellGoneError(Exception):
    """No process has that identity."""


@dataclass(frozen=True)
class LocatedShell:
    token: str
    identity: str
    journal: str


@dataclass(frozen=True)
class TerminalFacts:
    age: float
    is_at_prompt: bool


@dataclass(frozen=True)
class JournalPart:
    start: int
    data: bytes


class Helper(HelperChannel):
    async def survivors(self, *identities: str) -> set[str]:
        return set((await self.ask("survivors", *identities)).split())

    async def are_all_gone(self, *identities: str) -> bool:
        """Without an answer, it is no."""
        with suppress(NoAnswerError):
            return not await self.survivors(*identities)
        return False

    async def locate(self, token: str) -> LocatedShell | None:
        """Our shell with that token, of any release, if one is running."""
        found = (await self.ask("locate", token)).split()
        return LocatedShell(found[0], found[1], "".join(found[2:3])) if found[1:] else None

    async def describe_terminal(self, columns: int, rows: int) -> TerminalFacts:
        """The terminal that has this size."""
        facts = (await self.ask("describe_terminal", columns, rows)).split()
        try:
            return TerminalFacts(float(facts[0]), "own" in facts)
        except (IndexError, ValueError):
            raise NoAnswerError from None

    async def write_mark(self, identity: str, new_mark: Callable[[], bytes], journal: str) -> int | None:
        """Returns the last mark's offset in the journal, if it has one. Raises ShellGoneError.

        Each try takes a new mark, since one that is written twice no longer names one place.
        """
        return _number(
            _unless_gone(await self.ask_afresh(lambda: call("sync", identity, new_mark(), journal)))
        )

    async def read_journal(self, journal: str, offset: int, count: int) -> JournalPart:
        """It starts later than `offset` if the journal has lost that part."""
        head, _, encoded = (await self.ask("read_journal", journal, offset, count)).partition("\n")
        try:
            start, data = _number(head), base64.b64decode(encoded.replace("\n", ""), validate=True)
        except ValueError:
            raise NoAnswerError from None
        if start is None or start < offset or not data:
            raise NoAnswerError
        return JournalPart(start, data)

    async def is_busy(self, identity: str, unless: Condition) -> bool:
        return "busy" in await self.ask("is_busy", identity, unless=unless)

    async def poke(self, identity: str, unless: Condition) -> None:
        """Makes an idle shell issue a ticket. Raises ShellGoneError."""
        _unless_gone(await self.ask("poke", identity, unless=unless))

    async def warn(self, identity: str, unless: Condition) -> None:
        """Makes the shell stop its cell, however the running command takes Ctrl-C."""
        await self.ask("warn", identity, unless=unless)

    async def stop(self, identity: str, signal: str, unless: Condition) -> None:
        """Ends the rest of the cell, and sends any `signal` to the running command."""
        await self.ask("stop", identity, signal, unless=unless)


def _unless_gone(reply: str) -> str:
    if "gone" in reply:
        raise ShellGoneError
    return reply


def _number(text: str) -> int | None:
    text = text.strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None
