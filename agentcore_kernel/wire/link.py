"""A link to one shell that outlives its connections."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from agentcore_kernel.base.errors import AgentCoreError, LinkError
from agentcore_kernel.base.trace import trace
from agentcore_kernel.base.waiting import Changes, Observable, Tasks, never
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.frames import DEFAULT_SIZE, Channel, Diagnostic, Frame
from agentcore_kernel.wire.link_state import LinkState, Phase
from agentcore_kernel.wire.pacing import Timing, connection_worked
from agentcore_kernel.wire.refusals import (
    TAKEN_OVER,
    RetryableError,
    StaleCredentialsError,
    UnansweredError,
    UnreachableError,
    explain_close,
)


@dataclass(frozen=True)
class Opened:
    """A new connection is ready. The output that follows starts with a replay."""


LinkEvent = bytes | Opened | Diagnostic
Receiver = Callable[[LinkEvent], None]
Dial = Callable[["Link"], Awaitable[Connection]]


class Link:
    """Input is never carried from one connection to the next: its fate is unknown."""

    def __init__(self, shell_id: str, dial: Dial, timing: Timing, tasks: Tasks, receive: Receiver) -> None:
        self.shell_id = shell_id
        self.state = Observable(LinkState(Phase.DETACHED))
        # Notified of each frame and each change of state.
        self.changes = Changes()
        # Counts of connections that became ready, of output, and of dials in a row with no answer.
        self.generation = self.bytes_received = self.unanswered_dials = 0
        self.size = DEFAULT_SIZE
        self.resized_at = float("-inf")
        self.is_busy: Callable[[], bool] = never
        # Someone who has never been connected wants to hear of a wrong setting soon.
        self.gives_up_early = True
        self.connection: Connection | None = None
        # How the shell ended, if the service has said so.
        self.exit: frames.Exited | None = None
        self._dial, self._timing, self._tasks, self._receive = dial, timing, tasks, receive
        self._task: asyncio.Task[None] | None = None
        self._error: AgentCoreError | None = None
        self._hurry, self._reading = asyncio.Event(), asyncio.Event()
        self._holders: set[object] = set()
        self._reading.set()

    @property
    def patience(self) -> float:
        """How long a shell may take to start."""
        return self._timing.start

    @property
    def phase(self) -> Phase:
        return self.state.value.phase

    @property
    def active(self) -> bool:
        return self.state.value.active

    @property
    def connected(self) -> bool:
        return self.phase is Phase.CONNECTED

    @property
    def reconnected(self) -> bool | None:
        """The service's word on whether this connection found the shell there. It may be a false no."""
        return self.connection.reconnected if self.connection else None

    @property
    def quickest_round_trip(self) -> float:
        """It is 0 until one is known."""
        outbox = self.connection.outbox if self.connection else None
        return outbox.quickest if outbox is not None and outbox.round_trip is not None else 0

    @property
    def is_held(self) -> bool:
        return bool(self._holders)

    @property
    def error(self) -> AgentCoreError:
        """Why the link is not active."""
        return self._error or LinkError(self.state.value.detail or "The shell was detached.")

    def start(self) -> None:
        """Connects in the background, or cuts short the wait for the next try. An ended link stays so."""
        if self.active:
            self._hurry.set()
        elif self.phase is not Phase.ENDED:
            self._error, self._task = None, self._tasks.start(self._run())
            self._set(LinkState(Phase.CONNECTING, attempt=1))

    def halt(self, state: LinkState) -> Connection | None:
        """Stops at once, in `state`. Any open connection is the caller's to close."""
        task, self._task = self._task, None
        connection, self.connection = self.connection, None
        if task:
            task.cancel()
        if self.phase is not Phase.ENDED:
            self._set(state)
        return connection

    def detach(self) -> "asyncio.Task[None] | None":
        """Leaves the shell running. Returns the task that closes any connection."""
        connection = self.halt(LinkState(Phase.DETACHED)) if self.active else None
        return self._tasks.start(connection.close()) if connection else None

    def fail(self, error: BaseException) -> None:
        """Gives up until the next `start`."""
        if not isinstance(error, AgentCoreError):
            error = LinkError(f"The link failed unexpectedly: {type(error).__name__}: {error}.")
        # The kinds of LinkError only steer retries.
        self._error = LinkError(str(error)) if isinstance(error, LinkError) else error
        if connection := self.halt(LinkState(Phase.FAILED, str(error))):
            connection.abort()

    def send(self, data: bytes) -> None:
        """Raises InputRefusedError if too much is waiting."""
        if self.connected and self.connection and data:
            self.connection.send_input(data)

    @property
    def is_uploading(self) -> bool:
        return bool(self.connection and self.connection.outbox.has_input)

    def discard_unsent_input(self) -> None:
        if self.connection:
            self.connection.outbox.discard_input()

    def resize(self, columns: int, rows: int) -> None:
        if self.size != (columns, rows):
            self.size, self.resized_at = (columns, rows), time.monotonic()
        self._send_urgent(Channel.RESIZE, frames.resize_payload(columns, rows))

    async def nudge(self) -> None:
        """Changes the size for a moment, which signals the foreground program without typing."""
        columns, rows = self.size
        other = rows + 1 if rows < frames.MAX_SIDE else frames.MAX_SIDE - 1
        self._send_urgent(Channel.RESIZE, frames.resize_payload(columns, other))
        try:
            await asyncio.sleep(0.02)
        finally:
            self.resize(*self.size)

    def has_spoken_since(self, moment: float) -> bool:
        """One that is held back has more to say than we are reading."""
        return bool(
            self.connected and self.connection and (self.is_held or self.connection.heard_at >= moment)
        )

    def ping(self) -> None:
        self._send_urgent(Channel.HEARTBEAT)

    async def round_trip(self, unless: Callable[[], object] = never) -> None:
        """Waits for a heartbeat's echo, and so for the output ahead of it, or for the connection's end."""
        connection, asked = self.connection, time.monotonic()
        if connection and not unless():
            self.ping()
            await self.changes.until(
                lambda: (
                    self.connection is not connection or connection.outbox.echoed_through >= asked or unless()
                )
            )

    async def waits_in_vain(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether `condition` stays false for `seconds` on a connection that is neither stalled nor behind.

        Silence from the shell proves nothing unless echoes come before and after it.
        """
        connection = self.connection

        def is_over() -> object:
            return condition() or not self.connected or self.connection is not connection

        await self.round_trip(unless=is_over)
        await self.changes.until(is_over, seconds)
        await self.round_trip(unless=is_over)
        return not is_over()

    async def await_greeting(self) -> None:
        """Before typing into a shell that is at its prompt, or will be. Input to a container that is
        still starting may be lost, and the service may echo heartbeats for it meanwhile.
        """
        connection = self.connection

        def is_over() -> bool:
            return not connection or self.connection is not connection or not connection.is_starting

        while not await self.changes.until(is_over, self._timing.ready):
            # A shell that is there prints its prompt again.
            self.send(b"\n")

    def hold(self, holder: object) -> None:
        """Reads nothing until every holder has released it, which holds back the shell's output."""
        self._holders.add(holder)
        self._reading.clear()

    def release(self, holder: object) -> None:
        self._holders.discard(holder)
        if not self._holders:
            self._reading.set()
        self.changes.notify()

    def is_held_by_other_than(self, holder: object) -> bool:
        return bool(self._holders - {holder})

    def _send_urgent(self, channel: Channel, payload: bytes = b"") -> None:
        if self.connected and self.connection:
            self.connection.send_urgent(channel, payload)

    def _set(self, state: LinkState) -> None:
        if state.phase is not self.phase:
            trace("link %s: %s -> %s", self.shell_id, self.phase, state.phase)
        self.state.set(state)
        self.changes.notify()

    async def _run(self) -> None:
        task = self._task
        try:
            await self._keep_connected()
        except Exception as error:
            if self._task is task:
                self.fail(error)

    async def _keep_connected(self) -> None:
        failures, failing_since = 0, time.monotonic()
        problem: LinkError | None = None
        while True:
            dialled = time.monotonic()
            try:
                connection = self.connection = await self._dial(self)
            except (RetryableError, StaleCredentialsError) as error:
                if isinstance(error, StaleCredentialsError) and isinstance(problem, StaleCredentialsError):
                    raise
                problem = error
                self.unanswered_dials = self.unanswered_dials + 1 if isinstance(error, UnansweredError) else 0
            else:
                self.unanswered_dials = 0
                code = await self._serve(connection)
                if ending := _ending(connection, code):
                    self.exit = connection.exit
                    self._set(ending)
                    return
                note = f" (request id {connection.request_id})" if connection.request_id else ""
                problem, dialled = RetryableError(explain_close(code) + note), time.monotonic()
                if connection_worked(
                    code, dialled - connection.opened, connection.outbox.round_trip is not None
                ):
                    failures, failing_since = 0, dialled
            failures += 1
            await self._pause(problem, failures, time.monotonic() - failing_since, time.monotonic() - dialled)

    async def _pause(self, problem: LinkError, failures: int, elapsed: float, waited: float) -> None:
        delay = self._timing.retry_delay(failures, elapsed, random.random())
        few = 3 if isinstance(problem, UnreachableError) else 7
        if delay is None or (self.gives_up_early and self.generation == 0 and failures >= few):
            raise LinkError(f"Gave up after {failures} tries. {problem}")
        delay = max(delay - waited, 0) if isinstance(problem, UnansweredError) else delay
        phase = Phase.RECONNECTING if self.generation else Phase.CONNECTING
        self._hurry.clear()
        self._set(LinkState(phase, str(problem), failures, time.time() + delay))
        # A watcher of that state may have halted us, and a timeout of 0 would swallow the cancel.
        await asyncio.sleep(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(delay):
                await self._hurry.wait()
        self._set(replace(self.state.value, next_try=None))

    async def _serve(self, connection: Connection) -> int:
        trace("link %s: open, request id %s", self.shell_id, connection.request_id)
        side_tasks = [
            self._tasks.start(self._renew(connection)),
            self._tasks.start(self._limit_start(connection)),
        ]
        try:
            code = await connection.serve(lambda frame: self._on_frame(connection, frame), self._reading)
        finally:
            for side_task in side_tasks:
                side_task.cancel()
        # The last frame may have led to a halt, which must not be overruled.
        await asyncio.sleep(0)
        trace("link %s: close code %d, after %d bytes in all", self.shell_id, code, self.bytes_received)
        connection.abort()
        self.connection = None
        return code

    async def _limit_start(self, connection: Connection) -> None:
        await asyncio.sleep(self._timing.start)
        if connection.is_starting:
            self.fail(
                LinkError(
                    f"The VM's container did not start within {self._timing.start:g} s. "
                    "Check the target's logs in CloudWatch."
                )
            )

    async def _renew(self, connection: Connection) -> None:
        await asyncio.sleep(self._timing.ready)
        while connection.outbox.round_trip is None:
            await asyncio.sleep(self._timing.ready)
        self._become_ready(connection)
        await asyncio.sleep(self._timing.renew_when_idle - self._timing.ready)
        while self.is_busy() and time.monotonic() - connection.opened < self._timing.renew_anyway:
            await asyncio.sleep(min(1, self._timing.heartbeat))
        await connection.close()

    def _become_ready(self, connection: Connection) -> None:
        if self.connection is connection and not self.connected:
            self.generation += 1
            self._set(LinkState(Phase.CONNECTED, round_trip=connection.outbox.round_trip))
            self.resize(*self.size)
            if self.connection is connection:
                self._receive(Opened())

    def _on_frame(self, connection: Connection, frame: Frame) -> None:
        if isinstance(frame, bytes | frames.Connected):
            self._become_ready(connection)
        if self.connection is not connection:
            return
        match frame:
            case bytes():
                self.bytes_received += len(frame)
                self._receive(frame)
            case Diagnostic():
                self._receive(frame)
            case frames.Heartbeat() if self.connected:
                self._set(LinkState(Phase.CONNECTED, round_trip=connection.outbox.round_trip))
            case frames.Fault():
                trace("link %s: the service reported a fault", self.shell_id)
                self._receive(Diagnostic(f"The service reported a fault: {frame.message}\n"))
            case frames.Connected() | frames.Closing():
                trace("link %s: %s", self.shell_id, frame)
        self.changes.notify()


def _ending(connection: Connection, code: int) -> LinkState | None:
    """The state to stay in, unless the shell may still be there for us."""
    if code == TAKEN_OVER:
        return LinkState(Phase.TAKEN_OVER, explain_close(code))
    if connection.exit:
        return LinkState(Phase.ENDED, f"The shell {connection.exit}.")
    if code in (1003, 1009):
        raise LinkError(explain_close(code))
    return None
