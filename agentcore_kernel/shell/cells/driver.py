"""One remote bash, for as long as it lives: the I/O around its protocol."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from agentcore_kernel.base.errors import ShellLostError
from agentcore_kernel.base.events import Background, Notice
from agentcore_kernel.base.waiting import ignore
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import Helper, ShellGoneError
from agentcore_kernel.shell.cells.between_cells import BetweenCells
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.machine import (
    Output,
    ProtocolEvent,
    Replaced,
    ShellProtocol,
    Stalled,
    Verdict,
)
from agentcore_kernel.shell.protocol.marks import Item, token_for
from agentcore_kernel.shell.protocol.states import ShellState
from agentcore_kernel.shell.recovery.missed import Bookmark, BookmarkFile, missed_in
from agentcore_kernel.shell.recovery.new_shells import redraws_on_resize
from agentcore_kernel.shell.recovery.ordered_output import OrderedOutput, Recognition
from agentcore_kernel.wire.frames import Diagnostic
from agentcore_kernel.wire.link import LinkEvent, Opened
from agentcore_kernel.wire.link_state import LinkState, Phase

FIRST_POKE_WAIT = 0.15
LAST_POKE_WAIT = 30
# Without a helper, how long a poked shell must stay silent before it can count as new.
SILENT_SECONDS = 2.5
MAX_GREETING = 500_000
STALLED = "The shell made no progress in the state that a cell had left it in, so it was ended."

Listener = Callable[[Output | Verdict], None]


class Driver:
    def __init__(self, helper: Helper, shell_id: str, is_named: bool, between_cells: BetweenCells) -> None:
        self.helper, self.vm = helper, helper.vm
        self.is_named, self.between_cells = is_named, between_cells
        self.token = token_for(helper.vm.session_id, shell_id)
        self.link = helper.vm.open_link(shell_id, self._receive)
        self.protocol = ShellProtocol(self.token, shell_id)
        self.output = OrderedOutput(self.link, helper, self.token, self._take)
        # What this connection has shown while the shell is booting.
        self.greeting = bytearray()
        self._listener: Listener = ignore
        self._is_cell = False
        # Whether the last cell could not be shown to have run.
        self.is_unproved = False
        self._bookmarks = BookmarkFile(self.vm.record.notes, shell_id)
        # Each lasts for one connection at most.
        self._recovering: asyncio.Task[None] | None = None
        self._poking: asyncio.Task[None] | None = None
        self.link.is_busy = lambda: not self.is_free
        self.link.state.watch(self._on_link_state)

    @property
    def is_idle(self) -> bool:
        return self.protocol.state is ShellState.IDLE

    @property
    def is_free(self) -> bool:
        """Whether it is idle, or is about to be."""
        return self.protocol.state in (ShellState.IDLE, ShellState.TIDYING)

    @property
    def is_online(self) -> bool:
        """Whether the link is up, and we have had all output so far."""
        return self.link.connected and self.output.is_live

    def is_sure(self) -> bool:
        """Whether we know what the shell is doing."""
        return self.protocol.state is not ShellState.UNKNOWN

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Returns False if the time runs out. Raises if the shell or the link ends first."""
        await self.link.changes.until(lambda: condition() or not self.link.active, seconds)
        if condition():
            return True
        if self.link.phase is Phase.ENDED:
            raise ShellLostError(self.link.state.value.detail)
        if not self.link.active:
            raise self.link.error
        return False

    def attach(self) -> None:
        bookmark = self._bookmarks.read(self.output.identity)

        def review(past: bytes) -> None:
            for event in missed_in(past, self.token, bookmark):
                self.between_cells.put(event)

        self.protocol.attach(bookmark.shown)
        self.output.skip_the_past(bytes(self.greeting), bookmark.position, review)
        self._recover()

    def submit(self, launch: Launch, listener: Listener) -> None:
        self.protocol.submit(launch)
        self._listener, self._is_cell = listener, launch.is_cell
        self._act()

    def type(self, data: bytes) -> None:
        self.link.send(self.protocol.type(data))

    def interrupt(self) -> None:
        """interrupting.py does the rest."""
        if self.protocol.is_typed:
            self.link.discard_unsent_input()
        self._dispatch(self.protocol.interrupt())

    def ask_if_idle(self) -> None:
        if self.protocol.state is not ShellState.LOST:
            self.protocol.distrust()
            self._restart_poking()

    def _on_link_state(self, state: LinkState) -> None:
        if state.phase is not Phase.CONNECTED:
            for task in filter(None, (self._recovering, self._poking)):
                task.cancel()
            self._recovering = self._poking = None
            self.link.release(self.output)
        if state.phase is Phase.ENDED:
            self.protocol.lose()

    def _receive(self, event: LinkEvent) -> None:
        is_booting = self.protocol.state is ShellState.BOOTING
        match event:
            case Diagnostic():
                self.between_cells.put(Notice(event.text))
            case bytes():
                if is_booting:
                    self.greeting += event
                    del self.greeting[:-MAX_GREETING]
                self.output.receive(event)
            case Opened() if is_booting:
                self.greeting.clear()
                self.output.forget_place()
            case Opened() if self.protocol.state is not ShellState.LOST:
                self.protocol.reconnect()
                self._recover()
            case Opened():
                self._recovering = self.vm.tasks.start(self._report_gone())

    def _take(self, items: list[Item]) -> None:
        self._dispatch(self.protocol.receive(items))

    def _dispatch(self, events: list[ProtocolEvent]) -> None:
        is_shown = False
        for event in events:
            if isinstance(event, Background | Notice):
                self.between_cells.put(event)
            elif isinstance(event, Replaced):
                self.vm.tasks.start(self._report_gone())
            elif isinstance(event, Stalled):
                self.vm.free(self.link, STALLED)
            else:
                self._listener(event)
                is_shown = self._is_cell
        if is_shown and (idle := self.protocol.last_idle):
            self._bookmarks.keep(
                Bookmark(idle.identity, idle.ran, self.protocol.is_typed, self.output.position)
            )
        self._act()

    def _act(self) -> None:
        if self.is_online:
            self.link.send(self.protocol.keys_to_type())
            if self.protocol.state is ShellState.UNKNOWN and (not self._poking or self._poking.done()):
                self._restart_poking()
        self.link.changes.notify()

    def _recover(self) -> None:
        self.output.keep_back()
        if self.link.connected:
            self._recovering = self.vm.tasks.start(self._catch_up(self.link.bytes_received))

    async def _catch_up(self, received_before: int) -> None:
        recognition = await self.output.catch_up()
        is_unproven = recognition is Recognition.UNPROVEN and not self.vm.is_vouched_for(self.link)
        if recognition is Recognition.GONE or (is_unproven and await self._seems_new(received_before)):
            await self._report_gone()
        else:
            self.vm.confirm(self.link, self.output.identity)

    async def _seems_new(self, received_before: int) -> bool:
        """With no helper to ask: a new shell prints a prompt sooner or later, and answers no poke."""
        link, wait = self.link, SILENT_SECONDS
        while await link.waits_in_vain(self.is_sure, wait):
            # A cell of ours prints and answers no poke either.
            if link.bytes_received > received_before and (
                not self.protocol.has_attempt or await redraws_on_resize(link)
            ):
                return True
            # The other links need not wait for what may be a long cell.
            self.vm.confirm(link)
            wait = min(wait * 2, LAST_POKE_WAIT)
        return False

    async def _report_gone(self) -> None:
        # Someone may have made a shell of this name again, which is not ours to end.
        may_be_anothers = self.is_named and bool(self.link.reconnected)
        with suppress(NoAnswerError):
            if self.is_named and not may_be_anothers:
                may_be_anothers = bool(await self.helper.locate(self.token))
        await self.vm.report_gone(self.link, self.helper.are_all_gone, may_be_anothers=may_be_anothers)

    def _restart_poking(self) -> None:
        if self._poking:
            self._poking.cancel()
        self._poking = self.vm.tasks.start(self._poke_until_sure()) if self.is_online else None

    async def _poke_until_sure(self) -> None:
        wait = FIRST_POKE_WAIT + (self.link.state.value.round_trip or 0)
        while not self.is_sure():
            await self.link.nudge()
            if not await self.link.changes.until(self.is_sure, wait) and self.output.identity:
                # A resize doesn't reach the gate of every bash.
                try:
                    with suppress(NoAnswerError):
                        await self.helper.poke(self.output.identity, unless=self.is_sure)
                except ShellGoneError:
                    await self._report_gone()
                    return
            wait = min(wait * 2, LAST_POKE_WAIT)
