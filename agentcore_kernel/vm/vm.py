"""One client's VM: what its links show of it, its end, and its stop. lifetime.py has the rules."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from agentcore_kernel.base.errors import CLOSED, AgentCoreError, LinkError, ShellLostError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.waiting import Tasks, ignore
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.dialler import Dialler
from agentcore_kernel.vm.leftovers import Leftovers
from agentcore_kernel.vm.lifetime import GONE, Lifetime, Owner, Purpose, VmEvent, VmState
from agentcore_kernel.vm.news import News
from agentcore_kernel.vm.orphans import Order
from agentcore_kernel.vm.presence import Presence
from agentcore_kernel.vm.record import Record
from agentcore_kernel.vm.stopping import StopReport, stop_vm
from agentcore_kernel.vm.tenants import Tenant, Tenants
from agentcore_kernel.vm.watchdog import watchdog
from agentcore_kernel.wire.link import Link, Receiver
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.pacing import Timing

# Seconds between looks for a stop by another process.
LOOK_EVERY = 0.5

DROPPED = "The link to the VM dropped, so this may not have been done. Try again."


class Vm:
    def __init__(self, destination: Destination, lifetime: Lifetime, timing: Timing) -> None:
        self.destination, self.session_id = destination, destination.session_id
        self.lifetime, self.timing = lifetime, timing
        self.tasks, self.tenants = Tasks(self._on_task_failure), Tenants(timing)
        self.news = News(self.session_id, lifetime)
        self.record = Record(destination, lifetime, self.news, partial(self.end, VmEvent.STOPPED))
        open_to_free = partial(self.open_link, purpose=Purpose.FREEING)
        self.leftovers = Leftovers(self.record.notes, self.tasks, open_to_free)
        self._presence = Presence(self.record.notes, self.tenants, lifetime.role.user)
        self.dialler = Dialler(
            lifetime, self.record, self.tenants, self.leftovers, self.news, self.tasks, self._presence
        )
        self._looking: asyncio.TimerHandle | None = None
        lifetime.watchers.insert(0, self._on_change)

    @property
    def may_use_helper(self) -> bool:
        # A presigned URL opens one shell only.
        is_wanted = self.tenants.helper_leads or self.tenants.has_lead
        return is_wanted and not self.destination.settings.presigned_url

    def wake(self) -> None:
        """The user has asked for something. Only such an act may start a VM that has ended."""
        self.record.look_for_stop()
        self.news.listen()
        if not (self.lifetime.role.restarts or self.lifetime.may_run):
            self.destination.refuse_unmeant_start()
        self.lifetime.observe(VmEvent.USER_ACTS)
        if self.lifetime.state is VmState.RUNNING and self.record.is_due:
            self.tasks.start(self.record.refresh())

    def check_open(self) -> None:
        """Raises if the VM has ended and its user has not acted since, or if it is closed."""
        if self.lifetime.why_ended:
            raise ShellLostError(self.lifetime.why_ended)
        if self.lifetime.state in (VmState.CLOSING, VmState.CLOSED):
            raise LinkError(CLOSED)

    def open_link(self, shell_id: str, receive: Receiver = ignore, purpose: Purpose = Purpose.LEAD) -> Link:
        """A link that is yet to be started. If the VM ends, so does the link."""
        link = Link(shell_id, self.dialler.dial, self.timing, self.tasks, receive)
        self.tenants[link] = Tenant(purpose)
        link.state.watch(lambda _: self._on_link_state(link))
        return link

    def claim(self, link: Link) -> None:
        """The user has asked for this shell, whoever has it."""
        self.tenants[link].claimed_at = time.time()

    def confirm(self, link: Link, identity: str = "") -> None:
        """The shell on this connection is the one that we had, or its first."""
        if (tenant := self.tenants.get(link)) and link.connected:
            tenant.confirm(link.generation, identity)
            self.tenants.helper_leads &= tenant.purpose is not Purpose.LEAD
            self._on_link_state(link)

    def is_vouched_for(self, link: Link) -> bool:
        """Whether the service says that this connection has the shell that was last confirmed."""
        return bool(link.reconnected) and self.tenants[link].dials <= 1

    async def report_gone(
        self, link: Link, are_all_gone: Callable[..., Awaitable[bool]], *, may_be_anothers: bool = False
    ) -> None:
        """This connection has a new shell. Ends the link, and all others if the VM has ended."""
        self.tenants[link].may_exist = not may_be_anothers
        others = [self.tenants[other] for other in self.tenants.leads if other is not link]
        witnesses = [tenant.identity for tenant in others if tenant.may_exist]
        # Without an answer, each of the other links finds out for itself.
        if witnesses and not (all(witnesses) and await are_all_gone(*witnesses)):
            self.free(link, GONE)
        elif link in self.tenants:
            self.lifetime.find_other_vm()
            self.news.expect_start()
            self.end(VmEvent.FOUND_GONE)

    def end(self, event: VmEvent) -> None:
        """The VM was stopped, or found gone."""
        tenants = self.tenants.evict()
        self.lifetime.observe(event)
        for link, tenant in tenants.items():
            connection = link.halt(LinkState(Phase.ENDED, self.lifetime.why_ended or CLOSED))
            # A connection that has outlived our VM is to a new shell on the one that we found.
            if connection and tenant.may_exist and event is VmEvent.FOUND_GONE:
                self.leftovers.free(link.shell_id, connection)
            elif connection:
                connection.abort()
        self.lifetime.notify()

    def free(self, link: Link, reason: str) -> None:
        """Ends the link now, and its shell as soon as that can be done."""
        tenant = self.tenants.pop(link, None)
        connection = link.halt(LinkState(Phase.ENDED, reason))
        if tenant and tenant.may_exist:
            self.leftovers.free(link.shell_id, connection)
        elif connection:
            self.tasks.start(connection.close())
        if tenant:
            self._on_departure()

    def inherit(self, shell_ids: Iterable[str], own_start: float | None) -> None:
        """From a client that died: shells to free once the user asks for the VM, and when its own began."""
        if entry := self.destination.listed():
            self.record.entry = entry
            self.lifetime.owner = Owner.US if entry.started == own_start else Owner.OTHER
        for shell_id in shell_ids:
            self.record.notes.add_leftover(shell_id)
        self.lifetime.notify()

    async def stop(self) -> StopReport:
        await self.record.settle()
        report = await asyncio.to_thread(
            stop_vm, self.destination, was_reached=self.lifetime.may_run or self.destination.is_fresh
        )
        self.record.look_for_stop()
        return report

    async def close(self, keep: Link | None) -> None:
        """Ends every shell but that of `keep`, and stops the VM if we must.

        What can't be freed soon is freed in the background, or by the VM's next client.
        """
        self.record.look_for_stop()
        if self.record.is_shared():
            self.lifetime.disown()
        was_running, tenants = self.lifetime.state is VmState.RUNNING, self.tenants.evict()
        self.lifetime.observe(VmEvent.CLOSE)
        connections = {
            link: link.halt(LinkState(Phase.DETACHED if link is keep else Phase.ENDED, CLOSED))
            for link in tenants
        }
        # The stop comes first, since a dial to free a shell could start the VM again.
        try:
            if self.lifetime.must_stop:
                await self.stop()
        except AgentCoreError as error:
            self.news.announce(Notice(f"Session {self.session_id} is left to expire. {error}"))
        for link, connection in connections.items():
            if tenants[link].may_exist and link is not keep and self.lifetime.may_run:
                self.leftovers.free(link.shell_id, connection)
            elif connection:
                await connection.close()
        self.news.farewell()
        await self.record.sign_off(was_running)
        await self.leftovers.wait_while_going_well()
        self.tasks.start(self._finish_closing())

    async def _finish_closing(self) -> None:
        await self.leftovers.wait()
        self.lifetime.observe(VmEvent.ALL_FREED)

    def _on_change(self) -> None:
        order = Order(
            self.destination, dict(os.environ), self.dialler.keys, self.record.unseen_since, self.record.stops
        )
        self._presence.update()
        watchdog.guard(self, order if self.lifetime.must_stop else None)
        if self.lifetime.state is VmState.RUNNING:
            self.leftovers.free_noted(but={link.shell_id for link in self.tenants})
            if not self.lifetime.must_stop:
                self.record.learn_idle_limit(self.tasks)
        if not self._looking:
            self._looking = asyncio.get_running_loop().call_later(LOOK_EVERY, self._look_from_now_on)
        self.tenants.changes.notify()

    def _look_from_now_on(self) -> None:
        self.record.look_for_stop()
        goes_on = self.lifetime.state is not VmState.CLOSED and (self.tenants or self.lifetime.must_stop)
        call_later = asyncio.get_running_loop().call_later
        self._looking = call_later(LOOK_EVERY, self._look_from_now_on) if goes_on else None

    def _on_task_failure(self, error: BaseException) -> None:
        """Whatever waits on a link then fails, and doesn't hang. The user's next act starts afresh."""
        for link in list(self.tenants):
            if link.active:
                link.fail(error)

    def _on_link_state(self, link: Link) -> None:
        tenant, has_failed = self.tenants.get(link), link.state.value.next_try is not None
        is_confirmed = tenant is not None and link.connected and tenant.confirmed == link.generation
        if link is self.tenants.scout and (is_confirmed or has_failed or not link.active):
            self.tenants.scout = None
        self.tenants.changes.notify()
        self._presence.update()
        if not tenant:
            return
        if has_failed:
            tenant.note_drop()
        is_lead = self.tenants.purpose_of(link) is Purpose.LEAD
        if is_confirmed and is_lead:
            self.lifetime.observe(VmEvent.CONFIRMED)
        elif has_failed and link.generation and is_lead:
            was_silent = self.lifetime.unseen_seconds > 1.5 * self.timing.heartbeat
            self.lifetime.observe(VmEvent.LOST_SIGHT if was_silent else VmEvent.LINK_DROPPED)
            if not self.lifetime.role.redials:
                link.fail(LinkError(DROPPED))
        elif not link.active:
            tenant.may_exist &= link.phase is not Phase.TAKEN_OVER
            if link.phase is Phase.ENDED:
                del self.tenants[link]
            self._on_departure()

    def _on_departure(self) -> None:
        if not self.tenants.has_lead:
            self.lifetime.observe(VmEvent.LINK_LEFT)
        self.lifetime.notify()
