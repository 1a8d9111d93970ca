"""The owner of one VM. It alone dials it, as states.py allows, records it and stops it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from agentcore_kernel.account.aws import LoginNeededError
from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.caller import NobodyToAskError
from agentcore_kernel.base.errors import CLOSED, AgentCoreError, LinkError, ShellLostError
from agentcore_kernel.base.state_machine import StateMachine
from agentcore_kernel.base.trace import log, trace
from agentcore_kernel.base.waiting import Tasks, ignore
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.leftovers import Leftovers
from agentcore_kernel.vm.lifetime import PERMITS, VM_STEPS, Origin, Permit, Purpose, VmEvent, VmState
from agentcore_kernel.vm.listing import Listing
from agentcore_kernel.vm.permits import Dial, Permits
from agentcore_kernel.vm.stopping import stop_vm
from agentcore_kernel.vm.tenant import Tenant
from agentcore_kernel.wire.address import Address, new_shell_id
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.dialling import open_socket
from agentcore_kernel.wire.link import Link, Receiver
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.pacing import Timing
from agentcore_kernel.wire.refusals import RetryableError, may_have_opened_shell, started_nothing
from agentcore_kernel.wire.upgrade import Upgrade

# Seconds between looks for a stop by another process.
LOOK_EVERY = 0.5
# The service's default life for a VM with no connection.
IDLE_LIMIT = 15 * 60
# How long a close waits for its shells to be freed, and a first dial for other clients' leftovers.
FREEING_SECONDS = 10

STOPPED = "The VM was stopped."
GONE = "The shell is gone: it ended, or its VM did, while the link was down."


class Session:
    def __init__(
        self,
        destination: Destination,
        timing: Timing,
        origin: Origin | None,
        on_change: Callable[[], None],
        warn: Callable[[str], None],
    ) -> None:
        self.destination, self.session_id = destination, destination.session_id
        # Known from the first dial, unless an earlier client passes it on.
        self.origin = origin
        self.why_ended, self.stops_seen = "", 0
        self.tasks, self.helper = Tasks(self._on_task_failure), Helper(self, timing.retry_for)
        self.listing = Listing(destination, warn)
        self._timing, self._on_change = timing, on_change
        self._machine = StateMachine(f"session {self.session_id}", VM_STEPS, VmState.NEW)
        self._notes = VmNotes(destination.target, self.session_id)
        self._known_stops = self._notes.stops()
        self._leftovers = Leftovers(
            self._notes, self.tasks, lambda name: self._open(name, Purpose.FREEING, ignore)
        )
        self._tenants: dict[Link, Tenant] = {}
        self._permits, self._seen_at = Permits(self._shell_links, timing.redial), time.time()
        self._look_from_now_on()

    @property
    def state(self) -> VmState:
        return self._machine.state

    @property
    def may_run(self) -> bool:
        """Whether a VM that we have dialled may be running. Finding ours gone has started another."""
        return self.origin is not None

    @property
    def held_shells(self) -> list[str]:
        return [link.shell_id for link, tenant in self._tenants.items() if tenant.may_exist]

    def wake(self) -> None:
        self._look_for_stop()
        self._observe(VmEvent.USER_ACTS)
        if self.state is VmState.RUNNING and self.listing.is_due:
            self.tasks.start(self.listing.refresh())

    def check_open(self) -> None:
        if self.state is VmState.ENDED:
            raise ShellLostError(self.why_ended)
        if self.state in (VmState.CLOSING, VmState.CLOSED):
            raise LinkError(CLOSED)

    def open_link(self, shell_id: str, receive: Receiver) -> Link:
        return self._open(shell_id, Purpose.SHELL, receive)

    def open_helper_link(self, receive: Receiver) -> Link:
        return self._open(new_shell_id("helper"), Purpose.HELPER, receive)

    @asynccontextmanager
    async def calling_agent(self) -> AsyncIterator[None]:
        """The block begins once a shell has shown that the VM runs. Make the call straight away."""
        may_dial = partial(self._may_dial, Dial(Purpose.AGENT))
        while True:
            await self._permits.wait(may_dial)
            with self._notes.dialling():
                if may_dial():
                    yield
                    return

    def may_use_helper(self) -> bool:
        # A presigned URL opens one shell only.
        return not self.destination.settings.presigned_url and any(
            link.active for link in self._shell_links()
        )

    def confirm(self, link: Link, identity: str = "") -> None:
        if (tenant := self._tenants.get(link)) and link.connected:
            tenant.confirm(link.generation, identity)
            self._on_link_state(link)

    def is_vouched_for(self, link: Link) -> bool:
        return bool(link.reconnected) and self._tenants[link].dials <= 1

    async def report_gone(self, link: Link, *, may_be_anothers: bool = False) -> None:
        self._tenants[link].may_exist = not may_be_anothers
        others = [self._tenants[other] for other in self._shell_links() if other is not link]
        witnesses = [tenant.identity for tenant in others if tenant.may_exist]
        has_vm_ended = not witnesses
        # Without an answer, each of the other links finds out for itself.
        with suppress(NoAnswerError):
            if witnesses and all(witnesses):
                has_vm_ended = not await self.helper.survivors(*witnesses)
        if not has_vm_ended:
            self.free(link, GONE)
        elif self._machine.allows(VmEvent.FOUND_GONE):
            # Only a dial straight after the drop leaves nobody else the time to start the new VM.
            self.origin = self.origin if self.state is VmState.DROPPED else Origin.FOUND
            self._end(VmEvent.FOUND_GONE, GONE)

    def free(self, link: Link, reason: str) -> None:
        tenant = self._tenants.pop(link, None)
        connection = link.halt(LinkState(Phase.ENDED, reason))
        if tenant and tenant.may_exist:
            self._leftovers.free(link.shell_id, connection)
        elif connection:
            self.tasks.start(connection.close())
        if tenant:
            self._on_departure()

    def inherit(self, shell_ids: Iterable[str], started: float | None) -> None:
        """From a client that died: its entry's start, and shells to free once the user asks for the VM."""
        self.listing.started = started
        for shell_id in shell_ids:
            self._notes.add_leftover(shell_id)

    async def close(self, *, stop_if: Collection[Origin], keep: Link | None, may_dial: bool) -> None:
        """Ends every shell but that of `keep`, and stops a VM of those origins.

        What can't be freed soon is freed in the background or, without `may_dial`, by the VM's next client.
        """
        self._look_for_stop()
        links = dict(self._tenants)
        is_out_of_sight = self.state in (VmState.NEW, VmState.AWAY, VmState.OVERDUE)
        self._tenants.clear()
        self._observe(VmEvent.CLOSE if may_dial else VmEvent.LET_GO)
        connections = {
            link: link.halt(LinkState(Phase.DETACHED if link is keep else Phase.ENDED, CLOSED))
            for link in links
        }
        # The stop comes first, since a dial to free a shell could start the VM again.
        is_stopped = bool(stop_if) and await self._stop(stop_if, is_out_of_sight)
        for link, connection in connections.items():
            if links[link].may_exist and link is not keep and not is_stopped:
                self._leftovers.free(link.shell_id, connection)
            elif connection:
                await connection.close()
        await self._await_freeing()
        await self.listing.settle()
        self.tasks.start(self._finish_closing())

    async def _await_freeing(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._leftovers.wait_while_going_well(), FREEING_SECONDS)

    async def _stop(self, origins: Collection[Origin], is_out_of_sight: bool) -> bool:
        await self.listing.settle()
        if (
            self.origin in origins
            and is_out_of_sight
            and await self.listing.was_used_by_another(self._seen_at)
        ):
            self.origin = Origin.FOUND
            self._on_change()
        if self.origin is Origin.FOUND:
            log.warning(
                "Session %s is left to expire, since someone else may have started its VM.", self.session_id
            )
        if self.origin not in origins:
            return False
        try:
            await asyncio.to_thread(stop_vm, self.destination, was_reached=True)
        except AgentCoreError as error:
            log.warning("Session %s is left to expire. %s", self.session_id, error)
            return False
        self._look_for_stop()
        return True

    async def _finish_closing(self) -> None:
        await self._leftovers.wait()
        self._observe(VmEvent.ALL_FREED)

    def _observe(self, event: VmEvent) -> None:
        before = self.state
        if self._machine.allows(event):
            self._machine.take(event)
        if self.state is not before:
            if self.state is VmState.RUNNING:
                self._free_leftovers()
            self._permits.changes.notify()
            self._on_change()

    def _free_leftovers(self) -> None:
        self._leftovers.free_noted(but={link.shell_id for link in self._tenants})

    def _look_from_now_on(self) -> None:
        if self.state is not VmState.CLOSED:
            asyncio.get_running_loop().call_later(LOOK_EVERY, self._look_from_now_on)
            self._look_for_stop()
            if time.time() - self._seen_at > IDLE_LIMIT:
                self._observe(VmEvent.IDLE_LIMIT_PASSED)

    def _look_for_stop(self) -> None:
        if new_stops := self._notes.stops() - self._known_stops:
            self._known_stops |= new_stops
            self.origin, self.stops_seen = None, self.stops_seen + 1
            self.listing.start_over()
            self._end(VmEvent.STOPPED, STOPPED)

    def _end(self, event: VmEvent, reason: str) -> None:
        self.why_ended = reason
        tenants, self._tenants = self._tenants, {}
        self._observe(event)
        for link, tenant in tenants.items():
            connection = link.halt(LinkState(Phase.ENDED, reason))
            # A connection that has outlived our VM is to a new shell on the one that we found.
            if connection and tenant.may_exist and event is VmEvent.FOUND_GONE:
                self._leftovers.free(link.shell_id, connection)
            elif connection:
                connection.abort()
        self._on_change()

    def _on_task_failure(self, error: BaseException) -> None:
        """Whatever waits on a link then fails, and doesn't hang. The user's next act starts afresh."""
        for link in list(self._tenants):
            if link.active:
                link.fail(error)

    def _shell_links(self) -> list[Link]:
        return [link for link, tenant in self._tenants.items() if tenant.purpose is Purpose.SHELL]

    def _open(self, shell_id: str, purpose: Purpose, receive: Receiver) -> Link:
        link = Link(shell_id, self._dial, self._timing, self.tasks, receive)
        self._tenants[link] = Tenant(purpose)
        link.state.watch(lambda _: self._on_link_state(link))
        return link

    def _on_link_state(self, link: Link) -> None:
        tenant, has_failed = self._tenants.get(link), link.state.value.next_try is not None
        is_confirmed = tenant is not None and link.connected and tenant.confirmed == link.generation
        if link is self._permits.scout and (is_confirmed or has_failed or not link.active):
            self._permits.scout = None
        self._permits.changes.notify()
        if not tenant:
            return
        if has_failed:
            tenant.note_drop()
        if is_confirmed:
            self._seen_at = time.time()
            self._observe(VmEvent.CONFIRMED)
        elif has_failed and link.generation and tenant.purpose is Purpose.SHELL:
            was_silent = time.time() - self._seen_at > 1.5 * self._timing.heartbeat
            self._observe(VmEvent.LOST_SIGHT if was_silent else VmEvent.LINK_DROPPED)
        elif not link.active:
            tenant.may_exist &= link.phase is not Phase.TAKEN_OVER
            if link.phase is Phase.ENDED:
                del self._tenants[link]
            self._on_departure()

    def _on_departure(self) -> None:
        if not any(link.active for link in self._shell_links()):
            # Its connection would keep the VM billed.
            self.helper.dismiss()
            self._observe(VmEvent.LOST_SIGHT)
        self._on_change()

    async def _dial(self, link: Link) -> Connection:
        tenant = self._tenants[link]
        may_dial = partial(self._may_dial, Dial(tenant.purpose, link))
        address = replace(self.destination.address, shell_id=link.shell_id)
        if tenant.purpose is Purpose.SHELL:
            tenant.check_doubts(self._timing.unproven)
            await self._make_room(link)
        while True:
            await self._permits.wait(may_dial)
            upgrade = await self._sign(address)
            # Signing can take seconds, and a stop may have been made meanwhile.
            if self.listing.is_due and may_dial():
                await self.listing.refresh()
            with self._notes.dialling():
                if may_dial():
                    return await self._connect(link, tenant, upgrade, address)

    async def _sign(self, address: Address) -> Upgrade:
        try:
            return await asyncio.to_thread(lambda: self.destination.auth().upgrade(address))
        except AgentCoreError as error:
            if self.state in (VmState.NEW, VmState.STARTING) or isinstance(
                error, LoginNeededError | NobodyToAskError
            ):
                raise
            # The credentials' source has worked before, so it may be failing only for a moment.
            raise RetryableError(str(error)) from None

    async def _connect(self, link: Link, tenant: Tenant, upgrade: Upgrade, address: Address) -> Connection:
        was_new, origin, existed = self.state is VmState.NEW, self.origin, tenant.may_exist
        self.origin, tenant.may_exist = self.origin or self._first_origin(), True
        tenant.dials, tenant.unproven = tenant.dials + 1, None
        self._observe(VmEvent.DIAL_SENT)
        self._on_change()
        may_start_vm = (
            tenant.purpose is Purpose.SHELL and not link.generation and self.state is not VmState.RUNNING
        )
        seconds = self._timing.upgrade if may_start_vm else self._timing.patience(link.unanswered_dials)
        trace("link %s: dials, and waits up to %g s", link.shell_id, seconds)
        try:
            socket = await open_socket(upgrade, address, seconds)
            tenant.unproven = Connection(socket, self._timing, self.tasks, may_be_starting=may_start_vm)
            return tenant.unproven
        except AgentCoreError as error:
            if self.state is VmState.DROPPED and tenant.purpose is not Purpose.HELPER:
                self._observe(VmEvent.LOST_SIGHT)
            if not may_have_opened_shell(error):
                tenant.may_exist, tenant.dials = existed, tenant.dials - 1
            if was_new and started_nothing(error) and not self.held_shells:
                self.origin = origin
                self._observe(VmEvent.DIAL_REFUSED)
                if not self.may_run:
                    await self.listing.withdraw()
            raise

    async def _make_room(self, link: Link) -> None:
        if self.state is VmState.NEW:
            self._free_leftovers()
            await self._await_freeing()
        # An earlier shell of the same id must be gone first, and its note must not cost us this one.
        await self._leftovers.wait(link.shell_id)
        self._notes.remove_leftover(link.shell_id)

    def _first_origin(self) -> Origin:
        if self.listing.predates_us:
            return Origin.LISTED
        return Origin.STARTED if self.destination.is_fresh or self._known_stops else Origin.UNKNOWN

    def _may_dial(self, dial: Dial) -> bool:
        """Raises if the answer is no for good."""
        # Which event a stop will be is not known until it returns.
        if self._notes.is_being_stopped():
            return False
        self._look_for_stop()
        is_wanted = (
            dial.link in self._tenants if dial.link else any(link.active for link in self._shell_links())
        )
        if not is_wanted or (permit := PERMITS[self.state][dial.purpose]) is Permit.NO:
            other_reason = CLOSED if dial.link else "The shell lost its link."
            raise LinkError(self.why_ended if self.state is VmState.ENDED else other_reason)
        return self._permits.lets_go(dial, permit)
