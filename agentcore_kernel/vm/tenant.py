"""What a session knows of the shell behind one of its links."""

import time
from dataclasses import dataclass

from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.vm.lifetime import Purpose
from agentcore_kernel.wire.connection import Connection

UNPROVEN = (
    "The link keeps dropping before the shell can be recognised. Each try may have started a new VM, "
    "so no more are made. Check the target's lifetime and logs, then run a cell or reconnect."
)


@dataclass
class Tenant:
    purpose: Purpose
    may_exist: bool = False
    identity: str = ""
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
