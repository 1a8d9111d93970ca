"""Judging whether a wait for the terminal is a question, and whether an answer may still go to it."""

import asyncio
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import NoPrompt, Notice, Prompt, Sink, UnseenWait
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.cells.readers import NoReader, Reader, parse_reader
from agentcore_kernel.shell.cells.typist import AWAKE_SECONDS, END_OF_FILE, ERASE_LINE, UNDO, Typist

# How long a wait must last to be a question.
SETTLE_SECONDS = 0.06
# An event loop or a relay listens all along, so its output must pause too: longer, once it has drawn on.
PAUSE_SECONDS, LONG_PAUSE_SECONDS = 0.15, 1
# How late the VM may be to see that a wait has begun or ended: as a rule, and under load.
LAG_SECONDS, LONG_LAG_SECONDS = 0.2, 1
UNSEEN_SECONDS = 3
MAX_LINE = 4095
NOT_SENT = "The answer was not sent: its question has ended, or the link is down."

_SECRET = re.compile(r"(?i)pass(?:word|phrase|code)|secret|token|credential|\b(?:key|pin)\b")
# Python's newer line editors leave no trace in the terminal's modes.
_PYTHONS = re.compile(r"(?:>>>|\.\.\.|\(Pdb\)|In \[\d+\]:) ")
_ASKS = re.compile(r"[?:>$#\])] *\Z")
_READS_AS_QUESTION = re.compile(rb"(?i)(?:[?:\])]|pass(?:word|phrase).*)(?: |\x1b\[[0-9;]*m)*\r*\n?\Z")
_SURELY_ASKS = re.compile(r"(?i)(?:\?|\by(?:es)?/no?\b.{0,20}|password.*:) *\Z")


@dataclass(frozen=True)
class Question:
    """`place` is how many bytes of output came before it was asked."""

    prompt: Prompt
    reader: Reader
    place: int
    asked_at: float

    def woken(self, reader: Reader) -> "Question":
        """As it is after a wake that was no timeout, though the VM took it for one."""
        return replace(self, reader=replace(self.reader, lap=reader.lap))

    def is_open(self, reader: Reader | NoReader, place: int) -> bool:
        return isinstance(reader, Reader) and _is_same_wait(self.reader, self.place, reader, place)


def _is_same_wait(before: Reader, place_before: int, reader: Reader, place: int) -> bool:
    """Output ends a wait only if it is the reader's, and not a background job's."""
    return reader.waits_as(before) and (reader.written == before.written or place == place_before)


def _may_hold_default(line: str) -> bool:
    """It costs a round trip to find out, which a line that ends as prompts do is spared."""
    return bool(line) and not (line.endswith(" ") and _ASKS.search(line))


