"""Judging whether a wait for the terminal is a question, and answering it. See bash/readers.bash."""

import asyncio
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import NoPrompt, Notice, Prompt, Sink, UnseenWait
from agentcore_kernel.base.sequences import SEQUENCE, plain
from agentcore_kernel.base.waiting import Changes
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.cells.echoes import LINE_END, Echoes
from agentcore_kernel.shell.cells.readers import NoReader, Reader, parse_reader

# How long a wait must last to be a question, and how long its reader may be awake and still come back to it.
SETTLE_SECONDS = 0.06
AWAKE_SECONDS = 0.35
# An event loop or a relay listens all along. Its output must pause: briefly after a prompt, else longer.
PAUSE_AFTER_PROMPT = 0.2
PAUSE_OTHERWISE = 1
# How late the VM may be to see that a wait has begun or ended.
LAG_SECONDS = 0.2
UNSEEN_SECONDS = 3
ECHO_SECONDS = 5
# Each key that is typed by itself costs a round trip.
KEYS_ONE_BY_ONE = 16
MAX_LINE = 4095
KEPT_BYTES = 500
END_OF_FILE, ERASE_LINE, UNDO = "\x04", "\x15", "\x1f"
NOT_SENT = "The answer was not sent: its question has ended, or the link is down."

_SECRET = re.compile(r"(?i)pass(?:word|phrase|code)|secret|token|credential|\b(?:key|pin)\b")
# Python's newer line editors leave no trace in the terminal's modes.
_PYTHONS = re.compile(r"(?:>>>|\.\.\.|\(Pdb\)|In \[\d+\]:) ")
_ASKS = re.compile(r"[?:>$#\])] *\Z")
_SURELY_ASKS = re.compile(r"(?i)(?:\?|\by(?:es)?/no?\b.{0,20}|password.*:) *\Z")


@dataclass(frozen=True)
class Question:
    """`place` is how many bytes of output came before it was asked."""

    prompt: Prompt
    reader: Reader
    place: int

    def is_open(self, reader: Reader | NoReader, place: int) -> bool:
        """Output ends it only if it is the reader's, and not a background job's."""
        return (
            isinstance(reader, Reader)
            and reader.waits_as(self.reader)
            and (reader.written == self.reader.written or place == self.place)
        )


def asks(output: bytes) -> bool:
    """Whether its last line reads like a question, though it may have a line end."""
    return bool(re.search(rb"[?:\])](?: |\x1b\[[0-9;]*m)*\r*\n?\Z", output[-40:]))


def _prompt_for(reader: Reader, line: str) -> Prompt | None:
    """`line` is the unfinished line of output."""
    if reader.is_relay and not _ASKS.search(line):
        return None
    has_editor = reader.modes.is_line_editors or (reader.modes.takes_keys and _PYTHONS.fullmatch(line))
    return Prompt(line, masked=not (reader.modes.echoes or (has_editor and not _SECRET.search(line))))


def _may_wait_unseen(nobody: NoReader, line: str) -> bool:
    return bool((_ASKS if nobody.is_suspected else _SURELY_ASKS).search(line))


