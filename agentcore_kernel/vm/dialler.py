"""Every dial of one VM: it waits for its turn, is signed and recorded, and only then goes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from agentcore_kernel.account.aws import LoginNeededError
from agentcore_kernel.base.caller import NobodyToAskError, current_caller
from agentcore_kernel.base.errors import CLOSED, AgentCoreError, LinkError
from agentcore_kernel.base.trace import trace
from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.vm.leftovers import Leftovers
from agentcore_kernel.vm.lifetime import Lifetime, Purpose, Turn, VmEvent, VmState
from agentcore_kernel.vm.news import News
from agentcore_kernel.vm.presence import Presence
from agentcore_kernel.vm.record import Record
from agentcore_kernel.vm.tenants import Dial, Tenants
from agentcore_kernel.wire.address import Address
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.dialling import open_socket
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.refusals import (
    RetryableError,
    ShellQuotaError,
    may_have_opened_shell,
    started_nothing,
)
from agentcore_kernel.wire.upgrade import Upgrade


@dataclass
class Dialler:
    lifetime: Lifetime
    record: Record
    tenants: Tenants
    leftovers: Leftovers
    news: News
    tasks: Tasks
    presence: Presence
    # Ends a shell that we can do without, and says whether it did.
    spare_shell: Callable[[], Awaitable[bool]] = field(init=False)
    # Those that signed the last dial.
    keys: object = None

    async def dial(self, link: Link) -> Connection:
        may_dial = partial(self._may_dial, Dial(link))
        address = replace(self.record.destination.address, shell_id=link.shell_id)
        if self.tenants.purpose_of(link) is Purpose.LEAD:
            self.tenants[link].check_doubts(self.tenants.timing.unproven)
            await self._make_room(link)
        while True:
            await self.tenants.wait(may_dial)
            upgrade = await self._sign(address)
            # Signing can take seconds, and a stop may have been made meanwhile.
            if may_dial():
                await self.record.refresh()
            with self.record.notes.dialling():
                if may_dial():
                    self.presence.check_free(link)
                    return await self._connect(link, upgrade, address)

    @asynccontextmanager
    async def calling_agent(self) -> AsyncIterator[None]:
        """The block begins once a link has shown that the VM runs. Make the call straight away."""
        may_dial = partial(self._may_dial, Dial())
        while True:
            await self.tenants.wait(may_dial)
            with self.record.notes.dialling():
                if may_dial():
                    yield
                    return

    async def _make_room(self, link: Link) -> None:
        if self.lifetime.state is VmState.NEW:
            self.leftovers.free_noted(but={each.shell_id for each in self.tenants})
            await self.leftovers.wait_while_going_well()
        # An earlier shell of the same id must be gone first, and its note must not cost us this one.
        await self.leftovers.wait(link.shell_id)
        self.record.notes.remove_leftover(link.shell_id)

    def _may_dial(self, dial: Dial) -> bool:
        """Raises if the answer is no for good."""
        # Which event a stop will be is not known until it returns.
        if self.record.notes.is_being_stopped():
            return False
        self.record.look_for_stop()
        is_wanted = dial.link in self.tenants if dial.link else self.tenants.has_lead
        turn = self.lifetime.turn_of(self.tenants.purpose_of(dial.link)) if is_wanted else Turn.NEVER
        if turn is Turn.NEVER:
            raise LinkError(self.lifetime.why_ended or (CLOSED if dial.link else "The shell lost its link."))
        return self.tenants.lets_go(dial, turn)

    async def _sign(self, address: Address) -> Upgrade:
        # A link outlives the call that started it.
        current_caller.set(self.news.caller)
        try:
            return await asyncio.to_thread(lambda: self.record.destination.auth().upgrade(address))
        except AgentCoreError as error:
            is_final = isinstance(error, LoginNeededError | NobodyToAskError)
            if is_final or self.lifetime.state in (VmState.NEW, VmState.STARTING):
                raise
            # The credentials' source has worked before, so it may be failing only for a moment.
            raise RetryableError(str(error)) from None

    async def _connect(self, link: Link, upgrade: Upgrade, address: Address) -> Connection:
        lifetime, tenant, timing = self.lifetime, self.tenants[link], self.tenants.timing
        state, existed, purpose = lifetime.state, tenant.may_exist, self.tenants.purpose_of(link)
        may_start_vm = purpose is Purpose.LEAD and not link.generation and state is not VmState.RUNNING
        if may_start_vm or state is VmState.NEW:
            self.news.expect_start()
        tenant.may_exist, tenant.dials, tenant.unproven = True, tenant.dials + 1, None
        self.keys = upgrade.keys
        lifetime.dial(self.record.presumed_owner)
        seconds = timing.upgrade if may_start_vm else timing.patience(link.unanswered_dials)
        trace("link %s: dials, and waits up to %g s", link.shell_id, seconds)
        try:
            socket = await open_socket(upgrade, address, seconds)
            tenant.unproven = Connection(socket, timing, self.tasks, may_be_starting=may_start_vm)
            return tenant.unproven
        except AgentCoreError as error:
            if lifetime.state is VmState.DROPPED and purpose is not Purpose.HELPER:
                lifetime.observe(VmEvent.LOST_SIGHT)
            if not may_have_opened_shell(error):
                tenant.may_exist, tenant.dials = existed, tenant.dials - 1
            if state is VmState.NEW and started_nothing(error) and not self.tenants.held_shells:
                lifetime.observe(VmEvent.DIAL_REFUSED)
                if not lifetime.may_run:
                    await self.record.withdraw()
            if (
                isinstance(error, ShellQuotaError)
                and tenant.purpose is Purpose.LEAD
                and await self.spare_shell()
            ):
                await self.leftovers.wait_while_going_well()
                raise RetryableError(str(error)) from None
            raise
