"""The link to a helper that has a shell of its own. It is open only while it is of use."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from agentcore_kernel.base.bash_text import call, loading_lines
from agentcore_kernel.base.errors import AgentCoreError, LinkError
from agentcore_kernel.base.waiting import Changes, never
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.starter import helper_command
from agentcore_kernel.wire.link import Link, LinkEvent, Opened, Receiver
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.pacing import Timing

# How long it may say nothing: while its login profile runs, and in answer to a question.
START_SECONDS = Timing.start
REPLY_SECONDS = 20
# After a refusal, such as for a full quota, don't ask the service again at once.
REST_SECONDS = 5
# We end an unused helper well before it would end by itself, which could cross an order of ours.
UNUSED_SECONDS = 300
# How long a client that leaves waits for its processes to be killed.
FAREWELL_SECONDS = 2


class NoAnswerError(Exception):
    """There is no helper, or the request was dropped before it was sent."""


class HelperHost(Protocol):
    def may_use_helper(self) -> bool: ...
    def open_helper_link(self, receive: Receiver) -> Link: ...
    def free(self, link: Link, reason: str) -> None: ...


class _Line:
    """One helper's link, as the carrier of its exchange."""

    def __init__(self, host: HelperHost, retry_for: float, changes: Changes) -> None:
        self.link = host.open_helper_link(self._receive)
        self.exchange = Exchange(self, retry_for, changes)
        self.link.is_busy = lambda: bool(self.exchange.processes)

    @property
    def round_trip(self) -> float:
        return self.link.quickest_round_trip

    def type(self, keys: bytes) -> None:
        self.link.send(keys)

    def type_hello(self, keys: bytes) -> None:
        command = helper_command('"$PATH"')
        self.link.send(loading_lines(f"\\set +euxC; {command}; \\exit") + keys)

    def _receive(self, event: LinkEvent) -> None:
        if isinstance(event, Opened):
            self.exchange.connect()
        elif isinstance(event, bytes):
            self.exchange.receive(event)


class HelperChannel:
    def __init__(self, host: HelperHost, retry_for: float) -> None:
        self._host, self._retry_for = host, retry_for
        self._line: _Line | None = None
        self._changes, self._turn = Changes(), asyncio.Lock()
        self._callers = 0
        self._used_at = self._rest_until = 0.0

    @property
    def seconds_without_processes(self) -> float:
        if not self._line:
            return float("inf")
        # A caller may be about to start one.
        is_busy = self._callers or self._line.exchange.processes
        return 0 if is_busy else time.monotonic() - self._line.exchange.busy_at

    @property
    def has_opened(self) -> bool:
        return bool(self._line and self._line.link.active and self._line.link.generation)

    @property
    def problem(self) -> str:
        """Why the last link is not active."""
        return self._line.link.state.value.detail if self._line else ""

    async def reach(self, unless: Callable[[], object] = never) -> Exchange:
        """Returns once a helper answers. Raises NoAnswerError, as it does if `unless` holds first."""

        def dropped() -> object:
            return unless() or not self._host.may_use_helper()

        with self._in_use():
            # A helper that has ended is replaced once.
            for _ in range(2):
                if dropped() or time.monotonic() < self._rest_until:
                    raise NoAnswerError
                line = self._started_line()
                if await self._until_live(line, dropped):
                    return line.exchange
                if line.link.phase is not Phase.ENDED:
                    break
            if not dropped():
                self._rest_until = time.monotonic() + REST_SECONDS
            raise NoAnswerError

    async def ask(
        self, request: str, *arguments: str | bytes | int, unless: Callable[[], object] = never
    ) -> str:
        """Raises NoAnswerError, as it does if `unless` holds before the request is sent."""
        return await self.ask_afresh(lambda: call(request, *arguments), unless)

    async def ask_afresh(self, spell: Callable[[], str], unless: Callable[[], object] = never) -> str:
        """As `ask`, but `spell` gives the request for each try. One whose answer was lost may have run."""
        async with self._turn:
            with self._in_use():
                # Each drop calls for another try, but a helper that says nothing only for one more.
                silences = 0
                while silences < 2:
                    exchange = await self.reach(unless)
                    try:
                        if (reply := await exchange.ask(spell(), REPLY_SECONDS)) is not None:
                            return reply
                    except TimeoutError:
                        silences += 1
                        if self._line and not exchange.processes:
                            self._host.free(self._line.link, "The helper did not answer.")
                raise NoAnswerError

    async def end_processes(self, error: AgentCoreError) -> None:
        """They fail at once, and are killed now or when the link is next up."""
        if self._line and self._line.exchange.processes:
            self._line.exchange.abandon_all(error)
            await self._line.exchange.settle(FAREWELL_SECONDS)

    def dismiss(self) -> None:
        """Ends the helper if that needs no dial. One that is left ends by itself.

        One with processes stays until they end or its link drops.
        """
        line = self._line
        if not line or (line.exchange.processes and line.link.connected):
            return
        if line.link.connection:
            self._host.free(line.link, "The helper was dismissed.")
        else:
            line.link.detach()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._callers += 1
        try:
            yield
        finally:
            self._callers, self._used_at = self._callers - 1, time.monotonic()

    def _started_line(self) -> _Line:
        if not self._line or self._line.link.phase is Phase.ENDED:
            line = self._line = _Line(self._host, self._retry_for, self._changes)
            line.link.state.watch(lambda state: self._on_state(line, state))
            self._look_from_now_on(line)
        self._line.link.start()
        return self._line

    def _look_from_now_on(self, line: _Line) -> None:
        if line.link.phase is Phase.ENDED:
            return
        asyncio.get_running_loop().call_later(1, self._look_from_now_on, line)
        is_unused = min(self.seconds_without_processes, time.monotonic() - self._used_at) > UNUSED_SECONDS
        if line.exchange.unanswered_seconds > START_SECONDS:
            self._host.free(line.link, "The helper does not answer.")
        elif is_unused or not self._host.may_use_helper():
            self.dismiss()

    def _on_state(self, line: _Line, state: LinkState) -> None:
        exchange = line.exchange
        if state.phase is not Phase.CONNECTED:
            exchange.disconnect()
        if state.phase is Phase.ENDED:
            exchange.lose_all(state.detail)
        elif not state.active:
            exchange.abandon_all(
                LinkError(f"{state.detail or 'The link was given up.'} The process's fate is unknown.")
            )
        elif state.phase is Phase.RECONNECTING and not (self._callers or exchange.processes):
            line.link.detach()

    async def _until_live(self, line: _Line, dropped: Callable[[], object]) -> bool:
        link = line.link
        while link.active and not dropped():
            if line.exchange.is_live:
                return True
            await self._changes.until(lambda: not link.active or line.exchange.is_live, 0.1)
        return False
