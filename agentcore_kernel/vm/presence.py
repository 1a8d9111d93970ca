"""Whether a VM runs, and who uses it, as all the clients on this machine know it. It dials nothing.

Each client keeps a note of each of its active links, under a lock that ends with its process.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.account.vm_notes import Use, VmNotes
from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.vm.lifetime import USUAL_IDLE_LIMIT, Purpose
from agentcore_kernel.vm.tenants import Tenants
from agentcore_kernel.wire.link import Link
from agentcore_kernel.wire.link_state import Phase

IN_USE = (
    "Another client on this machine is using this shell, so it was left to that one. "
    "Run `%agentcore reconnect` to take it back."
)


class Life(StrEnum):
    """Of a recorded session's VM. Only a link can show that it runs."""

    RUNNING = "running"
    IDLE = "probably running"
    EXPIRED = "probably expired"


@dataclass(frozen=True)
class Standing:
    uses: list[Use]
    # Since a link last showed that it runs, and from now until its idle limit.
    unseen_seconds: float
    seconds_left: float

    @classmethod
    def of(cls, record: SessionRecord) -> "Standing":
        notes = VmNotes(record.target, record.session_id)
        unseen = time.time() - max(record.last_used, notes.seen_at())
        return cls(notes.uses(), unseen, (record.idle_limit or USUAL_IDLE_LIMIT) - unseen)

    @property
    def connected(self) -> list[Use]:
        return [use for use in self.uses if use.phase == Phase.CONNECTED]

    @property
    def life(self) -> Life:
        return Life.RUNNING if self.connected else Life.IDLE if self.seconds_left > 0 else Life.EXPIRED


class Presence:
    """One client's notes."""

    def __init__(self, notes: VmNotes, tenants: Tenants, user: str) -> None:
        self._notes, self._tenants, self._user = notes, tenants, user
        self._releases: dict[Use, Callable[[], None]] = {}

    def update(self) -> None:
        uses = {
            Use(link.phase, tenant.claimed_at, os.getpid(), self._user, link.shell_id)
            for link, tenant in self._tenants.items()
            if link.active and tenant.purpose is not Purpose.FREEING
        }
        if any(use.phase == Phase.CONNECTED for use in (*uses, *self._releases)):
            self._notes.note_seen()
        self._releases |= {use: self._notes.hold(use) for use in uses - self._releases.keys()}
        for use in self._releases.keys() - uses:
            self._releases.pop(use)()

    def check_free(self, link: Link) -> None:
        """Before a dial, which would take the shell from whoever has it. The latest claim counts."""
        tenant = self._tenants[link]
        if any(use.since > tenant.claimed_at for use in self._notes.uses(link.shell_id)):
            # Nor is it ours to end.
            tenant.may_exist = False
            self._notes.remove_leftover(link.shell_id)
            raise LinkError(IN_USE)
