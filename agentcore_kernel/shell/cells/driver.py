"""One remote bash, for as long as it lives: launches go in once, and their output comes out.

bash/gate.bash is the other half. It hands out a ticket whenever it is idle, and runs only a whole
launch with its newest ticket. So a launch whose fate is unknown is settled by a poke, which makes
an idle shell issue a new ticket and say what it ran last. Nothing is typed without a ticket.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from agentcore_kernel.bash_text import CLEAR_LINE
from agentcore_kernel.errors import ShellLostError
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.shell.cells.between_cells import BetweenCells
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.marks import Gap, Idle, Item, NamedMark, Start
from agentcore_kernel.shell.recovery.ordered_output import OrderedOutput
from agentcore_kernel.waiting import Changes
from agentcore_kernel.wire.frames import Diagnostic
from agentcore_kernel.wire.link import Dial, Link, LinkEvent, Opened
from agentcore_kernel.wire.link_state import Phase
from agentcore_kernel.wire.pacing import Timing

FIRST_POKE_WAIT = 0.15
LAST_POKE_WAIT = 30
# Without a helper, how many unanswered pokes confirm the service's word that a shell is new.
POKES_TO_GIVE_UP = 4

AttemptSink = Callable[[bytes | NamedMark | Gap], None]


@dataclass
class Attempt:
    ticket: int
    sink: AttemptSink
    started: bool = False
    hides_echo: bool = False
    # Set when output went missing before we saw the start, which may have been in it.
    gap: Gap | None = None
    end: Idle | None = None

    @property
    def void(self) -> bool:
        """It has not run, and never will."""
        return self.end is not None and self.end.ran < self.ticket


class Gate:
    def __init__(
        self, dial: Dial, timing: Timing, control: Helper, token: str, between_cells: BetweenCells
    ) -> None:
        self.link = Link(dial, timing, self._receive)
        self.feed = OrderedOutput(self.link, control, token, self._take)
        self.control, self.token, self.between_cells = control, token, between_cells
        self.changes = Changes()
        # Until a shell is opened, its output goes here.
        self.greeting: bytearray | None = bytearray()
        self.idle: Idle | None = None
        self.last_idle: Idle | None = None
        # Whether stray input may lie before the gate. It is inert, but could be echoed.
        self.dirty = False
        # Whether an interrupt was made whose Ctrl-C is yet to be typed.
        self.interrupting = False
        # Whether an interrupt was made that the link failed to deliver.
        self.owes_interrupt = False
        # Whether the running cell's own client has left, so that its end goes among the between_cells.
        self.announces_end = False
        self._attempt: Attempt | None = None
        self._lost = ""
        self._unsure = False
        self._poking: asyncio.Task[None] | None = None
        self.link.is_idle = lambda: self.idle is not None
        self.link.state.watch(self.changes.notify)

    @property
    def loss(self) -> str:
        """Why the shell is no more, if it is."""
        if self.feed.gone:
            return "The shell is gone: it ended, or its VM did, while the link was down."
        state = self.link.state.value
        return self._lost or (state.detail if state.phase is Phase.ENDED else "")

    @property
    def online(self) -> bool:
        return self.link.connected and self.feed.live

    def give_up(self, reason: str) -> None:
        self._lost = reason
        self.changes.notify()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Raises if the shell or the link ends first."""
        await self.changes.until(
            lambda: condition() or self.loss or not self.link.state.value.active, seconds
        )
        if condition():
            return True
        if self.loss:
            raise ShellLostError(self.loss)
        if not self.link.state.value.active:
            raise self.link.error
        return False

    async def ready(self) -> None:
        """Waits until a launch may be typed."""
        await self.until(self._has_ticket)
        while self.dirty:
            self.link.send(CLEAR_LINE + b"\n")
            attempt = self.launch(Launch.request(":"), lambda _: None)
            attempt.hides_echo, self.dirty = True, False
            await self.until(self._has_ticket)

    def launch(self, launch: Launch, sink: AttemptSink) -> Attempt:
        assert self.idle
        self._attempt, self.idle = Attempt(self.idle.ticket, sink), None
        self.link.send(launch.encode(self.token, self._attempt.ticket))
        return self._attempt

    def type(self, data: bytes) -> None:
        self.dirty = True
        self.link.send(data)

    def ask_if_idle(self) -> None:
        """Pokes the shell until it shows whether it is idle."""
        self._unsure = True
        self._stop_poking()
        self._poking = asyncio.create_task(self._poke_until_sure())

    def release(self) -> None:
        self._stop_poking()
        self.feed.stop()

    def _has_ticket(self) -> bool:
        return self.idle is not None and self.online and not self.loss

    def _stop_poking(self) -> None:
        if self._poking:
            self._poking.cancel()

    async def _poke_until_sure(self) -> None:
        pokes, wait = 0, FIRST_POKE_WAIT + (self.link.state.value.round_trip or 0)
        while await self.changes.until(lambda: self.online) and self._unsure:
            if pokes == POKES_TO_GIVE_UP and not self.feed.recognised and self.link.reconnected is False:
                self.give_up("The shell is gone: the service has given us a new one.")
                return
            pokes += 1
            await self.link.nudge()
            if not await self.changes.until(lambda: not self._unsure, wait) and self.feed.identity:
                # A resize doesn't reach the gate of every bash.
                reply = await self.control.ask("poke", self.feed.identity, unless=lambda: not self._unsure)
                self.feed.gone |= "gone" in (reply or "")
                self.changes.notify()
            wait = min(wait * 2, LAST_POKE_WAIT)

    def _receive(self, event: LinkEvent) -> None:
        match event:
            case Diagnostic():
                self.between_cells.notice(event.text)
            case bytes():
                if self.greeting is not None:
                    self.greeting += event
                    del self.greeting[:-500_000]
                self.feed.receive(event)
            case Opened() if self.greeting is not None:
                self.greeting.clear()
                self.feed.stop()
                self.feed.transcript.skip(None)
            case Opened():
                self.idle, self.dirty = None, True
                self.feed.resume()
                self.ask_if_idle()
                # A running cell needs no poke, unless its end may have been lost.
                self._unsure = not (self._attempt and self._attempt.started)

    def _take(self, items: list[Item]) -> None:
        for index, item in enumerate(items):
            attempt = self._attempt
            if isinstance(item, Idle):
                self._on_idle(item)
            elif isinstance(item, Start):
                self.idle, self._unsure = None, False
                if attempt and attempt.ticket == item.ticket:
                    attempt.started, attempt.gap = True, None
            elif isinstance(item, Gap):
                self._on_gap(item, items[index:])
            elif attempt and (attempt.started or attempt.gap):
                self._presume_started(attempt)
                attempt.sink(item)
            elif isinstance(item, bytes) and self.greeting is None and not (attempt and attempt.hides_echo):
                self.between_cells.background(item)
        self.changes.notify()

    def _on_idle(self, idle: Idle) -> None:
        self.idle = self.last_idle = idle
        self.interrupting = self.owes_interrupt = False
        self.feed.identity, self.feed.journal, self._unsure = idle.identity, idle.journal, False
        attempt, self._attempt = self._attempt, None
        if attempt:
            attempt.end = idle
            self.dirty |= attempt.void
            if not attempt.void:
                self._presume_started(attempt)
        if self.announces_end:
            self.announces_end = False
            fate = "did not run" if attempt and attempt.void else f"ended with exit code {idle.exit_code}"
            self.between_cells.notice(f"The earlier cell {fate}.")

    def _on_gap(self, gap: Gap, rest: list[Item]) -> None:
        self.ask_if_idle()
        attempt = self._attempt
        if attempt and attempt.started:
            attempt.sink(gap)
        elif attempt and Start(attempt.ticket) not in rest:
            attempt.gap = gap
        elif not attempt and (gap.count or gap.reported):
            self.between_cells.notice("Some background output was lost while the link was down.")

    @staticmethod
    def _presume_started(attempt: Attempt) -> None:
        if attempt.gap:
            attempt.sink(attempt.gap)
        attempt.started, attempt.gap = True, None
