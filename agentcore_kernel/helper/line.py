"""One helper in a shell of its own: the link that carries its exchange, and what that shows of the VM."""

from collections.abc import Callable

from agentcore_kernel.base.bash_text import WHICH_BASH, WRONG_SHELL, is_wrong_shell, loading_lines
from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.base.waiting import Changes, ignore, never
from agentcore_kernel.helper.delivery import Greeted
from agentcore_kernel.helper.exchange import Exchange
from agentcore_kernel.helper.starter import login_command
from agentcore_kernel.vm.lifetime import Purpose, VmEvent
from agentcore_kernel.vm.vm import Vm
from agentcore_kernel.wire.address import new_shell_id
from agentcore_kernel.wire.link import LinkEvent, Opened
from agentcore_kernel.wire.link_state import LinkState, Phase

# Enough for a mark that comes in two frames.
_TAIL = 100
STATUS_SECONDS = 2


class Line:
    def __init__(self, vm: Vm, changes: Changes, has_lost_one: bool) -> None:
        """`has_lost_one` says that the last helper ended, and not at our wish."""
        self.link = vm.open_link(new_shell_id("helper"), self._receive, Purpose.HELPER)
        self.exchange = Exchange(self, vm.timing.retry_for, changes)
        self.has_met = self.is_dismissed = False
        # Whether someone waits to reach it, and what such a one types behind the first hello.
        self.is_awaited: Callable[[], object] = never
        self.start_early: Callable[[Exchange], None] = ignore
        self._vm, self._has_lost_one = vm, has_lost_one
        self._is_first_shell, self._tail = True, b""
        self.link.is_busy = lambda: bool(self.exchange.processes)
        self.link.state.watch(self._on_state)

    @property
    def round_trip(self) -> float:
        return self.link.quickest_round_trip

    @property
    def _leads(self) -> bool:
        return self._vm.tenants.helper_leads

    def type(self, keys: bytes) -> None:
        self.link.send(keys)

    def type_hello(self, keys: bytes) -> None:
        self.link.send(WHICH_BASH + loading_lines(login_command()) + keys)

    def meet(self, greeted: Greeted) -> bool:
        vm, may_have_had_orders = self._vm, self.has_met or not self._is_first_shell
        is_replaced = greeted.is_new_helper and self.has_met
        if is_replaced or not self.has_met:
            is_new_vm = vm.record.shows_new_vm(greeted.fingerprint.encode(), vm.tasks)
            if is_new_vm and is_replaced and self._leads:
                vm.lifetime.find_other_vm()
            vm.news.meet_helper(is_new_vm, leads=self._leads, has_lost_one=is_replaced or self._has_lost_one)
        self.has_met = True
        if is_replaced and self._leads and not self.is_awaited():
            # Our dial may have started a VM, and a connection would keep it billed.
            vm.end(VmEvent.FOUND_GONE)
        vm.confirm(self.link)
        return greeted.is_new_helper and may_have_had_orders

    def _receive(self, event: LinkEvent) -> None:
        if isinstance(event, Opened):
            self._vm.tasks.start(self._greet(self.link.generation))
        elif isinstance(event, bytes):
            if not self.has_met and is_wrong_shell(self._tail + event):
                self._vm.free(self.link, WRONG_SHELL)
            self._tail = event[-_TAIL:]
            self.exchange.receive(event)

    async def _greet(self, generation: int) -> None:
        link = self.link
        await link.await_greeting()
        if self.exchange.processes and not self.has_met:
            # The service's word may follow the replay, and an early order depends on it.
            await link.changes.until(lambda: link.reconnected is not None, STATUS_SECONDS)
        if link.connected and link.generation == generation:
            self._is_first_shell &= generation == 1 or self._vm.is_vouched_for(link)
            if self._is_first_shell:
                self._vm.confirm(link)
            self.exchange.connect()
            # After a drop, only the service's word could show that such an order has not run.
            if generation == 1 and self._leads and link.reconnected is not None:
                self.start_early(self.exchange)

    def _on_state(self, state: LinkState) -> None:
        exchange = self.exchange
        if state.phase is not Phase.CONNECTED:
            exchange.disconnect()
        if state.phase is Phase.ENDED:
            exchange.lose_all(state.detail)
        elif not state.active:
            cause = state.detail or "The link was given up."
            exchange.abandon_all(LinkError(f"{cause} The process's fate is unknown."))
        elif state.phase is Phase.RECONNECTING and not (
            self._leads or self.is_awaited() or exchange.processes
        ):
            self.link.detach()
