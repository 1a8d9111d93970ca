"""May we dial, and must we stop? Every surface has its answers from here. No I/O.

The service starts a VM for any dial whose session has none, and nothing but a dial tells whether one
is running. So we dial only for a user who asked, or with a reason to think that the VM is there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from agentcore_kernel.base.settings import ON_SUCCESS, Settings
from agentcore_kernel.base.state_machine import StateMachine

# The service's default life for a VM with no connection, in seconds.
USUAL_IDLE_LIMIT = 15 * 60

GONE = "The shell is gone: it ended, or its VM did, while the link was down."


@dataclass(frozen=True)
class Role:
    """All that differs between the surfaces."""

    user: str  # how other programs here know it
    stops_unasked: bool  # a VM to which the settings give no way back
    restarts: bool  # a session that was stopped from this machine
    redials: bool  # after a drop, or to free a shell


HOLDER = Role("terminal", stops_unasked=False, restarts=True, redials=True)  # its panel, or a kernel
PROGRAM = Role("program", stops_unasked=True, restarts=True, redials=True)
COMMAND = Role("command", stops_unasked=True, restarts=False, redials=True)
VISITOR = Role("files", stops_unasked=False, restarts=False, redials=False)  # a URL, or the sidebar


class Owner(Enum):
    """Who started the VM, as far as we can tell."""

    NOBODY = auto()  # we have dialled none, or it was stopped
    US = auto()  # we made up the id, or its last VM was stopped from this machine
    UNKNOWN = auto()  # the user gave an id that this machine doesn't know
    OTHER = auto()  # the session was on record before we came
    ANYONE = auto()  # ours ended unseen, so someone else may have started the one that is there


class VmState(Enum):
    NEW = auto()  # no dial has reached the service since the user asked
    STARTING = auto()
    RUNNING = auto()  # a shell of ours answers
    DROPPED = auto()  # a link has just dropped, perhaps because the VM ended
    AWAY = auto()  # for a while no link has shown that it runs
    OVERDUE = auto()  # for so long that it has probably expired
    ENDED = auto()
    CLOSING = auto()  # only shells that are left to free keep us here
    CLOSED = auto()


class VmEvent(Enum):
    """These are observations, so one that a state's row lacks changes nothing."""

    USER_ACTS = auto()
    DIAL_SENT = auto()
    DIAL_REFUSED = auto()
    CONFIRMED = auto()
    LINK_DROPPED = auto()
    LINK_LEFT = auto()
    LOST_SIGHT = auto()
    IDLE_LIMIT_PASSED = auto()
    FOUND_GONE = auto()
    STOPPED = auto()
    CLOSE = auto()
    ALL_FREED = auto()


class Purpose(Enum):
    """What a dial is for."""

    LEAD = auto()  # the cells' shell, a terminal, or a helper that has neither beside it
    HELPER = auto()
    FREEING = auto()  # ending a shell that was closed with no connection
    AGENT = auto()  # a call to the agent, which would start a VM as a link does


class Turn(Enum):
    """When a dial may go."""

    NOW = auto()
    ALONE = auto()  # one link at a time, until it has found out whether its shell is there
    BESIDE = auto()  # only while a leading link answers, since the VM is then running
    LATER = auto()  # not before we know that the VM is the one that we had
    NEVER = auto()


_MAY_RUN = {
    VmEvent.CONFIRMED: VmState.RUNNING,
    VmEvent.FOUND_GONE: VmState.ENDED,
    VmEvent.STOPPED: VmState.ENDED,
    VmEvent.CLOSE: VmState.CLOSING,
}
_OUT_OF_SIGHT = {VmEvent.LINK_LEFT: VmState.AWAY, VmEvent.LOST_SIGHT: VmState.AWAY}

STEPS: dict[VmState, dict[VmEvent, VmState]] = {
    VmState.NEW: {
        VmEvent.DIAL_SENT: VmState.STARTING,
        VmEvent.STOPPED: VmState.ENDED,
        VmEvent.CLOSE: VmState.CLOSED,
    },
    # Nothing shows yet that the VM runs, so a close dials for no shell.
    VmState.STARTING: _MAY_RUN | {VmEvent.DIAL_REFUSED: VmState.NEW, VmEvent.CLOSE: VmState.CLOSED},
    VmState.RUNNING: _MAY_RUN | _OUT_OF_SIGHT | {VmEvent.LINK_DROPPED: VmState.DROPPED},
    VmState.DROPPED: _MAY_RUN | _OUT_OF_SIGHT,
    VmState.AWAY: _MAY_RUN | {VmEvent.IDLE_LIMIT_PASSED: VmState.OVERDUE},
    VmState.OVERDUE: _MAY_RUN | {VmEvent.CLOSE: VmState.CLOSED},
    VmState.ENDED: {VmEvent.USER_ACTS: VmState.NEW, VmEvent.CLOSE: VmState.CLOSED},
    VmState.CLOSING: dict.fromkeys(
        [VmEvent.ALL_FREED, VmEvent.STOPPED, VmEvent.IDLE_LIMIT_PASSED], VmState.CLOSED
    ),
    VmState.CLOSED: {},
}

