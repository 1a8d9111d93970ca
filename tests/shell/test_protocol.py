"""Exactly-once, against a model of the gate, over cuts, torn launches, lost output and interrupts."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from agentcore_kernel.base.bash_text import spell_mark
from agentcore_kernel.base.state_machine import IllegalStepError
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.shell.protocol.machine import (
    Finished,
    NeverRan,
    Overtaken,
    Replaced,
    ShellProtocol,
    Unproved,
    Verdict,
)
from agentcore_kernel.shell.protocol.marks import Gap, Idle, Kind, Start
from agentcore_kernel.shell.protocol.states import InterruptState, ShellState
from agentcore_kernel.shell.recovery.transcript import Transcript

TOKEN = "0123456789ab"
POKE = None


class ModelGate:
    """What bash/gate.bash does. A cell's text is its name, and it runs until it is told to end."""

    def __init__(self):
        self.runs, self.exit_codes, self.printed = Counter(), {}, {}
        self.output, self.running = [], None
        self._ticket = self._ran = self._status = 0
        self._typed = b""
        self._issue_ticket()

    def take(self, key):
        if key is POKE:
            if not self.running:
                self._issue_ticket()
        elif key == b"\x03":
            self._typed = b""
            self.end(130) if self.running else self._issue_ticket()
        elif key == b"\x15":
            self._typed = self._typed[: self._typed.rfind(b"\n") + 1]
        else:
            self._typed += key
            self._read()

    def print(self):
        line = f"{self.running} says {len(self.output)}\n".encode()
        self.printed[self.running] += line
        self.output.append(line)

    def end(self, exit_code):
        self.exit_codes[self.running] = self._status = exit_code
        if exit_code != 130:
            self.output.append(spell_mark(TOKEN, f"end;{self._ran};{exit_code};/"))
        self.running = None
        self._issue_ticket()
        self._read()

    def serve_another_client(self):
        """It pokes before it launches, as we do."""
        self._issue_ticket()
        self._start(f"other{self._ticket}")

    def _read(self):
        while not self.running and (whole := re.match(rb"((?:[^\\\n]|\\.)*)\n", self._typed, re.DOTALL)):
            self._typed, line = self._typed[whole.end() :], whole[1].replace(b"\\\n", b"").decode()
            if line[:31] == f"#{TOKEN}{self._ticket:09}{len(line):09}":
                self._start(line[33:-1].strip())
                if line[31] == "r":
                    self.end(0)

    def _start(self, name):
        self.runs[name] += 1
        self.running, self._ran, self.printed[name] = name, self._ticket, b""
        self.output.append(spell_mark(TOKEN, f"start;{self._ticket};e"))

    def _issue_ticket(self):
        self._ticket += 1
        self.output.append(spell_mark(TOKEN, f"idle;{self._ticket};{self._ran};e;{self._status};1:1;;/"))


@dataclass
class Cell:
    name: str
    output: list = field(default_factory=list)
    verdict: Verdict | None = None
    was_interrupted: bool = False


