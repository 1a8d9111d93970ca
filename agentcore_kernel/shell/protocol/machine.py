"""Our half of the dialogue with bash/gate.bash. states.py has the theory."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from agentcore_kernel.base.bash_text import CLEAR_LINE
from agentcore_kernel.base.events import Background, Notice
from agentcore_kernel.base.state_machine import IllegalStepError, StateMachine
from agentcore_kernel.base.trace import trace
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.marks import End, Gap, Idle, Item, Kind, NamedMark, Start
from agentcore_kernel.shell.protocol.states import (
    INTERRUPT_STEPS,
    SHELL_STEPS,
    InterruptState,
    InterruptStep,
    ShellState,
    ShellStep,
)

CTRL_C = b"\x03"
# Lets a person type commands at the gate, from another client.
UNLOCK = "__ack_open=1"
USED_BY_ANOTHER = "Another client has used this shell, so its variables and directory may have changed."
REPAIRED = (
    "The shell's state had stalled it, so bash was started again, with its variables, functions and "
    "directory. An alias of a keyword, and a read-only flag that was in the way, are gone."
)
ANOTHERS_OUTPUT = "This is the output of the other client's commands:"


@dataclass(frozen=True)
class Finished:
    exit_code: int
    cwd: str


@dataclass(frozen=True)
class NeverRan:
    """The launch was interrupted before it ran, and never will."""


@dataclass(frozen=True)
class Overtaken:
    """Another client has used the shell since the launch, whose result can't be known."""


@dataclass(frozen=True)
class Unproved:
    """The gate took the cell, but nothing shows that all of it was started. Its exit code says nothing."""


@dataclass(frozen=True)
class Stalled:
    """The feeder has given the shell up."""


@dataclass(frozen=True)
class Replaced:
    """The marks come from another shell than ours."""


# Each launch that is submitted, and not abandoned, gets its output and then one verdict.
Output = bytes | NamedMark | Gap
Verdict = Finished | NeverRan | Overtaken | Unproved
ProtocolEvent = Output | Verdict | Background | Notice | Stalled | Replaced


class _Purpose(Enum):
    AWAITED = auto()  # its caller gets its output and verdict
    ABANDONED = auto()  # a cell that nobody waits for: the next cell shows its output and its end
    HIDDEN = auto()  # its output is of no use, or may be the echo of a stray password
    UNLOCKING = auto()


class _LastUser(Enum):
    WE = auto()
    ANOTHER = auto()
    ANOTHER_WITH_OUTPUT = auto()


@dataclass
class _Attempt:
    """A launch that has been typed, and is not settled."""

    ticket: int
    purpose: _Purpose
    started: bool = False
    # Output that went missing before we saw the start, which may have been in it.
    gap: Gap | None = None


