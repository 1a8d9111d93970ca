"""What each permit of states.py means: whether a dial that has it may go now."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from agentcore_kernel.base.waiting import Changes
from agentcore_kernel.vm.lifetime import Permit, Purpose
from agentcore_kernel.wire.link import Link

# Seconds: between the looks of a dial that waits.
LOOK_EVERY = 0.05
# How long ago a shell's link may have spoken, for a dial that has seen no drop.
JUST_HEARD = 0.5


@dataclass(frozen=True)
class Dial:
    """A call to the agent counts as one, though it has no link."""

    purpose: Purpose
    link: Link | None = None
    asked: float = field(default_factory=time.monotonic)


class Permits:
    def __init__(self, shell_links: Callable[[], list[Link]], scouting_seconds: float) -> None:
        self.changes = Changes()
        # The link that is finding out whether the VM is still there.
        self.scout: Link | None = None
        self._shell_links, self._scouting_seconds, self._scouting_since = shell_links, scouting_seconds, 0.0

    def lets_go(self, dial: Dial, permit: Permit) -> bool:
        match permit:
            case Permit.ALONE:
                # A scout that hangs must not hold up the rest.
                if not self.scout or time.monotonic() - self._scouting_since > self._scouting_seconds:
                    self.scout, self._scouting_since = dial.link, time.monotonic()
                return self.scout is dial.link
            case Permit.BESIDE:
                since = dial.asked if dial.link and dial.link.generation else dial.asked - JUST_HEARD
                return any(shell.has_spoken_since(since) for shell in self._shell_links())
        return permit is Permit.YES

    async def wait(self, may_dial: Callable[[], bool]) -> None:
        if may_dial():
            return
        for shell in self._shell_links():
            shell.ping()
        while not await self.changes.until(may_dial, LOOK_EVERY):
            pass
