"""Turns a link's output, replays and all, into each byte once and in order."""

import asyncio
import base64
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentcore_kernel.bash_text import spell_mark
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.shell.protocol.marks import Gap, Item
from agentcore_kernel.shell.recovery.overlap import REPLAY_WINDOW
from agentcore_kernel.shell.recovery.transcript import Transcript
from agentcore_kernel.shell.spool import Spool
from agentcore_kernel.waiting import Changes
from agentcore_kernel.wire.link import Link

STEP = 256 * 1024
JOURNAL_STEP = 1024 * 1024
# A replay has no end mark, so a pause stands for one. With a journal, ending early costs nothing.
REPLAY_PAUSE = 0.25
REPLAY_PAUSE_WITH_JOURNAL = 0.02
REPLAY_SECONDS = 1
MARK_SECONDS = 1.5

# Where to go on in the backlog, and what is missing before that.
Resumption = tuple[int, Gap | None]


class OrderedOutput:
    def __init__(
        self, link: Link, control: Helper, token: str, deliver: Callable[[list[Item]], None]
    ) -> None:
        self.identity = self.journal = ""
        # Whether the shell behind the link is proven gone, or else proven the same.
        self.gone, self.recognised = False, True
        self.transcript = Transcript(token)
        self._link, self._control, self._token, self._deliver = link, control, token, deliver
        self._backlog = Spool()
        self._changes = Changes()
        self._catching_up: asyncio.Task[None] | None = None
        link.state.watch(self._changes.notify)

    @property
    def live(self) -> bool:
        return self._catching_up is None

    def receive(self, data: bytes) -> None:
        if self.live:
            self._deliver(self.transcript.advance(data))
        else:
            self._backlog.append(data)
            self._changes.notify()

    def resume(self) -> None:
        """A new connection has opened: goes on from our place."""
        self._hold(self._find_place)

    def join(self) -> None:
        """Skips all output so far, and goes on from now."""
        self.transcript = Transcript(self._token)
        self._hold(self._find_present)

    def stop(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()
        self._catching_up = None
        self._backlog.clear()

    def _hold(self, find: Callable[[], Awaitable[Resumption]]) -> None:
        self.stop()
        self._catching_up = asyncio.create_task(self._catch_up(find))

    async def _catch_up(self, find: Callable[[], Awaitable[Resumption]]) -> None:
        place, gap = await find()
        await self._changes.until(lambda: self._backlog.size >= place)
        while gap or place < self._backlog.size:
            data = self._backlog.read(place, REPLAY_WINDOW)
            self._deliver([*filter(None, [gap]), *self.transcript.advance(data)])
            place, gap = place + len(data), None
            await asyncio.sleep(0)
        self._catching_up = None
        self._backlog.clear()
        self._deliver([])

    async def _find_place(self) -> Resumption:
        replay = await self._await_replay()
        self.recognised = True
        if (place := self.transcript.find_place(replay)) is not None:
            return place, None
        mark, mark_offset = await self._sync()
        if mark_offset is not None and self.transcript.journal_offset is not None:
            complete = await self._read_journal(mark_offset)
            place = await self._find_in_backlog(mark)
            if not complete:
                self.transcript.skip(missing := mark_offset - self.transcript.journal_offset)
                return place, Gap(missing)
            return place, None
        replay = self._backlog.read(0, REPLAY_WINDOW)
        # The mark follows the replay, however late or slow that is.
        while mark not in replay and len(replay) < REPLAY_WINDOW:
            if not await self._changes.until(lambda: self._backlog.size > len(replay), MARK_SECONDS):
                break
            replay = self._backlog.read(0, REPLAY_WINDOW)
        if (place := self.transcript.find_place(replay)) is not None:
            return place, None
        place = self.transcript.guess_place(replay)
        self.transcript.skip(None)
        if mark_offset is not None:
            self.transcript.journal_offset = mark_offset - (await self._find_in_backlog(mark) - place)
        return place, Gap(reported=self._link.bytes_dropped)

    async def _find_present(self) -> Resumption:
        mark, self.transcript.journal_offset = await self._sync()
        if mark:
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._find_in_backlog(mark), 10), None
        await self._await_replay()
        self.transcript.skip(None)
        return self._backlog.size, None

    async def _await_replay(self) -> bytes:
        pause = REPLAY_PAUSE if self.transcript.journal_offset is None else REPLAY_PAUSE_WITH_JOURNAL
        replay = b""
        # On a slow link, the first heartbeat's echo queues behind the replay.
        await self._changes.until(lambda: self._link.state.value.round_trip is not None)
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLAY_SECONDS):
                while await self._changes.until(lambda: self._backlog.size > len(replay), pause):
                    replay = self._backlog.read(0, REPLAY_WINDOW)
                    if len(replay) == REPLAY_WINDOW or self.transcript.find_place(replay) is not None:
                        break
        return replay

    async def _sync(self) -> tuple[bytes, int | None]:
        """Has a new mark written into the output. Returns it, and its offset in the journal."""
        mark = spell_mark(self._token, f"sync;{secrets.token_hex(6)}")
        reply = await self._control.ask("sync", self.identity, mark, self.journal) if self.identity else None
        self.gone, self.recognised = reply is not None and "gone" in reply, reply is not None
        if self.gone or not self._link.connected:
            # There is nothing to go on with. The next connection, or the end, cancels us.
            self._deliver([])
            await asyncio.Event().wait()
        if reply is None:
            return b"", None
        return mark, _number(reply)

    async def _read_journal(self, end: int) -> bool:
        while (offset := self.transcript.journal_offset) is not None and offset < end:
            reply = await self._control.ask(
                "read_journal", self.journal, offset, min(end - offset, JOURNAL_STEP)
            )
            head, _, encoded = (reply or "").partition("\n")
            start = _number(head)
            try:
                data = base64.b64decode(encoded, validate=True)
            except ValueError:
                return False
            if start is None or not data or not offset <= start < end:
                return False
            if start > offset:
                self.transcript.skip(start - offset)
                self._deliver([Gap(start - offset)])
            self._deliver(self.transcript.advance(data[: end - start]))
        return True

    async def _find_in_backlog(self, mark: bytes) -> int:
        start = 0
        while (found := (data := self._backlog.read(start, STEP)).find(mark)) < 0:
            end = start + len(data)
            if not await self._changes.until(lambda: self._backlog.size > end, MARK_SECONDS):
                # The shell may have been dying when the mark was written.
                await self._sync()
            start = max(end - len(mark), 0)
        return start + found


def _number(text: str) -> int | None:
    text = text.strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None