class ShellProtocol:
    def __init__(self, token: str, name: str) -> None:
        self.last_idle: Idle | None = None
        self._token, self._name = token, name
        self._shell = StateMachine(f"shell {name}", SHELL_STEPS, ShellState.BOOTING)
        self._interrupt = StateMachine(f"interrupt {name}", INTERRUPT_STEPS, InterruptState.NONE)
        self._submitted: Launch | None = None
        self._attempt: _Attempt | None = None
        self._last_user = _LastUser.WE
        # Stray input before the gate is inert, but could tear a launch or turn echo on.
        self._is_littered = False
        # The last launch whose result a client has shown, when we attach.
        self._shown_before = 0

    @property
    def state(self) -> ShellState:
        return self._shell.state

    @property
    def interrupt_state(self) -> InterruptState:
        return self._interrupt.state

    @property
    def has_attempt(self) -> bool:
        """Whether a launch of ours has been typed, and is not settled."""
        return self._attempt is not None

    @property
    def is_submitted(self) -> bool:
        return self._submitted is not None

    @property
    def is_typed(self) -> bool:
        """Whether the submitted launch may be running."""
        return bool(self._attempt and self._attempt.purpose is _Purpose.AWAITED)

    @property
    def is_started(self) -> bool:
        return bool(self.is_typed and self._attempt and self._attempt.started)

    @property
    def ticket(self) -> int | None:
        """That of our launch that is not settled."""
        return self._attempt.ticket if self._attempt else None

    @property
    def is_tidying(self) -> bool:
        return self.state is ShellState.TIDYING

    @property
    def owes_mark(self) -> bool:
        """Whether only our own code stands between the shell and its next mark."""
        attempt = self._attempt
        return self.is_tidying or bool(attempt and not attempt.started and not attempt.gap)

    def boot(self) -> None:
        """The last idle mark is the shell's answer to our scripts. It is IDLE afterwards."""
        self._shell.take(ShellStep.BOOT)

    def attach(self, shown: int = 0) -> None:
        """The shell had our scripts already. It is UNKNOWN afterwards.

        If its last launch turns out to be a cell, and not that with the ticket `shown`, its end is news.
        """
        self._shell.take(ShellStep.ATTACH)
        self.last_idle, self._is_littered, self._shown_before = None, True, shown

    def reconnect(self) -> None:
        """A new connection has opened. What was typed into the last may have arrived in part."""
        self._shell.take(ShellStep.RECONNECT)
        self._interrupt.take(InterruptStep.RECONNECT)
        self._is_littered = True

    def distrust(self) -> None:
        """It is UNKNOWN afterwards, so that it is poked."""
        self._shell.take(ShellStep.UNSURE)

    def lose(self) -> None:
        self._shell.take(ShellStep.LOSE)

    def submit(self, launch: Launch) -> None:
        """`keys_to_type` gives it out when it can run, and again only if it is proven void."""
        if self._submitted:
            raise IllegalStepError("A launch is submitted already.")
        self._submitted = launch

    def keys_to_type(self) -> bytes:
        """Call this whenever the link is up and all output has been received."""
        if self.state is not ShellState.IDLE or not self._submitted:
            return b""
        if self._is_littered:
            return self._after_clearing(Launch.request(":"))
        return self._launch(self._submitted, _Purpose.AWAITED)

    def unlock(self) -> bytes:
        """The keys that let a person type commands from another client. It must be IDLE."""
        launch = Launch.request(UNLOCK)
        if self._is_littered:
            return self._after_clearing(launch)
        return self._launch(launch, _Purpose.UNLOCKING)

    def type(self, data: bytes) -> bytes:
        """Input for the running command, which may leave some of it unread."""
        self._is_littered = True
        return data

    def interrupt(self) -> list[ProtocolEvent]:
        """Withdraws a launch that is yet to be typed. Otherwise a busy shell has Ctrl-C WANTED."""
        if self._submitted and not self.is_typed:
            self._submitted = None
            return [NeverRan()]
        if self.state is ShellState.SENT:
            self.distrust()
        if self.state in (ShellState.RUNNING, ShellState.UNKNOWN):
            self._interrupt.take(InterruptStep.REQUEST)
        return []

    def ctrl_c(self) -> bytes:
        """It must be WANTED, and is TYPED afterwards."""
        self._interrupt.take(InterruptStep.TYPE)
        return self.type(CTRL_C)

    def abandon(self) -> None:
        """The caller waits no longer. Its launch is never typed again, and a request is interrupted."""
        if self._submitted and self._attempt and self.is_typed:
            if not self._submitted.is_cell:
                self.interrupt()
            self._attempt.purpose = _Purpose.ABANDONED if self._submitted.is_cell else _Purpose.HIDDEN
        self._submitted = None

    def receive(self, items: list[Item]) -> list[ProtocolEvent]:
        """Takes the next part of the shell's output."""
        events: list[ProtocolEvent] = []
        for index, item in enumerate(items):
            if self.state in (ShellState.BOOTING, ShellState.LOST):
                self.last_idle = item if isinstance(item, Idle) else self.last_idle
            elif isinstance(item, Idle):
                events += self._on_idle(item)
            elif isinstance(item, Start):
                events += self._on_start(item)
            elif isinstance(item, End):
                events += self._on_end(item)
            elif isinstance(item, NamedMark) and item.name == "stalled":
                events.append(Notice(REPAIRED) if item.detail == "repair" else Stalled())
            elif isinstance(item, Gap):
                events += self._on_gap(item, items[index:])
            else:
                events += self._on_output(item)
        return events

    def _launch(self, launch: Launch, purpose: _Purpose) -> bytes:
        self._shell.take(ShellStep.LAUNCH)
        assert self.last_idle
        self._attempt, self._last_user = _Attempt(self.last_idle.ticket, purpose), _LastUser.WE
        keys = launch.encode(self._token, self._attempt.ticket, self.last_idle.has_gzip)
        trace("shell %s: ticket %d launches %d bytes", self._name, self._attempt.ticket, len(keys))
        return keys

    def _after_clearing(self, launch: Launch) -> bytes:
        keys, self._is_littered = self._launch(launch, _Purpose.HIDDEN), False
        return CLEAR_LINE + b"\n" + keys

    def _on_idle(self, idle: Idle) -> list[ProtocolEvent]:
        before, attempt = self.last_idle, self._attempt
        if before and before.identity != idle.identity:
            self.lose()
            return [Replaced()]
        trace("shell %s: ticket %d is issued, and ticket %d ran last", self._name, idle.ticket, idle.ran)
        self._shell.take(ShellStep.IDLE_MARK)
        events: list[ProtocolEvent] = []
        if attempt and idle.ran < attempt.ticket:
            events = self._on_void(attempt)
        elif attempt and idle.ran == attempt.ticket:
            events = self._presume_started(attempt) + self._settle(attempt, _verdict_in(idle))
        elif before and idle.ran > before.ran:
            events = self._on_another_client()
        elif not before and idle.kind.is_cell and idle.ran != self._shown_before:
            events = [earlier_cell_ended(idle)]
        self.last_idle = idle
        self._interrupt.take(InterruptStep.SETTLE)
        return events

    def _on_end(self, end: End) -> list[ProtocolEvent]:
        attempt = self._attempt
        is_ours = attempt and attempt.ticket == end.ticket and self.state is ShellState.RUNNING
        # An interrupt is settled only at the gate, so that it can't reach the next cell.
        if not (attempt and is_ours and self.last_idle) or self.interrupt_state is not InterruptState.NONE:
            return []
        self._shell.take(ShellStep.END_MARK)
        self.last_idle = replace(self.last_idle, ran=end.ticket, exit_code=end.exit_code, cwd=end.cwd)
        return self._settle(attempt, Finished(end.exit_code, end.cwd))

    def _on_void(self, attempt: _Attempt) -> list[ProtocolEvent]:
        self._is_littered = True
        if self.is_typed and self.interrupt_state is InterruptState.NONE:
            # It stays submitted, and goes out with the new ticket.
            self._attempt = None
            return []
        return self._settle(attempt, NeverRan())

    def _on_start(self, start: Start) -> list[ProtocolEvent]:
        self._shell.take(ShellStep.START_MARK)
        if self._attempt and self._attempt.ticket == start.ticket:
            self._attempt.started, self._attempt.gap = True, None
            return []
        return self._on_another_client() if self.last_idle else []

    def _on_another_client(self) -> list[ProtocolEvent]:
        events = self._settle(self._attempt, Overtaken()) if self._attempt else []
        if self._last_user is _LastUser.WE:
            self._last_user = _LastUser.ANOTHER
            events.insert(0, Notice(USED_BY_ANOTHER))
        return events

    def _on_gap(self, gap: Gap, rest: list[Item]) -> list[ProtocolEvent]:
        self.distrust()
        attempt = self._attempt
        if attempt and attempt.started:
            return self._pass_on(attempt, gap)
        if attempt and Start(attempt.ticket) not in rest:
            attempt.gap = gap
        elif not attempt and (gap.count or gap.reported):
            return [Notice("Some background output was lost while the link was down.")]
        return []

    def _on_output(self, output: bytes | NamedMark) -> list[ProtocolEvent]:
        attempt = self._attempt
        if attempt and (attempt.started or attempt.gap):
            return self._presume_started(attempt) + self._pass_on(attempt, output)
        if not isinstance(output, bytes) or (attempt and attempt.purpose is _Purpose.HIDDEN):
            return []
        if self._last_user is _LastUser.ANOTHER:
            self._last_user = _LastUser.ANOTHER_WITH_OUTPUT
            return [Notice(ANOTHERS_OUTPUT), Background(output)]
        # Until the first idle mark, it is that of whatever we found running.
        return [Background(output, is_of_cell=not self.last_idle)]

    def _presume_started(self, attempt: _Attempt) -> list[ProtocolEvent]:
        gap, attempt.gap, attempt.started = attempt.gap, None, True
        return self._pass_on(attempt, gap) if gap else []

    @staticmethod
    def _pass_on(attempt: _Attempt, output: Output) -> list[ProtocolEvent]:
        match attempt.purpose, output:
            case _Purpose.AWAITED, _:
                return [output]
            case _Purpose.ABANDONED | _Purpose.UNLOCKING, bytes(data):
                return [Background(data, is_of_cell=attempt.purpose is _Purpose.ABANDONED)]
            case _Purpose.ABANDONED, Gap():
                return [Notice(str(output))]
        return []

    def _settle(self, attempt: _Attempt, verdict: Verdict) -> list[ProtocolEvent]:
        self._attempt = None
        self._interrupt.take(InterruptStep.SETTLE)
        match attempt.purpose, verdict:
            case _Purpose.AWAITED, _:
                self._submitted = None
                return [verdict]
            case _Purpose.ABANDONED, Finished() | Unproved():
                return [_describe_earlier(verdict)]
            case _Purpose.ABANDONED, NeverRan():
                return [Notice("The earlier cell did not run.")]
        return []


def earlier_cell_ended(idle: Idle) -> Notice:
    return _describe_earlier(_verdict_in(idle))


def _verdict_in(idle: Idle) -> Finished | Unproved:
    return Unproved() if idle.kind is Kind.UNPROVED else Finished(idle.exit_code, idle.cwd)


def _describe_earlier(verdict: Finished | Unproved) -> Notice:
    if isinstance(verdict, Unproved):
        return Notice("The earlier cell failed: it did not run to its end.", is_result=True)
    return Notice(f"The earlier cell ended with exit code {verdict.exit_code}.", is_result=True)
