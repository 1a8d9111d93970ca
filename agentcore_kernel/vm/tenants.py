"""A VM's links, what is known of the shell behind each, and whose turn it is to dial."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.base.waiting import Changes
from agentcore_kernel.vm.lifetime import Purpose, Turn
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.pacing import Timing

# Seconds: between the looks of a dial that waits.
LOOK_EVERY = 0.05
# How long ago a leading link may have spoken, for a dial that has seen no drop.
JUST_HEARD = 0.5

UNPROVEN = (
    "The link keeps dropping before the shell can be recognised. Each try may have started a new VM, "
    "so no more are made. Check the target's lifetime and logs, then run a cell or reconnect."
)


@dataclass
class Tenant:
    purpose: Purpose
    may_exist: bool = False
    identity: str = ""
    # When the user last asked for the shell, or we had it. It is not taken from a client with a later claim.
    claimed_at: float = 0
    # The link's generation at which the shell was last shown to be ours.
    confirmed: int = 0
    # Since then. After more than one, the shell that the service finds may be the work of our own dial.
    dials: int = 0
    # The open connection, until it has shown the shell to be ours.
    unproven: Connection | None = None
    # The connections that dropped unproven since then, each of which may have started a VM.
    _doubts: int = 0
    _doubted_seconds: float = 0

    def confirm(self, generation: int, identity: str) -> None:
        if generation != self.confirmed:
            self.claimed_at = time.time()
        self.identity, self.confirmed, self.dials = identity or self.identity, generation, 0
        self.unproven, self._doubts, self._doubted_seconds = None, 0, 0

    def note_drop(self) -> None:
        connection, self.unproven = self.unproven, None
        # One on which the service never spoke is a failed try, and the retry schedule bounds those.
        if connection and not connection.reconnected and connection.heard_at > connection.opened:
            self._doubts += 1
            self._doubted_seconds += time.monotonic() - connection.opened

    def check_doubts(self, seconds: float) -> None:
        """Raises, once, if VMs seem to end before we can tell that they are new.

        One drop may be chance. A burst of them is a poor link, which is why their time counts.
        """
        if self._doubts > 1 and self._doubted_seconds >= seconds:
            self._doubts, self._doubted_seconds = 0, 0
            raise LinkError(UNPROVEN)


@dataclass(frozen=True)
class Dial:
    """A call to the agent counts as one, though it has no link."""

    link: Link | None = None
    asked: float = field(default_factory=time.monotonic)


class Tenants(dict[Link, Tenant]):
    def __init__(self, timing: Timing) -> None:
        self.timing, self.changes = timing, Changes()
        # Whether the helper's link leads, for want of a shell of the user's.
        self.helper_leads = False
        # The link that is finding out whether the VM is still there.
        self.scout: Link | None = None
        self._scouting_since = 0.0

    @property
    def leads(self) -> list[Link]:
        """The links that show whether the VM runs."""
        return [link for link in self if self.purpose_of(link) is Purpose.LEAD]

    @property
    def has_lead(self) -> bool:
        return any(link.active for link in self.leads)

    @property
    def held_shells(self) -> list[str]:
        return [link.shell_id for link, tenant in self.items() if tenant.may_exist]

    def evict(self) -> dict[Link, Tenant]:
        tenants, self.helper_leads = dict(self), False
        self.clear()
        return tenants

    def purpose_of(self, link: Link | None) -> Purpose:
        purpose = self[link].purpose if link else Purpose.AGENT
        return Purpose.LEAD if purpose is Purpose.HELPER and self.helper_leads else purpose

    def lets_go(self, dial: Dial, turn: Turn) -> bool:
        match turn:
            case Turn.ALONE:
                # A scout that hangs must not hold up the rest.
                if not self.scout or time.monotonic() - self._scouting_since > self.timing.redial:
                    self.scout, self._scouting_since = dial.link, time.monotonic()
                return self.scout is dial.link
            case Turn.BESIDE:
                since = dial.asked if dial.link and dial.link.generation else dial.asked - JUST_HEARD
                return any(lead.has_spoken_since(since) for lead in self.leads)
        return turn is Turn.NOW

    async def wait(self, may_dial: Callable[[], bool]) -> None:
        if may_dial():
            return
        for lead in self.leads:
            lead.ping()
        while not await self.changes.until(may_dial, LOOK_EVERY):
            pass