# The columns are those of Purpose: a lead, the helper, freeing, and the agent.
TURNS = {
    VmState.NEW: (Turn.NOW, Turn.BESIDE, Turn.NOW, Turn.LATER),
    VmState.STARTING: (Turn.NOW, Turn.BESIDE, Turn.NOW, Turn.LATER),
    VmState.RUNNING: (Turn.NOW, Turn.BESIDE, Turn.NOW, Turn.BESIDE),
    VmState.DROPPED: (Turn.ALONE, Turn.BESIDE, Turn.ALONE, Turn.LATER),
    VmState.AWAY: (Turn.ALONE, Turn.BESIDE, Turn.ALONE, Turn.LATER),
    VmState.OVERDUE: (Turn.ALONE, Turn.BESIDE, Turn.NEVER, Turn.LATER),
    VmState.ENDED: (Turn.NEVER, Turn.NEVER, Turn.NEVER, Turn.NEVER),
    VmState.CLOSING: (Turn.NEVER, Turn.NEVER, Turn.ALONE, Turn.NEVER),
    VmState.CLOSED: (Turn.NEVER, Turn.NEVER, Turn.NEVER, Turn.NEVER),
}


class Lifetime:
    def __init__(self, role: Role, settings: Settings, clock: Callable[[], float]) -> None:
        """`clock` must count a laptop's sleep."""
        self.role, self.settings = role, settings
        self.owner = self._owner_before_dial = Owner.NOBODY
        self.watchers: list[Callable[[], object]] = []
        # Whether the user has left the VM to run, as by a detach, and whether the run has failed.
        self.is_left = self.has_failed = False
        self.idle_limit: float = USUAL_IDLE_LIMIT
        self.seen_at, self._clock = clock(), clock
        self._machine = StateMachine("VM", STEPS, VmState.NEW)

    @property
    def state(self) -> VmState:
        state = self._machine.state
        return STEPS[state].get(VmEvent.IDLE_LIMIT_PASSED, state) if self.is_overdue else state

    @property
    def unseen_seconds(self) -> float:
        return self._clock() - self.seen_at

    @property
    def is_overdue(self) -> bool:
        return self.unseen_seconds > self.idle_limit

    @property
    def why_ended(self) -> str:
        if self.state is not VmState.ENDED:
            return ""
        return GONE if self.may_run else "The VM was stopped."

    @property
    def is_out_of_sight(self) -> bool:
        return self.state in (VmState.NEW, VmState.AWAY, VmState.OVERDUE, VmState.CLOSED)

    @property
    def may_run(self) -> bool:
        """Whether a VM that we have dialled may be running. Finding ours gone has started another."""
        return self.owner is not Owner.NOBODY

    @property
    def is_ours(self) -> bool:
        # A standing setting in the environment is no order to stop a session that an argument names.
        given = self.settings.given
        is_claimed = self.settings.stop_on_close and ("stop_on_close" in given or "session_id" not in given)
        return self.owner is Owner.US or (self.owner is Owner.UNKNOWN and bool(is_claimed))

    @property
    def wants_stop(self) -> bool:
        """Whether a VM of ours is not meant to outlive us."""
        wish = self.settings.stop_on_close
        if wish is None:
            wish = self.role.stops_unasked and not self.settings.names_vm
        return bool(wish) and not (self.is_left or self.settings.presigned_url)

    @property
    def is_kept_for_failure(self) -> bool:
        is_spared = self.has_failed and self.settings.stop_on_close == ON_SUCCESS
        return is_spared and self.wants_stop and self.is_ours

    @property
    def must_stop(self) -> bool:
        """Whether our end, however it comes, stops the VM."""
        return self.wants_stop and self.is_ours and not self.is_kept_for_failure

    def turn_of(self, purpose: Purpose) -> Turn:
        turn = dict(zip(Purpose, TURNS[self.state], strict=True))[purpose]
        is_worth_no_dial = purpose is Purpose.FREEING and not self.role.redials
        return Turn.NEVER if is_worth_no_dial and turn is Turn.ALONE else turn

    def dial(self, presumed: Owner) -> None:
        """`presumed` has started the VM, unless we know better."""
        if self.state is VmState.NEW:
            self._owner_before_dial = self.owner
            self.owner = self.owner if self.may_run else presumed
        self.observe(VmEvent.DIAL_SENT)
        self.notify()

    def find_other_vm(self) -> None:
        """On a reconnect. Only one straight after the drop leaves nobody else the time to start it."""
        if self.state is not VmState.DROPPED:
            self.disown()

    def disown(self) -> None:
        if self.is_ours:
            self.owner = Owner.ANYONE
            self.notify()

    def observe(self, event: VmEvent) -> None:
        if self.state is not self._machine.state:
            self._machine.take(VmEvent.IDLE_LIMIT_PASSED)
        before = self._machine.state
        if event is VmEvent.STOPPED:
            self.owner = Owner.NOBODY
        if not self._machine.allows(event):
            return
        if event is VmEvent.DIAL_REFUSED:
            self.owner = self._owner_before_dial
        if event is VmEvent.CONFIRMED or (before is VmState.RUNNING and event is not VmEvent.LOST_SIGHT):
            self.seen_at = self._clock()
        self._machine.take(event)
        if self._machine.state is not before:
            self.notify()

    def notify(self) -> None:
        """Any of the answers may have changed."""
        for watcher in self.watchers:
            watcher()