def asks(output: bytes) -> bool:
    """Whether its last line reads like a question, though it may have a line end."""
    return bool(_READS_AS_QUESTION.search(output[-60:]))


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
        self._typist = Typist(driver)
        self.echoes = self._typist.echoes
        self._driver, self._sink, self._do, self._has_input = driver, sink, do, has_input
        self._question: Question | None = None
        # It may be asked again, as when its reader was only stopped, or the link was down.
        self._withdrawn: Question | None = None
        # When the reader last changed, and the count of output bytes when we last told the user of a wait.
        self._seen_at, self._told_at = time.monotonic(), 0
        self._pause, self._is_watching = PAUSE_SECONDS, False
        # A review and an answer must not cross.
        self._turn = asyncio.Lock()

    def filter(self, data: bytes) -> bytes:
        """Takes the command's output, and returns it without the echo of what we typed."""
        data = self._typist.filter(data)
        if not self._is_watching and (not data.endswith(b"\n") or asks(data)):
            self._begin_watching()
        return data

    def see(self, detail: str) -> None:
        """Takes a mark, which comes after all that the reader wrote before it began to wait."""
        typist, question = self._typist, self._question
        ticket, _, facts = detail.partition(";")
        if ticket != str(self._driver.protocol.ticket) or (reader := parse_reader(facts)) == typist.reader:
            return
        typist.reader, self._seen_at = reader, time.monotonic()
        link = self._driver.link
        was_resized = (
            self._seen_at - link.resized_at < (link.state.value.round_trip or 0) + LONG_PAUSE_SECONDS
        )
        if question and isinstance(reader, Reader) and was_resized:
            question = self._question = question.woken(reader)
        if question and isinstance(reader, Reader) and not question.is_open(reader, typist.place):
            self._pause = LONG_PAUSE_SECONDS if reader.waits_as(question.reader) else PAUSE_SECONDS
            self._withdraw()
        typist.changes.notify()
        if not self._is_watching:
            self._begin_watching()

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
            self._typist.type_line(text, None)
        else:
            self._sink(Notice(NOT_SENT))

    def _begin_watching(self) -> None:
        self._is_watching = True
        self._do(self._watch())

    async def _watch(self) -> None:
        """Runs until cancelled."""
        typist = self._typist
        while True:
            before, place = typist.reader, typist.place
            await asyncio.sleep(SETTLE_SECONDS)
            if isinstance(reader := typist.reader, NoReader):
                self._note_no_reader(reader)
            elif isinstance(before, Reader) and _is_same_wait(before, place, reader, typist.place):
                async with self._turn:
                    await self._review(reader)
            if self._question or isinstance(typist.reader, NoReader):
                await typist.changes.until(partial(self._differs_from, before), LAG_SECONDS)

    def _differs_from(self, reader: Reader | NoReader) -> bool:
        return self._typist.reader != reader

    async def _review(self, reader: Reader) -> None:
        typist = self._typist
        if self._question or reader is not typist.reader or reader == typist.answered:
            return
        if (old := self._withdrawn) and self._driver.link.resized_at > old.asked_at:
            # The wake came too late to keep the box for certain, but the label is still the terminal's line.
            old = old.woken(reader)
        if old and old.is_open(reader, typist.place) and old.reader.read == reader.read:
            self._ask(replace(old.prompt), reader)
            return
        # Output is a job's if the reader has not changed for long.
        quiet = time.monotonic() - min(typist.last_activity, self._seen_at + LONG_PAUSE_SECONDS)
        if (reader.is_relay or reader.wait == "poll") and typist.fresh_output and quiet < self._pause:
            return
        prompt = _prompt_for(reader, typist.line) if self._has_input or not reader.is_relay else None
        if not prompt:
            self._note_no_reader(NoReader())
            return
        if self._has_input and reader.modes.is_line_editors and _may_hold_default(prompt.text):
            # Readline shows a default again when its erasure is undone.
            waiting, default = await self._edit(ERASE_LINE + UNDO, reader)
            if not waiting:
                return
            prompt, reader = replace(prompt, text=prompt.text.removesuffix(default), default=default), waiting
        self._ask(prompt, reader)

    def _ask(self, prompt: Prompt, reader: Reader) -> None:
        self._told_at, self._withdrawn = self._typist.place, None
        self._question = Question(prompt, reader, self._typist.place, time.monotonic())
        self._sink(prompt)

    async def _edit(self, keys: str, reader: Reader) -> tuple[Reader | None, str]:
        waiting, redrawn, output = await self._typist.edit(keys, reader)
        self._sink(output.encode())
        return waiting, redrawn

    def _note_no_reader(self, nobody: NoReader) -> None:
        typist, now = self._typist, time.monotonic()
        if self._question and now - self._seen_at >= AWAKE_SECONDS:
            self._withdraw()
        quiet = now - typist.last_activity
        if not self._question and typist.fresh_output and AWAKE_SECONDS <= quiet < UNSEEN_SECONDS:
            self._sink(NoPrompt())
        if quiet > UNSEEN_SECONDS and self._told_at != typist.place and _may_wait_unseen(nobody, typist.line):
            self._told_at = typist.place
            self._sink(UnseenWait())

    def _withdraw(self) -> None:
        if question := self._question:
            self._question, self._withdrawn = None, question
            self._sink(NoPrompt())
            # Its text is no part of the next prompt.
            self._typist.acted_at = question.place

    async def _answer_question(self, prompt: Prompt, text: str) -> None:
        if reader := await self._confirm(prompt):
            self._question, self._pause = None, PAUSE_SECONDS
        text = "" if text == prompt.default else text
        if reader and prompt.default and text:
            (reader, _), text = await self._edit(ERASE_LINE, reader), text.removeprefix(ERASE_LINE)
        if reader:
            await self._typist.answer(text, reader)
        else:
            self._sink(Notice(NOT_SENT))

    async def _confirm(self, prompt: Prompt) -> Reader | None:
        """The prompt's reader, if it still waits for that answer, and will until the answer is there."""
        link, typist = self._driver.link, self._typist

        def is_open() -> bool:
            return bool(self._question and self._question.prompt is prompt and self._driver.is_online)

        # Then we have the mark of any change that came before the answer.
        await asyncio.sleep(max(LAG_SECONDS - (link.state.value.round_trip or 0), 0) / 2)
        await link.round_trip(unless=lambda: not is_open())
        if isinstance(reader := typist.reader, Reader) and reader.limit is not None:
            left = self._seen_at + reader.limit - time.monotonic()
            if -LONG_LAG_SECONDS < left < (link.state.value.round_trip or 0) + LAG_SECONDS:
                await typist.changes.until(partial(self._differs_from, reader), left + LONG_LAG_SECONDS)
        await typist.changes.until(lambda: isinstance(typist.reader, Reader) or not is_open(), AWAKE_SECONDS)
        if is_open() and isinstance(typist.reader, Reader):
            return typist.reader
        if self._question and self._question.prompt is prompt:
            self._withdraw()
        return None
