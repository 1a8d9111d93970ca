"""Noticing that a command waits for the terminal, judging whether that is a question, and answering it."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import NoPrompt, Notice, Prompt, Sink, UnseenWait
from agentcore_kernel.base.sequences import SEQUENCE, plain
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.readers import NoReader, Reader
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.cells.echoes import LINE_END, Echoes

# How long output must pause before we look: briefly after an unfinished line, else longer.
PAUSE_AFTER_PROMPT = 0.2
PAUSE_OTHERWISE = 1.2
# We look this often even if output never pauses, since it may be a background job's.
LONGEST_PAUSE = 2
UNSEEN_SECONDS = 3
ECHO_SECONDS = 5
# Each key that is typed by itself costs a round trip.
KEYS_ONE_BY_ONE = 16
LOOKS_PER_KEY = 3
MAX_LINE = 4095
KEPT_BYTES = 500
END_OF_FILE = b"\x04"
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


def _prompt_for(reader: Reader, line: str) -> Prompt | None:
    """`line` is the unfinished line of output."""
    if reader.is_relay and not _ASKS.search(line):
        return None
    has_editor = reader.modes.is_line_editors or (reader.modes.takes_keys and _PYTHONS.fullmatch(line))
    return Prompt(line, masked=not (reader.modes.echoes or (has_editor and not _SECRET.search(line))))


def _may_wait_unseen(nobody: NoReader, line: str) -> bool:
    return bool((_ASKS if nobody.is_suspected else _SURELY_ASKS).search(line))


class Prompter:
    def __init__(self, driver: Driver, sink: Sink, *, has_input: bool) -> None:
        self.echoes = Echoes()
        self._driver, self._sink, self._has_input = driver, sink, has_input
        self._question: Question | None = None
        # The count of output bytes, and the last of them.
        self._place, self._recent = 0, b""
        # That count when the last exchange ended, and when we last told the user of a wait.
        self._acted_at = self._told_at = 0
        self._last_activity = time.monotonic()
        # A look and an answer must not cross.
        self._turn = asyncio.Lock()

    def filter(self, data: bytes) -> bytes:
        """Takes the command's output, and returns it without the echo of what we typed."""
        data = self.echoes.remove_from(data)
        self._place += len(data)
        self._recent = (self._recent + data[-KEPT_BYTES:])[-KEPT_BYTES:]
        self._last_activity = time.monotonic()
        return data

    async def watch(self) -> None:
        """Runs until cancelled."""
        looked, pause = time.monotonic(), PAUSE_OTHERWISE
        while True:
            await asyncio.sleep(PAUSE_AFTER_PROMPT / 2)
            activity, now = self._last_activity, time.monotonic()
            if activity > looked:
                pause = PAUSE_AFTER_PROMPT if self._line or self._question else PAUSE_OTHERWISE
            if now >= min(max(activity, looked) + pause, looked + LONGEST_PAUSE) and self._may_look():
                looked, pause = now, pause * 1.5
                async with self._turn:
                    await self._review()

    async def answer(self, prompt: Prompt | None, text: str | None) -> None:
        """Sends a line, or end of file for None. Without a prompt, it goes to whatever runs."""
        text = text and text.rstrip("\r\n")
        takes_keys = self._question and self._question.reader.modes.takes_keys
        if text and len(text.encode(errors="replace")) > MAX_LINE and not takes_keys:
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

    def _may_look(self) -> bool:
        driver = self._driver
        return driver.is_online and driver.protocol.is_started and not driver.link.is_held

    async def _look(self) -> Reader | NoReader:
        driver = self._driver
        return await driver.helper.find_reader(driver.output.identity, unless=lambda: not self._may_look())

    async def _look_with_output(self) -> Reader | NoReader:
        """Returns once all that the reader has written is here. The helper's link may be ahead of ours."""
        place, reader = self._place, await self._look()
        if self._question and isinstance(reader, NoReader):
            # It may have been awake for a moment.
            reader = await self._look()
        if isinstance(reader, Reader) and not (self._question and reader == self._question.reader):
            await self._driver.link.round_trip()
            if self._place != place and await self._look() != reader:
                return NoReader()
        return reader

    async def _review(self) -> None:
        try:
            reader = await self._look_with_output()
        except NoAnswerError:
            if self._question:
                return
            reader = NoReader()
        if not self._may_look() or (self._question and self._question.is_open(reader, self._place)):
            return
        self._withdraw()
        if isinstance(reader, NoReader):
            self._note_no_reader(reader)
        elif (self._has_input or not reader.is_relay) and (prompt := _prompt_for(reader, self._line)):
            self._question, self._told_at = Question(prompt, reader, self._place), self._place
            self._sink(prompt)
        else:
            self._note_no_reader(NoReader())

    def _note_no_reader(self, nobody: NoReader) -> None:
        if self._fresh_output.rpartition("\n")[2]:
            self._sink(NoPrompt())
        is_stuck = time.monotonic() - self._last_activity > UNSEEN_SECONDS and self._told_at != self._place
        if is_stuck and _may_wait_unseen(nobody, self._line):
            self._told_at = self._place
            self._sink(UnseenWait())

    def _withdraw(self) -> None:
        question, self._question = self._question, None
        if question:
            self._sink(NoPrompt())
            # Its text is no part of the next prompt, unless nothing has been written since.
            self._acted_at = self._acted_at if question.place == self._place else question.place

    async def _answer_question(self, prompt: Prompt, text: str | None) -> None:
        if not (reader := await self._confirm(prompt)):
            self._sink(Notice(NOT_SENT))
            return
        self._question = None
        if not text:
            self._type_line(text, reader)
        elif (rest := await self._type_keys(text, reader)) is not None:
            self._type_line(rest, reader)

    async def _confirm(self, prompt: Prompt) -> Reader | None:
        """The prompt's reader, if it still waits for that answer."""
        question = self._question
        if not question or question.prompt is not prompt:
            return None
        try:
            reader = await self._look_with_output()
        except NoAnswerError:
            # If the wait had just timed out, the terminal would echo a password.
            reader = question.reader if self._place == question.place and not prompt.masked else NoReader()
        if self._driver.is_online and isinstance(reader, Reader) and question.is_open(reader, self._place):
            return reader
        self._withdraw()
        return None

    async def _type_keys(self, text: str, reader: Reader) -> str | None:
        """Returns what is left to type, or None if the reader has had enough.

        A reader may want only so many keys, as `read -n1` does, and the rest would go to the next.
        """
        if reader.modes.takes_lines or reader.wait == "poll" or reader.is_relay:
            return text
        for key in text[: 1 if reader.modes.is_line_editors else KEYS_ONE_BY_ONE]:
            data, text = key.encode(errors="replace"), text[1:]
            self._type(data, echo=data if _echoes(reader) else b"")
            after = await self._await_reading(reader)
            if isinstance(after, NoReader) or not await self._wants_more(reader, after):
                return None
            if after.read == reader.read:
                break
            reader = after
        return text

    async def _await_reading(self, reader: Reader) -> Reader | NoReader:
        after: Reader | NoReader = NoReader()
        with suppress(NoAnswerError):
            for _ in range(LOOKS_PER_KEY):
                after = await self._look()
                if isinstance(after, Reader) and (after.read != reader.read or not after.waits_as(reader)):
                    break
        return after

    async def _wants_more(self, before: Reader, after: Reader) -> bool:
        if not after.waits_as(before) or after.written == before.written:
            return after.waits_as(before)
        await self._driver.link.round_trip()
        # Some programs answer each key of a password with a star.
        return not SEQUENCE.sub("", self._fresh_output).strip("*•● ")

    def _type_line(self, text: str | None, reader: Reader | None) -> None:
        if text is None:
            self._type(END_OF_FILE, echo=b"")
            return
        data = text.encode(errors="replace")
        echo = data + LINE_END if data and (not reader or _echoes(reader)) else b""
        self._type(data + (reader.modes.enter_key if reader else b"\n"), echo, 0 if reader else ECHO_SECONDS)

    def _type(self, data: bytes, echo: bytes, seconds: float = 0) -> None:
        self.echoes.expect(echo, seconds)
        self._acted_at, self._last_activity = self._place, time.monotonic()
        self._driver.type(data)


def _echoes(reader: Reader) -> bool:
    """Whether an echo may come, from the terminal or from the program."""
    return reader.modes.is_line_editors or not reader.modes.hides_typing
