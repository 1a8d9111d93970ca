"""A shell for a person to type in. It has no marks, so a replay is aligned by its content."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto

from agentcore_kernel.base.bash_text import CLEAR_LINE, fingerprint_in, quote, source_of
from agentcore_kernel.base.errors import CLOSED
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import Helper, TerminalFacts
from agentcore_kernel.shell.protocol.machine import CTRL_C
from agentcore_kernel.shell.recovery.new_shells import stays_quiet, telltale_size
from agentcore_kernel.shell.recovery.overlap import Recent
from agentcore_kernel.shell.recovery.replay import MAX_BACKLOG, Backlog, await_replay
from agentcore_kernel.shell.terminal.screen import Screen, without_queries
from agentcore_kernel.wire.frames import Diagnostic
from agentcore_kernel.wire.link import LinkEvent, Opened
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.outbox import MAX_INPUT, InputRefusedError

REPLAY_PAUSE = 0.15
SETUP_SECONDS = 5
PROMPT_SECONDS = 2.5
# The shell ends its setup by printing its line of /proc, which has its identity.
_REPORT = b"""history -d $HISTCMD || history -d -1; printf '\\e]7770;ready;%s\\a' "$(</proc/$$/stat)"\n"""
# In a subshell, which keeps our functions out of the person's shell.
_FINGERPRINT = """printf '\\e]7770;vm;%%s\\a' "$(eval %s; __ack_print_fingerprint)"; """
_READY = re.compile(rb"\x1b\]7770;ready;(?:(\d+) \([^\a]*\) (?:\S+ ){19}(\d+))?[^\a]*\a")
_LONGEST_GREETING = 64 * 1024
LOSS = "Some output may be missing here, from while the link was down."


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
        self._stage, self._identity = _Stage.OPENING, ""
        self._recent, self._backlog = Recent(), Backlog()
        self._greeting, self._typed_ahead = bytearray(), bytearray()
        self._settling: asyncio.Task[None] | None = None
        self.state.watch(self._on_link_state)
        self.link.start()

    def type(self, data: bytes) -> None:
        if data == CTRL_C:
            self.link.discard_unsent_input()
        try:
            # Keys pressed while the link is down would surprise whoever finds them run later.
            if self._stage is _Stage.LIVE or (self.link.generation and not self.link.connected):
                self.link.send(data)
            elif len(self._typed_ahead) + len(data) > MAX_INPUT:
                raise InputRefusedError
            else:
                self._typed_ahead += data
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
        if state.phase is not Phase.CONNECTED and self._settling:
            self._settling.cancel()
        if self.link.exit and self._stage is not _Stage.LIVE:
            self._backlog.skip_to(self._recent.repeated_by(self._backlog.head))
            self._go_live(self._backlog.take(MAX_BACKLOG))

    def _receive(self, event: LinkEvent) -> None:
        match event:
            case Diagnostic():
                self._draw(f"\r\n{event.text.strip()}\r\n".encode())
            case Opened():
                self._backlog = Backlog()
                if self._stage is not _Stage.OPENING:
                    self._stage = _Stage.CHECKING
                    self._typed_ahead.clear()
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
        # A later connection may be to yet another VM, so it counts only once the shell is set up.
        if self.link.generation == 1:
            self._vm.confirm(self.link)
        if self._may_exist:
            facts = await self._inspect()
            # In doubt nothing is typed, since a person's program may be running there.
            if not facts or facts.age > time.monotonic() - self._began:
                return await self._join(facts)
        setup = f"export LANG=${{LANG:-C.UTF-8}}; {(self._setup and await self._setup()) or ':'}"
        which_vm = _FINGERPRINT % quote(source_of("agentcore_kernel.helper", "fingerprint"))
        self.link.send(CLEAR_LINE + f"{which_vm}{setup}; ".encode() + _REPORT)
        await self.link.changes.until(lambda: _READY.search(self._backlog.head), SETUP_SECONDS)
        self._vm.confirm(self.link)
        greeting = self._backlog.take(MAX_BACKLOG)
        self._say(self._describe_arrival(fingerprint_in(greeting)))
        hidden = ready.end() if (ready := _READY.search(greeting)) else 0
        self._recent.add(greeting[:hidden])
        self._go_live(greeting[hidden:])

    async def _inspect(self) -> TerminalFacts | None:
        with telltale_size(self.link) as size, suppress(NoAnswerError):
            await self.link.round_trip()
            facts = await self._helper.describe_terminal(*size)
            self._helper.dismiss()
            return facts
        return None

    async def _join(self, facts: TerminalFacts | None) -> None:
        if not facts:
            await await_replay(self.link, self._backlog, REPLAY_PAUSE)
        self._identity = facts.identity if facts else self._identity
        self._vm.confirm(self.link, self._identity)
        if facts or self.link.reconnected:
            self._vm.news.is_due = False
            self._say(f"Joined the shell {self.link.shell_id}, in session {self._vm.session_id}.")
        else:
            self._say(self._describe_arrival(None))
        self._recent.add(replay := self._backlog.take(MAX_BACKLOG))
        self._draw(without_queries(replay[ready.end() :] if (ready := _READY.search(replay)) else replay))
        self._go_live(b"")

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
        if self._vm.is_vouched_for(self.link) or await self._has_survived(repeated):
            self._vm.confirm(self.link)
            is_cut = self.link.connection and self.link.connection.bytes_dropped
            if (is_cut and not repeated) or self._recent.may_hide_loss(replay, repeated):
                self._draw(b"\r\n" + own_line(LOSS))
            self._backlog.skip_to(repeated)
            self._go_live(self._backlog.take(MAX_BACKLOG))
        else:
            await self._vm.report_gone(self.link, self._helper.are_all_gone)

    async def _has_survived(self, repeated: int) -> bool:
        # A new shell's first prompt can match a few bytes by chance, but not this many.
        if repeated > len(_REPORT):
            return True
        with suppress(NoAnswerError):
            if self._identity:
                return bool(await self._helper.survivors(self._identity))
        # A new shell would print a prompt.
        return not self._backlog.head and await stays_quiet(self.link, PROMPT_SECONDS)

    def _go_live(self, output: bytes) -> None:
        self._stage, self._backlog = _Stage.LIVE, Backlog()
        self._show(output)
        keys, self._typed_ahead = bytes(self._typed_ahead), bytearray()
        self.type(keys)

    def _show(self, data: bytes) -> None:
        self._recent.add(data)
        self._draw(data)
