"""A client's helper. Beside a shell it is open only while it is of use, and alone it holds the VM."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentcore_kernel.base.bash_text import NEEDS_BASH, call
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.waiting import Changes, Observable, ignore, never
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.line import Line
from agentcore_kernel.helper.process import RemoteProcess, Stage
from agentcore_kernel.vm.vm import Vm
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.link_state import LinkState, Phase

# How long it may say nothing in answer to a question.
REPLY_SECONDS = 20
# After a refusal, such as for a full quota, don't ask the service again at once.
REST_SECONDS = 2
# How long we wait for a shell to be free.
WAITING_SECONDS = 15
# How long an unused helper takes up a shell beside the user's own.
UNUSED_SECONDS = 300
# How long a client that leaves waits for its processes to be killed.
FAREWELL_SECONDS = 2


class NoAnswerError(Exception):
    """There is no helper, or the request was dropped before it was sent."""


class HelperChannel:
    def __init__(self, vm: Vm) -> None:
        self.vm, self.state = vm, Observable(LinkState(Phase.DETACHED))
        self._line: Line | None = None
        self._changes, self._turn = Changes(), asyncio.Lock()
        self._callers = 0
        self._used_at = self._rest_until = 0.0
        vm.dialler.spare_shell = self._spare_shell
        # Its connection would keep the VM billed.
        vm.lifetime.watchers.append(lambda: vm.may_use_helper or self.dismiss())

    @property
    def link(self) -> Link | None:
        return self._line.link if self._line else None

    @property
    def seconds_without_processes(self) -> float:
        if not self._line:
            return float("inf")
        # A caller may be about to start one.
        is_busy = self._callers or self._line.exchange.processes
        return 0 if is_busy else time.monotonic() - self._line.exchange.busy_at

    @property
    def process_count(self) -> int:
        return len(self._line.exchange.processes) if self._line else 0

    @property
    def has_opened(self) -> bool:
        return bool(self._line and self._line.link.active and self._line.has_met)

    async def reach(
        self, unless: Callable[[], object] = never, start_early: Callable[[Exchange], None] = ignore
    ) -> Exchange:
        """Returns once a helper answers. Raises NoAnswerError, as it does if `unless` holds first."""

        def dropped() -> object:
            return unless() or not self.vm.may_use_helper

        with self._in_use():
            # A helper that has ended is replaced once.
            for _ in range(2):
                if dropped() or (time.monotonic() < self._rest_until and not self.vm.tenants.helper_leads):
                    raise NoAnswerError
                line = self._started_line()
                line.start_early = start_early
                try:
                    if await self._until_live(line, dropped):
                        return line.exchange
                finally:
                    line.start_early = ignore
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
                            self.vm.free(self._line.link, "The VM did not answer.")
                raise NoAnswerError

    async def start_unasked(self, process: RemoteProcess, most: int, seconds: float) -> Link | None:
        """For a caller with a process that runs. It waits for that one's link, and never dials.

        Returns None, and starts nothing, if `most` processes still run after `seconds`.
        """
        assert self._line
        link, exchange = self._line.link, self._line.exchange
        if not await self._changes.until(lambda: self.process_count < most, seconds):
            return None
        while process.stage is Stage.NEW:
            await self._changes.until(lambda: exchange.is_live)
            await exchange.start(process, Context())
        return link

    async def end_processes(self, error: AgentCoreError) -> None:
        """They fail at once, and are killed now or when the link is next up."""
        if self._line and self._line.exchange.processes:
            self._line.exchange.abandon_all(error)
            await self._line.exchange.settle(FAREWELL_SECONDS)

    def dismiss(self) -> bool:
        """Ends the helper if that needs no dial, and says whether it did. One that is left ends by itself.

        One with processes stays until they end or its link drops.
        """
        line = self._line
        if not (line and line.link in self.vm.tenants) or (line.exchange.processes and line.link.connected):
            return False
        self.vm.tenants.helper_leads = False
        if line.link.connection:
            line.is_dismissed = True
            self.vm.free(line.link, "The shell for processes and files was closed.")
        else:
            line.link.detach()
        return line.is_dismissed

    async def _spare_shell(self) -> bool:
        # Alone, it may have taken the only shell that was free.
        for _ in range(10 * WAITING_SECONDS):
            if (
                self.vm.tenants.helper_leads
                and self.state.value.active
                and not self.seconds_without_processes
            ):
                await asyncio.sleep(0.1)
        return bool(self.seconds_without_processes) and self.dismiss()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._callers += 1
        try:
            yield
        finally:
            self._callers, self._used_at = self._callers - 1, time.monotonic()

    def _started_line(self) -> Line:
        if not (line := self._line) or line.link.phase is Phase.ENDED:
            line = self._line = Line(
                self.vm, self._changes, bool(line and line.has_met and not line.is_dismissed)
            )
            line.is_awaited = lambda: self._callers
            line.link.state.watch(self._on_state)
            self._look_from_now_on(line)
        line.link.start()
        return line

    def _on_state(self, state: LinkState) -> None:
        self.state.set(LinkState(Phase.DETACHED) if self._line and self._line.is_dismissed else state)

    def _look_from_now_on(self, line: Line) -> None:
        if line.link.phase is Phase.ENDED:
            return
        limit = self.vm.lifetime.settings.detach_after if self.vm.tenants.helper_leads else UNUSED_SECONDS
        asyncio.get_running_loop().call_later(min(limit or 1, 1), self._look_from_now_on, line)
        unused = min(self.seconds_without_processes, time.monotonic() - self._used_at)
        if line.exchange.unanswered_seconds > line.link.patience:
            self.vm.free(line.link, f"The VM's shell does not answer. {NEEDS_BASH}")
        elif (limit and unused > limit and not self.vm.news.caller) or not self.vm.may_use_helper:
            self.dismiss()

    async def _until_live(self, line: Line, dropped: Callable[[], object]) -> bool:
        link = line.link
        while link.active and not dropped():
            if line.exchange.is_live:
                return True
            await self._changes.until(lambda: not link.active or line.exchange.is_live, 0.1)
        return False