class ClientAndGate(RuleBasedStateMachine):
    """The client does what shell/cells/driver.py does, at moments that Hypothesis picks."""

    def __init__(self):
        super().__init__()
        self.gate, self.protocol, self.transcript = (
            ModelGate(),
            ShellProtocol(TOKEN, "model"),
            Transcript(TOKEN),
        )
        self.in_flight, self.received = [], 0
        self.cells, self.awaited = [], None
        self.receive(1)
        self.protocol.boot()

    def send(self, keys):
        # In pieces, so that a launch can be torn anywhere that matters.
        self.in_flight += re.findall(rb"[\x03\x15\n]|[^\x03\x15\n]{1,40}", keys)

    def dispatch(self, events):
        for event in events:
            if isinstance(event, bytes | Gap):
                self.awaited.output.append(event)
            elif isinstance(event, Verdict):
                self.awaited.verdict, self.awaited = event, None

    @rule(
        padding=st.sampled_from([0, 2000]),
        delivered=st.sampled_from([0, 1, 1000, 1000]),
        ends=st.booleans(),
        fault=st.sampled_from(["none", "cut", "lossy cut", "interrupt", "takeover"]),
    )
    def launch_into(self, padding, delivered, ends, fault):
        """Goes straight to a launch that meets a fault, which single steps seldom reach."""
        self.recover()
        self.cells.append(cell := Cell(f"cell{len(self.cells)}"))
        self.awaited = cell
        self.protocol.submit(Launch.cell(cell.name + " " * padding, terminal_input=False))
        self.act()
        if not self.protocol.is_typed:
            self.converse(4)
        self.deliver(delivered)
        if self.gate.running:
            self.work(7 if ends else None)
        if fault == "interrupt" and self.awaited:
            self.interrupt()
        elif fault == "takeover" and not self.gate.running:
            self.lose_the_shell_to_another_client(9, ends)
        elif fault.endswith("cut"):
            self.cut(0, 2 * (fault == "lossy cut"), meanwhile=False)

    @rule(steps=st.integers(1, 6))
    def converse(self, steps):
        """Whole deliveries each way in turn, which get further than single ones."""
        for step in range(steps):
            (self.act, lambda: self.deliver(1000), lambda: self.receive(1000))[step % 3]()

    @rule()
    def act(self):
        self.send(self.protocol.keys_to_type())
        if self.protocol.state is ShellState.UNKNOWN:
            self.in_flight.append(POKE)
        if self.protocol.interrupt_state is InterruptState.WANTED:
            self.send(self.protocol.ctrl_c())

    @rule(count=st.integers(1, 3))
    def deliver(self, count):
        arrived, self.in_flight = self.in_flight[:count], self.in_flight[count:]
        for key in arrived:
            self.gate.take(key)

    @rule(count=st.integers(1, 3))
    def receive(self, count, gap=()):
        pieces = self.gate.output[self.received : self.received + count]
        self.received += len(pieces)
        self.dispatch(self.protocol.receive([*gap, *self.transcript.advance(b"".join(pieces))]))

    @rule(arrives_late=st.integers(0, 4), lost=st.sampled_from([0, 0, 1, 2, 9]), meanwhile=st.booleans())
    def cut(self, arrives_late, lost, meanwhile):
        """Part of the input may still arrive, and part of the output may be gone for good."""
        del self.in_flight[arrives_late:]
        if meanwhile:
            self.deliver(1000)
            if self.gate.running:
                self.gate.end(len(self.gate.output) % 3)
        self.protocol.reconnect()
        if lost:
            self.received = min(self.received + lost, len(self.gate.output))
            self.transcript.skip(None)
            self.receive(1, [Gap()])

    @precondition(lambda self: not self.gate.running)
    @rule(lost=st.sampled_from([0, 9]), ends=st.booleans())
    def lose_the_shell_to_another_client(self, lost, ends):
        self.gate.serve_another_client()
        self.gate.print()
        self.cut(0, lost, ends)

    @rule()
    def poke_out_of_turn(self):
        """As the helper's signal does, or a resize of the window."""
        self.gate.take(POKE)

    @precondition(lambda self: self.gate.running)
    @rule(exit_code=st.sampled_from([None, 0, 7]))
    def work(self, exit_code):
        self.gate.print()
        if exit_code is not None:
            self.gate.end(exit_code)

    @precondition(lambda self: self.awaited)
    @rule()
    def interrupt(self):
        self.awaited.was_interrupted = True
        self.dispatch(self.protocol.interrupt())

    @precondition(lambda self: self.awaited)
    @rule()
    def abandon(self):
        self.protocol.abandon()
        self.cells.remove(self.awaited)
        self.cells.append(Cell(self.awaited.name, verdict=Overtaken()))
        self.awaited = None

    @invariant()
    def each_verdict_is_true(self):
        for cell in self.cells:
            runs, exit_code = self.gate.runs[cell.name], self.gate.exit_codes.get(cell.name)
            assert runs <= 1
            if cell.verdict == NeverRan():
                assert (runs, cell.was_interrupted) == (0, True)
            elif isinstance(cell.verdict, Finished):
                assert (runs, cell.verdict.exit_code) == (1, exit_code)

    @invariant()
    def output_shows_once_or_its_loss_is_reported(self):
        for cell in self.cells:
            lines = b"".join(part for part in cell.output if isinstance(part, bytes)).splitlines(True)
            assert len(lines) == len(set(lines))
            if isinstance(cell.verdict, Finished) and Gap() not in cell.output:
                assert b"".join(lines) == self.gate.printed[cell.name]

    def teardown(self):
        self.recover()
        self.each_verdict_is_true()
        self.output_shows_once_or_its_loss_is_reported()

    def recover(self):
        """On a link that has recovered, every cell gets its verdict."""
        for _ in range(8):
            self.converse(3)
            if self.gate.running:
                self.work(0)
        assert not self.awaited


TestExactlyOnce = ClientAndGate.TestCase
TestExactlyOnce.settings = settings(max_examples=settings().max_examples * 2, stateful_step_count=30)


def booted():
    protocol = ShellProtocol(TOKEN, "model")
    protocol.receive([Idle(1, 0, Kind.REQUEST, 0, "1:1", "", "/")])
    protocol.boot()
    return protocol


@pytest.mark.parametrize(
    "steps",
    [["boot"], ["attach"], ["ctrl_c"], ["unlock", "unlock"], ["distrust", "unlock"], ["lose", "reconnect"]],
    ids="-".join,
)
def test_an_illegal_step_raises(steps):
    protocol = booted()
    for step in steps[:-1]:
        getattr(protocol, step)()
    with pytest.raises(IllegalStepError):
        getattr(protocol, steps[-1])()


def test_the_result_of_another_shell_is_not_taken_for_ours():
    protocol = booted()
    protocol.submit(Launch.cell("true", terminal_input=False))
    protocol.keys_to_type()
    assert protocol.receive([Idle(2, 1, Kind.REQUEST, 0, "9:9", "", "/")]) == [Replaced()]
    assert protocol.state is ShellState.LOST


def test_a_cell_that_is_not_proved_to_have_started_is_no_success():
    protocol = booted()
    protocol.submit(Launch.cell("true", terminal_input=False))
    protocol.keys_to_type()
    assert protocol.receive([Start(1), Idle(2, 1, Kind.UNPROVED, 0, "1:1", "", "/")]) == [Unproved()]
