"""One of a process's two output streams, and when to hold it back on the VM."""

from collections.abc import Callable

from agentcore_kernel.helper.backlog import Backlog
from agentcore_kernel.helper.messages import Verb

# It is held back once this much has come that nobody was waiting for.
HOLD_AFTER = 2 * 1024 * 1024


class Output:
    """A slow reader holds its stream back. One with no reader flows while its process is waited for in any
    way, since the process might otherwise never get to what is awaited.
    """

    def __init__(self, order: Callable[[Verb], None]) -> None:
        self.backlog = Backlog()
        self.has_ended = False
        # Those who mean to read it, and those who now wait for more of it.
        self.readers = self.waiters = 0
        self._order = order
        self._unasked = 0

    def is_wanted(self, is_process_awaited: bool) -> bool:
        return bool(self.waiters or (is_process_awaited and not self.readers))

    def note_unwanted(self, size: int) -> None:
        self._unasked += size
        if self._unasked - size < HOLD_AFTER <= self._unasked:
            self._order(Verb.HOLD)

    def let_flow(self) -> None:
        if self._unasked >= HOLD_AFTER:
            self._order(Verb.GO)
        self._unasked = 0