class Prompter:
    def __init__(
        self, driver: Driver, sink: Sink, do: Callable[[Coroutine[Any, Any, None]], None], *, has_input: bool
    ) -> None:
        """`do` starts work that ends with the cell."""
        self.echoes = Echoes()
        self._driver, self._sink, self._do, self._has_input = driver, sink, do, has_input
        self._reader: Reader | NoReader = NoReader()
        self._question: Question | None = None
        # The count of output bytes, and the last of them.
        self._place, self._recent = 0, b""
        # That count when the last exchange ended, and when we last told the user of a wait.
        self._acted_at = self._told_at = 0
        # When the reader last changed, and when output last came.
        self._seen_at = self._last_activity = time.monotonic()
        # The wait that has had its answer, and may not show that yet.
        self._answered: Reader | None = None
        # While it is set, it takes what a line editor draws for keys of our own.
        self._drawn: bytearray | None = None
        self._changes, self._is_watching = Changes(), False
        # A review and an answer must not cross.
        self._turn = asyncio.Lock()

    def filter(self, data: bytes) -> bytes:
        """Takes the command's output, and returns it without the echo of what we typed."""
        if self._drawn is not None and b"\n" not in data and len(self._drawn) < MAX_LINE:
            self._drawn += data
            return b""
        data = self.echoes.remove_from(data)
        self._place += len(data)
        self._recent = (self._recent + data[-KEPT_BYTES:])[-KEPT_BYTES:]
        self._last_activity = time.monotonic()
        if not data.endswith(b"\n") or asks(self._recent):
            self._wake()
        return data

    def see(self, detail: str) -> None:
        """Takes a mark, which comes after all that the reader wrote before it began to wait."""
        ticket, _, facts = detail.partition(";")
        if ticket == str(self._driver.protocol.ticket) and (reader := parse_reader(facts)) != self._reader:
            self._reader, self._seen_at = reader, time.monotonic()
            question = self._question
            if question and isinstance(reader, Reader) and not question.is_open(reader, self._place):
                self._withdraw()
            self._wake()

    async def answer(self, prompt: Prompt | None, text: str | None) -> None:
        """Sends a line, or end of file for None. Without a prompt, it goes to whatever runs."""
        text = END_OF_FILE if text is None else text.rstrip("\r\n")
        takes_keys = self._question and self._question.reader.modes.takes_keys
        if len(text.encode(errors="replace")) > MAX_LINE and not takes_keys:
            self._withdraw()
            raise UsageError(f"A terminal takes at most {MAX_LINE} bytes in a line. Use `%agentcore env`.")
        if prompt:
            async with self._turn:
                await self._answer_question(prompt, text)
        elif self._driver.is_online:
            self._withdraw()
            self._type_line(text, None)
        else:
            self._sink(Notice(NOT_SENT))

    @property
    def _fresh_output(self) -> str:
        """Since the last exchange."""
        count = self._place - self._acted_at
        return self._recent[-count:].decode(errors="replace") if count else ""

    @property
    def _line(self) -> str:
        return plain(self._fresh_output.rpartition("\n")[2])

    def _wake(self) -> None:
        self._changes.notify()
        if not self._is_watching:
            self._is_watching = True
            self._do(self._watch())

    async def _watch(self) -> None:
        """Runs until cancelled."""
        while True:
            reader, place = self._reader, self._place
            await asyncio.sleep(SETTLE_SECONDS)
            if not isinstance(now := self._reader, Reader):
                self._note_no_reader(now)
            # A program that goes on drawing is not asking yet. Other output may be a job's.
            elif isinstance(reader, Reader) and Question(Prompt("", False), reader, place).is_open(
                now, self._place
            ):
                async with self._turn:
                    await self._review(now)
            if self._question or isinstance(self._reader, NoReader):
                await self._changes.until(partial(self._differs_from, reader), LAG_SECONDS)

    def _differs_from(self, reader: Reader | NoReader) -> bool:
        return self._reader != reader

    async def _review(self, reader: Reader) -> None:
        if self._question or reader is not self._reader or reader == self._answered:
            return
        if reader.is_relay or reader.wait == "poll":
            pause = PAUSE_AFTER_PROMPT if self._line or asks(self._recent) else PAUSE_OTHERWISE
            if self._fresh_output and time.monotonic() - min(self._last_activity, self._seen_at) < pause:
                return
        prompt = _prompt_for(reader, self._line) if self._has_input or not reader.is_relay else None
        if not prompt:
            self._note_no_reader(NoReader())
            return
        if (
            reader.modes.is_line_editors
            and not prompt.masked
            and prompt.text[-1:].strip()
            and self._has_input
        ):
            # Readline may hold a default, which it shows again when its erasure is undone.
            drawn, after = await self._edit(ERASE_LINE + UNDO, reader)
            if not (isinstance(after, Reader) and after.waits_as(reader)):
                return
            default = _common_end(prompt.text, plain(drawn.rpartition("\x1b[K")[2]))
            prompt, reader = replace(prompt, text=prompt.text.removesuffix(default), default=default), after
        self._question, self._told_at = Question(prompt, reader, self._place), self._place
        self._sink(prompt)

    def _note_no_reader(self, nobody: NoReader) -> None:
        now = time.monotonic()
        if self._question and now - self._seen_at >= AWAKE_SECONDS:
            self._withdraw()
        quiet = now - self._last_activity
        if not self._question and self._fresh_output and AWAKE_SECONDS <= quiet < UNSEEN_SECONDS:
            self._sink(NoPrompt())
        if quiet > UNSEEN_SECONDS and self._told_at != self._place and _may_wait_unseen(nobody, self._line):
            self._told_at = self._place
            self._sink(UnseenWait())

    def _withdraw(self) -> None:
        question, self._question = self._question, None
        if question:
            self._sink(NoPrompt())
            # Its text is no part of the next prompt.
            self._acted_at = question.place

    async def _answer_question(self, prompt: Prompt, text: str) -> None:
        if not (reader := await self._confirm(prompt)):
            self._sink(Notice(NOT_SENT))
            return
        self._question = None
        if prompt.default and text:
            _, after = await self._edit(ERASE_LINE, reader)
            if not (isinstance(after, Reader) and after.waits_as(reader)):
                self._sink(Notice(NOT_SENT))
                return
            reader, text = after, text.removeprefix(ERASE_LINE)
        if (rest := await self._type_keys(text, reader)) is not None:
            self._type_line(rest, reader)

    async def _confirm(self, prompt: Prompt) -> Reader | None:
        """The prompt's reader, if it still waits for that answer, and will until the answer is there."""
        link = self._driver.link

        def is_open() -> bool:
            return bool(self._question and self._question.prompt is prompt and self._driver.is_online)

        # Then we have every mark that was on its way.
        await link.round_trip(unless=lambda: not is_open())
        if isinstance(reader := self._reader, Reader) and reader.limit is not None:
            left = self._seen_at + reader.limit - time.monotonic()
            if -LAG_SECONDS < left < (link.state.value.round_trip or 0) + LAG_SECONDS:
                await asyncio.sleep(left + LAG_SECONDS)
        await self._changes.until(lambda: isinstance(self._reader, Reader) or not is_open(), AWAKE_SECONDS)
        if is_open() and isinstance(self._reader, Reader):
            return self._reader
        if self._question and self._question.prompt is prompt:
            self._withdraw()
        return None

    async def _type_keys(self, text: str, reader: Reader) -> str | None:
        """Returns what is left to type, or None if the reader has had enough.

        A reader may want only so many keys, as `read -n1` does, and the rest would go to the next.
        """
        if reader.modes.takes_lines or reader.wait == "poll" or reader.is_relay:
            return text
        for key in text.removesuffix(END_OF_FILE)[: 1 if reader.modes.is_line_editors else KEYS_ONE_BY_ONE]:
            data, text = key.encode(errors="replace"), text[1:]
            self._type(data, echo=data if _echoes(reader) else b"")
            after = await self._await_reading(reader)
            if isinstance(after, NoReader) or not self._wants_more(reader, after):
                return None
            if after.read == reader.read:
                break
            reader = after
        return text

    async def _await_reading(self, reader: Reader) -> Reader | NoReader:
        """What waits once `reader` has taken the keys that were just typed."""

        def has_read() -> bool:
            after = self._reader
            return isinstance(after, Reader) and (after.read != reader.read or not after.waits_as(reader))

        await self._driver.link.round_trip(unless=has_read)
        await self._changes.until(has_read, AWAKE_SECONDS)
        return self._reader

    async def _edit(self, keys: str, reader: Reader) -> tuple[str, Reader | NoReader]:
        """Types keys of our own into a line editor. Returns what it drew, which is no output."""
        drawn = self._drawn = bytearray()
        try:
            self._driver.type(keys.encode())
            after = await self._await_reading(reader)
        finally:
            self._drawn = None
        return drawn.decode(errors="replace"), after

    def _wants_more(self, before: Reader, after: Reader) -> bool:
        # Some programs answer each key of a password with a star.
        is_quiet = after.written == before.written or not SEQUENCE.sub("", self._fresh_output).strip("*•● ")
        return after.waits_as(before) and is_quiet

    def _type_line(self, text: str, reader: Reader | None) -> None:
        data, wait = text.removesuffix(END_OF_FILE).encode(errors="replace"), 0 if reader else ECHO_SECONDS
        echo = data if not reader or _echoes(reader) else b""
        if text.endswith(END_OF_FILE):
            # After text, the first only ends that.
            self._type(data + END_OF_FILE.encode() * (1 + bool(data)), echo, wait)
        else:
            self._type(data + (reader.modes.enter_key if reader else b"\n"), echo and echo + LINE_END, wait)

    def _type(self, data: bytes, echo: bytes, seconds: float = 0) -> None:
        self.echoes.expect(echo, seconds)
        self._acted_at, self._last_activity = self._place, time.monotonic()
        self._answered = self._reader if isinstance(self._reader, Reader) else None
        self._driver.type(data)


def _common_end(one: str, other: str) -> str:
    return next(one[start:] for start in range(len(one) + 1) if other.endswith(one[start:]))


def _echoes(reader: Reader) -> bool:
    """Whether an echo may come, from the terminal or from the program."""
    return reader.modes.is_line_editors or not reader.modes.hides_typing
