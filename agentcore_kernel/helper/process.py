"""One process on the VM, as seen from here. It lives on the loop thread."""

import asyncio
import base64
import time
from collections.abc import Callable, Collection
from enum import Enum, auto
from functools import partial

from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.state_machine import StateMachine
from agentcore_kernel.base.waiting import Changes, ignore, never
from agentcore_kernel.helper.command import Chore, Command, explain_refusal
from agentcore_kernel.helper.messages import (
    Exited,
    Garbled,
    InputTaken,
    OutputEnded,
    Printed,
    Refused,
    Report,
    Source,
    Started,
    Verb,
)
from agentcore_kernel.helper.output import Output

# Input goes in pieces, of which each unread one is a small process on the VM.
LARGEST_PIECE, MOST_PIECES = 192 * 1024, 12
# How long a killed process's output may stay silent and open, as a daemon that left the group keeps it.
LINGER_SECONDS = 2


class Stage(Enum):
    NEW = auto()
    SENT = auto()  # it may or may not have started
    RUNNING = auto()
    OVER = auto()  # the helper is done with it


class Step(Enum):
    SEND = auto()
    START = auto()
    END = auto()


STEPS = {
    Stage.NEW: {Step.SEND: Stage.SENT, Step.END: Stage.OVER},
    Stage.SENT: {Step.START: Stage.RUNNING, Step.END: Stage.OVER},
    Stage.RUNNING: {Step.END: Stage.OVER},
    Stage.OVER: {},
}


class Input(Enum):
    OPEN = auto()
    CLOSING = auto()  # once what is queued has gone
    CLOSED = auto()


class InputClosedError(UsageError, BrokenPipeError):
    """It is also the error that subprocess raises."""


Post = Callable[[Verb, str, bytes], None]


