"""What we know of a VM, and who may dial it.

The service starts a VM for any dial whose session has none, and nothing but a dial tells whether one
is running. So we dial only for a user who asked, or with a reason to think that the VM is there.
"""

from enum import Enum, auto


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
    LOST_SIGHT = auto()
    IDLE_LIMIT_PASSED = auto()
    FOUND_GONE = auto()
    STOPPED = auto()
    CLOSE = auto()
    LET_GO = auto()  # a close that is worth no dial
    ALL_FREED = auto()


class Purpose(Enum):
    """What a dial is for."""

    SHELL = auto()  # the cells' shell, or a terminal
    HELPER = auto()
    FREEING = auto()  # ending a shell that was closed with no connection
    AGENT = auto()  # a call to the agent, which would start a VM as a link does


class Permit(Enum):
    YES = auto()
    ALONE = auto()  # one link at a time, until it has found out whether its shell is there
    BESIDE = auto()  # only while a shell's link answers, since the VM is then running
    LATER = auto()  # not before we know that the VM is the one that we had
    NO = auto()


class Origin(Enum):
    """Who started the VM, as far as we can tell."""

    STARTED = auto()  # we did: we made up the id, or its last VM was stopped from this machine
    STARTED_EARLIER = auto()  # an earlier client of the same kernel did
    LISTED = auto()  # the session was on record before we came
    UNKNOWN = auto()  # the user gave an id that this machine doesn't know
    FOUND = auto()  # ours ended unseen, so anyone may have started the one that we found


_MAY_RUN = {
    VmEvent.CONFIRMED: VmState.RUNNING,
    VmEvent.FOUND_GONE: VmState.ENDED,
    VmEvent.STOPPED: VmState.ENDED,
    VmEvent.CLOSE: VmState.CLOSING,
    VmEvent.LET_GO: VmState.CLOSED,
}

VM_STEPS: dict[VmState, dict[VmEvent, VmState]] = {
    VmState.NEW: {
        VmEvent.DIAL_SENT: VmState.STARTING,
        VmEvent.STOPPED: VmState.ENDED,
        VmEvent.CLOSE: VmState.CLOSED,
        VmEvent.LET_GO: VmState.CLOSED,
    },
    # Nothing shows yet that the VM runs, so a close dials for no shell.
    VmState.STARTING: _MAY_RUN | {VmEvent.DIAL_REFUSED: VmState.NEW, VmEvent.CLOSE: VmState.CLOSED},
    VmState.RUNNING: _MAY_RUN | {VmEvent.LINK_DROPPED: VmState.DROPPED, VmEvent.LOST_SIGHT: VmState.AWAY},
    VmState.DROPPED: _MAY_RUN | {VmEvent.LOST_SIGHT: VmState.AWAY},
    VmState.AWAY: _MAY_RUN | {VmEvent.IDLE_LIMIT_PASSED: VmState.OVERDUE},
    VmState.OVERDUE: _MAY_RUN | {VmEvent.CLOSE: VmState.CLOSED},
    VmState.ENDED: {
        VmEvent.USER_ACTS: VmState.NEW,
        VmEvent.CLOSE: VmState.CLOSED,
        VmEvent.LET_GO: VmState.CLOSED,
    },
    VmState.CLOSING: {
        VmEvent.ALL_FREED: VmState.CLOSED,
        VmEvent.STOPPED: VmState.CLOSED,
        VmEvent.IDLE_LIMIT_PASSED: VmState.CLOSED,
    },
    VmState.CLOSED: {},
}


def _row(*permits: Permit) -> dict[Purpose, Permit]:
    return dict(zip(Purpose, permits, strict=True))


# The columns are a shell, the helper, freeing, and the agent.
PERMITS: dict[VmState, dict[Purpose, Permit]] = {
    VmState.NEW: _row(Permit.YES, Permit.BESIDE, Permit.YES, Permit.LATER),
    VmState.STARTING: _row(Permit.YES, Permit.BESIDE, Permit.YES, Permit.LATER),
    VmState.RUNNING: _row(Permit.YES, Permit.BESIDE, Permit.YES, Permit.BESIDE),
    VmState.DROPPED: _row(Permit.ALONE, Permit.BESIDE, Permit.ALONE, Permit.LATER),
    VmState.AWAY: _row(Permit.ALONE, Permit.BESIDE, Permit.ALONE, Permit.LATER),
    VmState.OVERDUE: _row(Permit.ALONE, Permit.BESIDE, Permit.NO, Permit.LATER),
    VmState.ENDED: _row(Permit.NO, Permit.NO, Permit.NO, Permit.NO),
    VmState.CLOSING: _row(Permit.NO, Permit.NO, Permit.ALONE, Permit.NO),
    VmState.CLOSED: _row(Permit.NO, Permit.NO, Permit.NO, Permit.NO),
}
