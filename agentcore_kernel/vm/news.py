"""What a VM's user is told of it, and through which call."""

from collections import deque

from agentcore_kernel.base.caller import Caller, attend, current_caller
from agentcore_kernel.base.events import Arrival, Notice
from agentcore_kernel.vm.lifetime import Lifetime, Owner

KEPT_NOTICES = 20


class News:
    """It goes to the oldest call that still waits on the VM, or else to the next."""

    def __init__(self, session_id: str, lifetime: Lifetime) -> None:
        # Whether a dial may have started a VM, and the user has yet to hear of it.
        self.is_due = False
        self._session_id, self._lifetime = session_id, lifetime
        # As that dial found things.
        self._is_first = self._was_recent = False
        self._callers: list[Caller] = []
        self._kept: deque[Notice | Arrival] = deque(maxlen=KEPT_NOTICES)

    @property
    def caller(self) -> Caller | None:
        return next((caller for caller in self._callers if caller.is_open), None)

    @property
    def replacement(self) -> Notice:
        return Notice(f"The VM of session {self._session_id} had ended. This is a new VM, without its files.")

    def listen(self) -> None:
        """The current call waits on the VM from now on."""
        self._callers = [each for each in [*self._callers, current_caller.get()] if each and each.is_open]
        while self._kept and self.caller:
            self.tell(self._kept.popleft())

    def tell(self, event: Notice | Arrival) -> None:
        (caller.tell if (caller := self.caller) else self._kept.append)(event)

    def expect_start(self) -> None:
        self._is_first = not self._lifetime.may_run or (self._is_first and self.is_due)
        self.is_due, self._was_recent = True, not self._lifetime.is_overdue

    def announce(self, event: Notice | Arrival) -> None:
        self.is_due = False
        self.tell(event)

    def arrival(self, *, with_shell: bool) -> str:
        session, owner = f"session {self._session_id}", self._lifetime.owner
        shell = ", with a new shell" if with_shell else ""
        if owner is Owner.US and self._is_first:
            return f"Started a new VM{shell}, as {session}."
        if owner is Owner.UNKNOWN and self._is_first:
            opening = f"This is a new shell, in {session}" if with_shell else f"This is {session}"
            return f"{opening}. AWS doesn't say whether its VM was already running, so it may be a new VM."
        return f"Joined {session}{shell}. If its VM had expired, this is a new VM."

    def meet_helper(self, is_new_vm: bool | None, *, leads: bool, has_lost_one: bool) -> None:
        """Fingerprints that differ prove a new VM. Those that are alike count only with no other doubt."""
        if is_new_vm:
            self.announce(self.replacement)
        elif leads and (has_lost_one or (self.is_due and (is_new_vm is None or not self._was_recent))):
            self.announce(Arrival(self.arrival(with_shell=False)))
        self.is_due &= not leads

    def farewell(self) -> None:
        lifetime, name = self._lifetime, self._session_id
        stop = f"To end it now: agentcore-kernel stop {name}"
        was_ordered = lifetime.role.stops_unasked and "stop_on_close" in lifetime.settings.given
        if lifetime.owner is Owner.ANYONE and lifetime.wants_stop:
            why = "since someone else may have started its VM"
            self.announce(Notice(f"Session {name} is left to expire, {why}. {stop}"))
        elif lifetime.owner is Owner.OTHER and lifetime.wants_stop and was_ordered:
            self.announce(Notice(f"Session {name} is left running, since it was there before. {stop}"))
        elif self.is_due and lifetime.may_run:
            self.announce(Notice(f"A new VM may have been started, as session {name}. {stop}"))
        # No call will come for these.
        while self._kept:
            attend(self._kept.popleft())


def how_to_enter(session_id: str, unless: str = "") -> str:
    return (
        f"The run has failed, so session {session_id} is kept{unless}. To enter its VM, or end it:\n"
        f"  agentcore-kernel shell --session-id {session_id}\n"
        f"  agentcore-kernel exec --session-id {session_id} -- COMMAND\n"
        f"  %agentcore connect --session-id {session_id}\n"
        f"  agentcore-kernel stop {session_id}"
    )