class RemoteProcess:
    """It ends with an `exit_code` and all of its output, or else with an `error`."""

    def __init__(self, command: Command | Chore) -> None:
        self.command = command
        self.pid: int | None = None
        self._outputs = {source: Output(partial(self._order_output, source)) for source in Source}
        self.exit_code: int | None = None
        self.error: AgentCoreError | None = None
        self.changes = Changes()
        self._machine = StateMachine("process", STEPS, Stage.NEW)
        self._post: Post = ignore
        self._on_change: Callable[[], None] = ignore
        self._began = self._ended = 0.0
        self._input, self._queued, self._unread_pieces = Input.OPEN, bytearray(), 0
        self._waiters, self._is_polled = 0, False
        self._signals: list[str] = []

    @property
    def stage(self) -> Stage:
        return self._machine.state

    @property
    def is_done(self) -> bool:
        return bool(self.error) or self.stage is Stage.OVER

    @property
    def duration(self) -> float:
        return (self._ended or time.monotonic()) - self._began

    @property
    def queued_input(self) -> int:
        """How many bytes could go now."""
        may_go = self.stage in (Stage.SENT, Stage.RUNNING) and self._unread_pieces < MOST_PIECES
        return len(self._queued) if may_go else 0

    @property
    def pending_input(self) -> tuple[int, int]:
        """The bytes that are queued here, and the pieces that are on their way."""
        return len(self._queued), self._unread_pieces

    async def until_started(self) -> None:
        await self.changes.until(lambda: self.stage is Stage.RUNNING or self.is_done)
        if self.error and self.exit_code is None:
            raise self.error

    async def send(self, data: bytes) -> None:
        """Waits until earlier input is on its way, and then queues all of `data` or none of it."""
        await self._until(lambda: len(self._queued) < LARGEST_PIECE)
        if self.error:
            raise self.error
        if self._input is not Input.OPEN:
            raise InputClosedError("The process takes no more input: it has ended, or its stdin is closed.")
        self._queued += data
        self._on_change()

    def close_input(self) -> None:
        if self._input is Input.OPEN:
            self._input = Input.CLOSING
            self._close_input_if_due()

    def note_poll(self) -> None:
        """From now on someone waits for its end, so a stream that nobody reads must not hold it up."""
        if not self._is_polled:
            self._is_polled = True
            self._count_waiter((), 1)

    def count_reader(self, source: Source, change: int) -> None:
        """A reader comes or goes. See output.py."""
        self._outputs[source].readers += change
        self._let_wanted_flow()

    async def until_readable(self, source: Source) -> bool:
        """Returns False at the stream's end. Raises if that is not its true end."""
        output = self._outputs[source]
        await self._until(lambda: output.backlog.size or output.has_ended, [output])
        if self.error and not output.backlog.size:
            raise self.error
        return output.backlog.size > 0

    def read(self, source: Source) -> bytes:
        """The oldest part of what has come. Any thread may call it."""
        return self._outputs[source].backlog.take()

    def read_all(self, source: Source) -> bytes:
        return b"".join(iter(lambda: self.read(source), b""))

    async def wait(self) -> int:
        """Returns the exit code, once both streams have ended too."""
        await self._until(never, self._outputs.values())
        if self.error:
            raise self.error
        assert self.exit_code is not None
        return self.exit_code

    def signal(self, name: str) -> None:
        """Signals its process group, as soon as it has one."""
        self._signals.append(name)
        self._pass_on_signals()

    async def kill(self) -> None:
        """Returns when it has ended or failed, and what it printed has come."""
        self.signal("KILL")
        outputs = self._outputs.values()
        await self._until(lambda: self.exit_code is not None, outputs)
        while not self.is_done:
            sizes = [each.backlog.size for each in outputs]
            try:
                async with asyncio.timeout(LINGER_SECONDS):
                    await self._until(lambda: sizes != [each.backlog.size for each in outputs], outputs)
            except TimeoutError:
                self._end()

    def abandon(self, error: AgentCoreError) -> None:
        """Fails at once. It is killed when the helper can be reached, if it has started by then."""
        if not self.is_done:
            self.error = error
            self._drop_input()
            self._kill_if_abandoned()

    # The rest is for exchange.py.

    def begin(self, shell: str, script: bytes, post: Post, on_change: Callable[[], None]) -> None:
        self._machine.take(Step.SEND)
        self._post, self._on_change, self._began = post, on_change, time.monotonic()
        post(Verb.START, shell, script)
        self._close_input_if_due()

    def pass_on_input(self, most: int) -> None:
        piece = self._queued[: min(most, LARGEST_PIECE)]
        del self._queued[: len(piece)]
        self._unread_pieces += 1
        self._post(Verb.INPUT, "", base64.b64encode(piece))
        self._close_input_if_due()
        self.changes.notify()

    def lose(self, error: AgentCoreError) -> None:
        """The helper will never report on it."""
        self.error, self._post = self.error or error, ignore
        self._end()

    def take(self, report: Report) -> None:
        match report:
            case Started(pid) if self.stage is Stage.SENT:
                self.pid = pid
                self._machine.take(Step.START)
                self._pass_on_signals()
                self._kill_if_abandoned()
            case Refused(reason):
                self.error = self.error or explain_refusal(reason, self.command)
                self._end()
            case Printed(source, data):
                self._keep(source, data)
            case OutputEnded(source):
                self._outputs[source].has_ended = True
            case InputTaken(is_pipe_broken):
                self._unread_pieces -= 1
                if is_pipe_broken:
                    self._drop_input()
            case Exited(exit_code):
                self.exit_code = exit_code
            case Garbled():
                self.abandon(AgentCoreError("The VM lost some of the process's bytes, so it was killed."))
        if all(output.has_ended for output in self._outputs.values()) and self.stage is not Stage.OVER:
            self._finish()
        self.changes.notify()

    def _finish(self) -> None:
        if self.stage is Stage.SENT:
            self.error = self.error or AgentCoreError("The VM could not start the process.")
        elif self.exit_code is None:
            self.abandon(AgentCoreError("What watched the process on the VM was killed, so it was too."))
        self._end()

    def _keep(self, source: Source, data: bytes) -> None:
        output = self._outputs[source]
        try:
            output.backlog.add(data)
        except OSError as error:
            name = source.name.lower()
            self.abandon(
                AgentCoreError(
                    f"The process was killed, since its unread {name} can't be kept here: {error.strerror}. "
                    "Read it with `stream`, or send it to a file."
                )
            )
        if not output.is_wanted(self._waiters > 0):
            output.note_unwanted(len(data))

    async def _until(self, condition: Callable[[], object], outputs: Collection[Output] = ()) -> None:
        """Or until it is done. The caller waits for more of `outputs`."""
        if not condition():
            self._count_waiter(outputs, 1)
            try:
                await self.changes.until(lambda: condition() or self.is_done)
            finally:
                self._count_waiter(outputs, -1)

    def _count_waiter(self, outputs: Collection[Output], change: int) -> None:
        self._waiters += change
        for output in outputs:
            output.waiters += change
        self._let_wanted_flow()

    def _let_wanted_flow(self) -> None:
        for output in self._outputs.values():
            if output.is_wanted(self._waiters > 0):
                output.let_flow()

    def _order_output(self, source: Source, verb: Verb) -> None:
        self._post(verb, source.value, b"")

    def _close_input_if_due(self) -> None:
        if self._input is Input.CLOSING and not self._queued and self.stage is not Stage.NEW:
            self._input = Input.CLOSED
            self._post(Verb.CLOSE, "", b"")

    def _drop_input(self) -> None:
        self._input = Input.CLOSED
        self._queued.clear()
        self.changes.notify()

    def _pass_on_signals(self) -> None:
        while self._signals and self.stage is Stage.RUNNING:
            self._post(Verb.SIGNAL, self._signals.pop(0), b"")

    def _kill_if_abandoned(self) -> None:
        if self.error and self.stage is not Stage.SENT:
            self.signal("KILL")
            self._end()

    def _end(self) -> None:
        if self.stage is not Stage.OVER:
            self._machine.take(Step.END)
            self._ended = time.monotonic()
            self._drop_input()
            self._post(Verb.FORGET, "", b"")
            self._post = ignore
            self._on_change()
