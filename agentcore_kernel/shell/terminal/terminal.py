"""A shell for a person to type in. It has no marks, so a replay is aligned by its content."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto

from agentcore_kernel.base.bash_text import CLEAR_LINE, fingerprint_in, quote, source_of
from agentcore_kernel.base.errors import CLOSED, LinkError
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import Helper, TerminalFacts
from agentcore_kernel.shell.recovery.new_shells import (
    QUIET_SECONDS,
    redraws_on_resize,
    stays_quiet,
    telltale_size,
)
from agentcore_kernel.shell.recovery.overlap import Recent
from agentcore_kernel.shell.recovery.replay import MAX_BACKLOG, Backlog, await_replay
from agentcore_kernel.shell.terminal.keys import Keys
from agentcore_kernel.shell.terminal.screen import Screen, without_queries
from agentcore_kernel.wire.frames import Diagnostic
from agentcore_kernel.wire.link import LinkEvent, Opened
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.outbox import InputRefusedError

REPLAY_PAUSE = 0.15
SETUP_SECONDS = 5
PROMPT_SECONDS = 2.5
# The shell ends its setup by printing its line of /proc, which has its identity.
_REPORT = b"""history -d $HISTCMD || history -d -1; printf '\\e]7770;ready;%s\\a' "$(</proc/$$/stat)"\n"""
# In a subshell, which keeps our functions out of the person's shell.
_FINGERPRINT = """printf '\\e]7770;vm;%%s\\a' "$(eval %s; __ack_print_fingerprint)"; """
_READY = re.compile(rb"\x1b\]7770;ready;(?:(\d+) \([^\a]*\) (?:\S+ ){19}(\d+))?[^\a]*\a")
_MARK = re.compile(rb"\x1b\]7770;[^\a]*\a")
_FULL_SCREEN = re.compile(rb"\x1b\[[0-9;]*H")
_LONGEST_GREETING = 64 * 1024
LOSS = "Some output may be missing here, from while the link was down."
LOST_KEYS = "Some of your keys may have been lost while the link was down."
UNSURE = "The link dropped, and nothing shows that this is the same shell, so it was left as it is."


def own_line(text: str) -> bytes:
    return f"\x1b[2m[agentcore] {text}\x1b[0m\r\n".encode()


class _Stage(Enum):
    OPENING = auto()  # keys are kept for the shell, and output is kept back
    CHECKING = auto()  # the same, after a drop, until we know that the shell is ours
    LIVE = auto()


class Terminal:
    def __init__(
        self,
        helper: Helper,
        shell_id: str,
        setup: Callable[[], Awaitable[str]] | None = None,
        *,
        show: Callable[[bytes], None] | None = None,
        may_exist: bool = False,
    ) -> None:
        """`setup` gives a command to run unseen before the first prompt, unless the shell was there before.

        `show` takes all of the output, in place of `screen`.
        """
        self.link, self.screen = helper.vm.open_link(shell_id, self._receive), Screen()
        self._draw, self._may_exist, self._began = show or self.screen.show, may_exist, time.monotonic()
        if may_exist:
            helper.vm.claim(self.link)
        self.state = self.link.state
        self._helper, self._vm, self._setup = helper, helper.vm, setup
        self._stage, self._identity, self._live_since = _Stage.OPENING, "", 0.0
        self._recent, self._backlog = Recent(), Backlog()
        self._greeting, self._keys = bytearray(), Keys(self.link)
        self._settling: asyncio.Task[None] | None = None
        self.state.watch(self._on_link_state)
        self.link.start()

    def type(self, data: bytes) -> None:
        try:
            self._keys.type(data, hold=self._stage is not _Stage.LIVE)
        except InputRefusedError as error:
            self._say(str(error))

    def resize(self, columns: int, rows: int) -> None:
        self.link.resize(columns, rows)

    def redraw(self) -> None:
        if self.screen.has_wrapped:
            self._vm.tasks.start(self.link.nudge())

    def reconnect(self) -> None:
        if self.link.phase is not Phase.ENDED:
            self._vm.wake()
            self.link.start()

    def close(self) -> None:
        self._vm.free(self.link, CLOSED)

    def _say(self, text: str) -> None:
        self._draw(own_line(text))

    def _on_link_state(self, state: LinkState) -> None:
        if state.phase is Phase.CONNECTED:
            return
        self._keys.note_drop(keep_held=self._stage is _Stage.OPENING)
        if self._settling:
            self._settling.cancel()
        # The service may not replay this again. If we hold it, it is an old part of a replay that was cut.
        is_news = self._stage is _Stage.CHECKING and not self._recent.holds(self._backlog.head)
        if self.link.exit or (is_news and state.phase is Phase.RECONNECTING):
            self._show_backlog(self._recent.repeated_by(self._backlog.head))

    def _receive(self, event: LinkEvent) -> None:
        match event:
            case Diagnostic():
                self._draw(f"\r\n{event.text.strip()}\r\n".encode())
            case Opened():
                self._backlog = Backlog()
                if self._stage is not _Stage.OPENING:
                    self._stage = _Stage.CHECKING
                self._settling = self._vm.tasks.start(
                    self._set_up() if self._stage is _Stage.OPENING else self._check()
                )
            case bytes():
                self._look_for_identity(event)
                (self._show if self._stage is _Stage.LIVE else self._backlog.append)(event)

    def _look_for_identity(self, data: bytes) -> None:
        if not self._identity and len(self._greeting) < _LONGEST_GREETING:
            self._greeting += data
            if (ready := _READY.search(self._greeting)) and ready[1]:
                self._identity = f"{int(ready[1])}:{int(ready[2])}"
                if self._stage is not _Stage.CHECKING:
                    self._vm.confirm(self.link, self._identity)

    async def _set_up(self) -> None:
        await self.link.await_greeting()
        # After another dial, the service may be speaking of a shell that we ourselves have started.
        was_there = self.link.generation == 1 and self._vm.is_vouched_for(self.link)
        # A later connection may be to yet another VM, so it counts only once the shell is set up.
        if self.link.generation == 1:
            self._vm.confirm(self.link)
        if self._may_exist and not (is_new := not was_there and await self._is_new()):
            return await self._join(is_sure=is_new is False)
        setup = f"export LANG=${{LANG:-C.UTF-8}}; {(self._setup and await self._setup()) or ':'}"
        which_vm = _FINGERPRINT % quote(source_of("agentcore_kernel.helper", "fingerprint"))
        self.link.send(CLEAR_LINE + f"{which_vm}{setup}; ".encode() + _REPORT)
        await self.link.changes.until(lambda: _READY.search(self._backlog.head), SETUP_SECONDS)
        self._vm.confirm(self.link)
        self._say(self._describe_arrival(fingerprint_in(self._backlog.head)))
        self._hide_set_up()
        self._go_live()

    async def _is_new(self) -> bool | None:
        """None is for doubt, in which nothing may be typed, since a person's program may be there."""
        if self._vm.destination.is_fresh:
            return True
        if facts := await self._inspect():
            return facts.age <= time.monotonic() - self._began
        if _MARK.search(self._backlog.head):
            return None
        # The inspection's own resize is still being answered.
        await asyncio.sleep(QUIET_SECONDS)
        is_at_prompt = await redraws_on_resize(self.link) and not _FULL_SCREEN.search(self._backlog.head)
        return is_at_prompt or None

    async def _inspect(self) -> TerminalFacts | None:
        try:
            with telltale_size(self.link) as size:
                await self.link.round_trip()
                return await self._helper.describe_terminal(*size)
        except NoAnswerError:
            return None
        finally:
            self._helper.dismiss()

    async def _join(self, is_sure: bool) -> None:
        await await_replay(self.link, self._backlog, REPLAY_PAUSE)
        self._vm.confirm(self.link, self._identity)
        self._vm.news.is_due = False
        doubt = "" if is_sure else " If it was not there before, this may be a new VM."
        self._say(f"Joined the shell {self.link.shell_id}, in session {self._vm.session_id}.{doubt}")
        if self.link.connection and self.link.connection.bytes_dropped:
            self._say(LOSS)
        self._hide_set_up()
        self._recent.add(replay := self._backlog.take(MAX_BACKLOG))
        self._draw(without_queries(replay))
        self._go_live()
        if not replay:
            await self.link.nudge()

    def _hide_set_up(self) -> None:
        """Ours, or that of a notebook whose shell this is."""
        ends = [mark.end() for mark in _MARK.finditer(self._backlog.head)]
        self._recent.add(self._backlog.take(max(ends, default=0)))

    def _describe_arrival(self, fingerprint: bytes | None) -> str:
        news, was_due = self._vm.news, self._vm.news.is_due
        news.is_due = False
        if fingerprint and self._vm.record.shows_new_vm(fingerprint, self._vm.tasks, is_told=True):
            return news.replacement.text
        usual = f"This is a new shell, in session {self._vm.session_id}."
        return news.arrival(with_shell=True) if was_due else usual

    async def _check(self) -> None:
        replay = await await_replay(self.link, self._backlog, REPLAY_PAUSE)
        repeated = self._recent.repeated_by(replay)
        has_survived = self._vm.is_vouched_for(self.link) or await self._has_survived(repeated)
        if has_survived:
            self._vm.confirm(self.link)
            is_cut = self.link.connection and self.link.connection.bytes_dropped and not repeated
            if is_cut or self._recent.may_hide_loss(replay, repeated, bool(_READY.search(self._greeting))):
                self._draw(b"\r\n" + own_line(LOSS))
            self._go_live(repeated)
        elif has_survived is None:
            self.link.fail(LinkError(UNSURE))
        else:
            await self._vm.report_gone(self.link, self._helper.are_all_gone)

    async def _has_survived(self, repeated: int) -> bool | None:
        """None is for doubt about a shell that is meant to outlive us."""
        # A new shell's first prompt can match a few bytes by chance, but not this many.
        if repeated > len(_REPORT):
            return True
        with suppress(NoAnswerError):
            if self._identity:
                return bool(await self._helper.survivors(self._identity))
        # A new shell would print a prompt.
        if not self._backlog.head and await stays_quiet(self.link, PROMPT_SECONDS):
            return True
        if not self._may_exist:
            return False
        facts = await self._inspect()
        return facts.age > time.monotonic() - self._live_since if facts else None

    def _go_live(self, repeated: int = 0) -> None:
        self._stage, self._live_since = _Stage.LIVE, self._live_since or time.monotonic()
        self._show_backlog(repeated)
        self._keys.release()
        if self._keys.are_lost:
            self._keys.are_lost = False
            self._draw(b"\r\n" + own_line(LOST_KEYS))
            # So that the line, as far as it has come, is drawn again.
            self._vm.tasks.start(self.link.nudge())

    def _show_backlog(self, repeated: int) -> None:
        backlog, self._backlog = self._backlog, Backlog()
        backlog.skip_to(repeated)
        self._show(backlog.take(MAX_BACKLOG))

    def _show(self, data: bytes) -> None:
        if data:
            self._recent.add(data)
            self._draw(data)
