"""What we know of the shell and of an interrupt, and every step that either can take.

The service never acknowledges input, so the shell decides what ran. It issues a ticket whenever it
is idle, and runs only a whole launch with its newest ticket. We type a launch only in IDLE. Every
step that leaves us unsure leads to UNKNOWN, where the shell is poked until it issues a new ticket
and says what it ran last. That settles the launch for good, since its ticket is then worthless.
"""

from enum import Enum, auto


class ShellState(Enum):
    BOOTING = auto()  # our scripts are not known to be in it yet
    IDLE = auto()  # we hold its newest ticket
    SENT = auto()  # a launch is on its way
    RUNNING = auto()  # it has started a launch, ours or another client's
    TIDYING = auto()  # our cell has its result, and the next ticket is due
    UNKNOWN = auto()  # it may be idle or busy
    LOST = auto()


class ShellStep(Enum):
    BOOT = auto()  # it has answered our scripts with its first ticket
    ATTACH = auto()  # it had our scripts already
    LAUNCH = auto()
    IDLE_MARK = auto()
    START_MARK = auto()
    END_MARK = auto()
    RECONNECT = auto()
    UNSURE = auto()  # output was lost, or an interrupt may have torn a launch or a mark
    LOSE = auto()


class InterruptState(Enum):
    NONE = auto()
    WANTED = auto()  # Ctrl-C is yet to be typed on this connection
    TYPED = auto()


class InterruptStep(Enum):
    REQUEST = auto()
    TYPE = auto()
    RECONNECT = auto()
    SETTLE = auto()  # what was running has ended


_ONCE_BOOTED = {
    ShellStep.IDLE_MARK: ShellState.IDLE,
    ShellStep.START_MARK: ShellState.RUNNING,
    ShellStep.RECONNECT: ShellState.UNKNOWN,
    ShellStep.UNSURE: ShellState.UNKNOWN,
    ShellStep.LOSE: ShellState.LOST,
}

SHELL_STEPS: dict[ShellState, dict[ShellStep, ShellState]] = {
    ShellState.BOOTING: {
        ShellStep.BOOT: ShellState.IDLE,
        ShellStep.ATTACH: ShellState.UNKNOWN,
        ShellStep.LOSE: ShellState.LOST,
    },
    ShellState.IDLE: _ONCE_BOOTED | {ShellStep.LAUNCH: ShellState.SENT},
    ShellState.SENT: _ONCE_BOOTED,
    # Its end will be in the output that we catch up with, so a running command is not poked.
    ShellState.RUNNING: _ONCE_BOOTED
    | {ShellStep.RECONNECT: ShellState.RUNNING, ShellStep.END_MARK: ShellState.TIDYING},
    ShellState.TIDYING: _ONCE_BOOTED,
    ShellState.UNKNOWN: _ONCE_BOOTED,
    ShellState.LOST: {ShellStep.LOSE: ShellState.LOST},
}

INTERRUPT_STEPS: dict[InterruptState, dict[InterruptStep, InterruptState]] = {
    InterruptState.NONE: {
        InterruptStep.REQUEST: InterruptState.WANTED,
        InterruptStep.RECONNECT: InterruptState.NONE,
        InterruptStep.SETTLE: InterruptState.NONE,
    },
    InterruptState.WANTED: {
        InterruptStep.REQUEST: InterruptState.WANTED,
        InterruptStep.TYPE: InterruptState.TYPED,
        InterruptStep.RECONNECT: InterruptState.WANTED,
        InterruptStep.SETTLE: InterruptState.NONE,
    },
    InterruptState.TYPED: {
        InterruptStep.REQUEST: InterruptState.TYPED,
        # The key may have been lost with the connection.
        InterruptStep.RECONNECT: InterruptState.WANTED,
        InterruptStep.SETTLE: InterruptState.NONE,
    },
}
