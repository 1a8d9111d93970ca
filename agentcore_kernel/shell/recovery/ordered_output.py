"""Turns a link's output, replays and all, into each byte once and in order."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from agentcore_kernel.base.bash_text import spell_mark
from agentcore_kernel.base.trace import trace
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import Helper, ShellGoneError
from agentcore_kernel.shell.protocol.marks import Gap, Idle, Item
from agentcore_kernel.shell.recovery.missed import has_start
from agentcore_kernel.shell.recovery.overlap import REPLAY_WINDOW
from agentcore_kernel.shell.recovery.replay import Backlog, await_replay
from agentcore_kernel.shell.recovery.transcript import Position, Transcript
from agentcore_kernel.wire.link import Link

JOURNAL_STEP = 1024 * 1024
# With a journal, taking the replay for ended too early costs nothing.
REPLAY_PAUSE = 0.25
REPLAY_PAUSE_WITH_JOURNAL = 0.02
MARK_SECONDS = 1.5
# How often a shell that lives may fail to show a mark before we go on without.
MARK_TRIES = 6


class Recognition(Enum):
    """What catching up showed about the shell on the connection."""

    SAME = auto()
    GONE = auto()
    UNPROVEN = auto()


@dataclass(frozen=True)
class Resumption:
    """Where in the backlog the new output starts, and what is missing before it."""

    offset: int
    gap: Gap | None = None
    recognition: Recognition = Recognition.SAME


class OrderedOutput:
    def __init__(self, link: Link, helper: Helper, token: str, deliver: Callable[[list[Item]], None]) -> None:
        self.identity = self.journal = ""
        self._link, self._token, self._deliver = link, token, deliver
        self._helper, self._vm = helper, helper.vm
        self._transcript = Transcript(token)
        self._find_resumption: Callable[[Backlog], Awaitable[Resumption]] = self._find_place
        # There is one only while we catch up.
        self._backlog: Backlog | None = None

    @property
    def is_live(self) -> bool:
        return self._backlog is None

    def receive(self, data: bytes) -> None:
        if self._backlog is None:
            self._advance(data)
        else:
            self._backlog.append(data)
            # Before the mark has come, holding the link would keep it from being written.
            if self._backlog.is_full and self._backlog.mark_at is not None:
                self._link.hold(self)

    def forget_place(self) -> None:
        """Takes what comes as it is, replay and all."""
        self._transcript.skip(None)

    @property
    def position(self) -> Position:
        return self._transcript.position

    def skip_the_past(self, greeting: bytes, since: Position, review: Callable[[bytes], None]) -> None:
        """The next catch-up goes on from the present. First, `review` sees what came just before."""
        self._transcript = Transcript(self._token)
        self._find_resumption = partial(self._find_present, greeting, since, review)

    def keep_back(self) -> None:
        """Nothing is delivered until `catch_up` has found our place in what comes."""
        self._link.release(self)
        self._backlog = Backlog()

    def _advance(self, data: bytes, gap: Gap | None = None) -> None:
        items = self._transcript.advance(data)
        for item in items:
            if isinstance(item, Idle):
                self.identity, self.journal = item.identity, item.journal
        self._deliver([gap, *items] if gap else items)

    async def catch_up(self) -> Recognition:
        backlog = self._backlog
        assert backlog
        try:
            await self._await_room()
            resumption = await self._find_resumption(backlog)
        except ShellGoneError:
            return Recognition.GONE
        self._find_resumption = self._find_place
        offset, gap = resumption.offset, resumption.gap
        trace("shell %s: goes on at offset %d of the connection, %r", self._link.shell_id, offset, gap)
        if resumption.recognition is Recognition.SAME:
            self._vm.confirm(self._link, self.identity)
        await self._link.changes.until(lambda: backlog.end >= offset)
        backlog.skip_to(offset)
        while gap or offset < backlog.end:
            if offset < backlog.start:
                self._transcript.skip(backlog.start - offset)
                gap = Gap(backlog.start - offset)
            data = backlog.take(REPLAY_WINDOW)
            self._advance(data, gap)
            offset, gap = backlog.start, None
            await self._await_room()
        self._backlog = None
        self._link.release(self)
        self._deliver([])
        return resumption.recognition

    async def _await_room(self) -> None:
        """A reader that holds the link back must not be flooded from the backlog or the journal."""
        await asyncio.sleep(0)
        await self._link.changes.until(lambda: not self._link.is_held_by_other_than(self))

    async def _find_place(self, backlog: Backlog) -> Resumption:
        transcript = self._transcript
        pause = REPLAY_PAUSE if transcript.journal_offset is None else REPLAY_PAUSE_WITH_JOURNAL
        replay = await await_replay(
            self._link, backlog, pause, lambda part: transcript.find_place(part) is not None
        )
        if (place := transcript.find_place(replay)) is not None:
            return Resumption(place)
        if self._vm.is_vouched_for(self._link):
            self._vm.confirm(self._link)
        mark_at, in_journal = await self._sync(backlog)
        if mark_at is not None and in_journal is not None and transcript.journal_offset is not None:
            self._vm.confirm(self._link)
            return Resumption(mark_at, await self._read_journal(in_journal))
        if mark_at is None:
            await await_replay(self._link, backlog, MARK_SECONDS)
        if (place := transcript.find_place(backlog.head)) is not None:
            return Resumption(place)
        place = transcript.guess_place(backlog.head)
        transcript.skip(None)
        if mark_at is not None and in_journal is not None:
            transcript.journal_offset = in_journal - (mark_at - place)
        gap = Gap(reported=self._link.connection.bytes_dropped if self._link.connection else 0)
        return Resumption(place, gap, Recognition.UNPROVEN if mark_at is None else Recognition.SAME)

    async def _find_present(
        self, greeting: bytes, since: Position, review: Callable[[bytes], None], backlog: Backlog
    ) -> Resumption:
        mark_at, in_journal = await self._sync(backlog)
        self._transcript.journal_offset = in_journal
        if mark_at is None:
            await await_replay(self._link, backlog, REPLAY_PAUSE)
            self._transcript.skip(None)
        present = backlog.end if mark_at is None else mark_at
        past = greeting + backlog.head[:present]
        if (place := since.find_in(past)) is not None:
            past = past[place:]
        elif in_journal is not None and (since.journal_offset or not has_start(past, self._token)):
            with suppress(NoAnswerError):
                past = await self._read_past(
                    max(since.journal_offset or 0, in_journal - REPLAY_WINDOW), in_journal
                )
        review(past)
        return Resumption(present)

    async def _read_past(self, start: int, end: int) -> bytes:
        past = b""
        while start < end:
            part = await self._helper.read_journal(self.journal, start, end - start)
            past, start = past + part.data[: max(end - part.start, 0)], part.start + len(part.data)
        return past

    async def _sync(self, backlog: Backlog) -> tuple[int | None, int | None]:
        """Has a new mark written into the output. Returns its offsets in the backlog and the journal."""
        link = self._link

        def new_mark() -> bytes:
            backlog.look_for(mark := spell_mark(self._token, f"sync;{secrets.token_hex(6)}"))
            # A backlog that filled after the last mark would keep this one out.
            link.release(self)
            return mark

        with suppress(NoAnswerError):
            # The shell may have been dying when a mark was written, so the next try finds it gone.
            for _ in range(MARK_TRIES if self.identity else 0):
                in_journal = await self._helper.write_mark(self.identity, new_mark, self.journal)
                if not await link.waits_in_vain(lambda: backlog.mark_at is not None, MARK_SECONDS):
                    break
            if backlog.mark_at is not None:
                return backlog.mark_at, in_journal
        # Without a connection there is nothing to go on with. The next one, or the end, cancels us.
        await link.changes.until(lambda: link.connected)
        return None, None

    async def _read_journal(self, end: int) -> Gap | None:
        """Delivers the journal up to `end`. Returns what could not be read."""
        transcript = self._transcript
        while (offset := transcript.journal_offset) is not None and offset < end:
            trace("shell %s: reads the journal from offset %d to %d", self._link.shell_id, offset, end)
            part = None
            with suppress(NoAnswerError):
                part = await self._helper.read_journal(self.journal, offset, min(end - offset, JOURNAL_STEP))
            if not part or part.start >= end:
                transcript.skip(end - offset)
                return Gap(end - offset)
            if lost := part.start - offset:
                transcript.skip(lost)
            self._advance(part.data[: end - part.start], Gap(lost) if lost else None)
            await self._await_room()
        return None
