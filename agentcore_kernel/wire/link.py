"""A link to one shell that outlives its connections."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from agentcore_kernel.errors import AgentCoreError, LinkError
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.connection import Connection
from agentcore_kernel.wire.frames import Channel, Diagnostic, Frame
from agentcore_kernel.wire.link_state import LinkState, Observable, Phase
from agentcore_kernel.wire.pacing import Timing, connection_worked
from agentcore_kernel.wire.refusals import (
    TAKEN_OVER,
    RetryableError,
    TokenRefusedError,
    UnreachableError,
    explain_close,
)


@dataclass(frozen=True)
class Opened:
    """A new connection is ready. The output that follows starts with a replay."""


LinkEvent = bytes | Opened | Diagnostic
Dial = Callable[[], Awaitable[Connection]]


class Link:
    """Input is never carried from one connection to the next: its fate is unknown."""

    def __init__(self, dial: Dial, timing: Timing, receive: Callable[[LinkEvent], None]) -> None:
        self.state = Observable(LinkState(Phase.DETACHED))
        self.generation = 0
        self.size = (120, 30)
        # What the current connection's STATUS frames said.
        self.reconnected: bool | None = None
        self.bytes_dropped = 0
        self.is_idle: Callable[[], bool] = lambda: True
        self._dial, self._timing, self._receive = dial, timing, receive
        self._connection: Connection | None = None
        self._task: asyncio.Task[None] | None = None
        self._error: AgentCoreError | None = None
        self._exit: frames.Exited | None = None
        self._evicted = self._ending = False
        self._hurry = asyncio.Event()

    @property
    def connected(self) -> bool:
        return self.state.value.phase is Phase.CONNECTED

    @property
    def error(self) -> AgentCoreError:
        """Why the link is not active."""
        return self._error or LinkError(self.state.value.detail or "The shell was detached.")

    def start(self) -> None:
        """Connects in the background, or cuts short the wait for the next try."""
        if self.state.value.active:
            self._hurry.set()
        else:
            self._error, self._ending = None, False
            self.state.set(LinkState(Phase.CONNECTING, attempt=1))
            self._task = asyncio.create_task(self._run())

    def send(self, data: bytes) -> None:
        if self._connection:
            self._connection.send_input(data)

    def discard_unsent_input(self) -> None:
        if self._connection:
            self._connection.discard_unsent_input()

    def resize(self, columns: int, rows: int) -> None:
        self.size = (columns, rows)
        if self._connection:
            self._connection.send(Channel.RESIZE, frames.resize_payload(columns, rows))

    async def nudge(self) -> None:
        """Changes the size for a moment, which signals the foreground program without typing."""
        if self._connection:
            columns, rows = self.size
            other = rows + 1 if rows < frames.MAX_SIDE else frames.MAX_SIDE - 1
            self._connection.send(Channel.RESIZE, frames.resize_payload(columns, other))
            try:
                await asyncio.sleep(0.02)
            finally:
                self.resize(*self.size)

    async def detach(self) -> None:
        """Leaves the shell running."""
        if self.state.value.active:
            await self._stop(LinkState(Phase.DETACHED))

    async def end(self) -> None:
        """Kills the shell, if we hold it."""
        if self._connection and self._task:
            self._ending = True
            self.discard_unsent_input()
            self._connection.send(Channel.CLOSE)
            await asyncio.wait([self._task], timeout=2)
        await self._stop(LinkState(Phase.ENDED, "The shell was closed."))

    async def _stop(self, state: LinkState) -> None:
        task, connection, self._ending = self._task, self._connection, True
        if connection:
            await connection.close()
        if task:
            task.cancel()
            await asyncio.wait([task])
        self.state.set(state)

    async def _run(self) -> None:
        failures, failing_since = 0, time.monotonic()
        problem: LinkError | None = None
        try:
            while True:
                try:
                    connection = await self._dial()
                except RetryableError as error:
                    problem = error
                except TokenRefusedError as error:
                    if isinstance(problem, TokenRefusedError):
                        raise
                    problem = error
                else:
                    code = await self._serve(connection)
                    if self._ending or self._is_final(code):
                        return
                    problem = RetryableError(explain_close(code) + _request_note(connection))
                    lifetime = time.monotonic() - connection.opened
                    if connection_worked(code, lifetime, connection.round_trip is not None):
                        failures, failing_since = 0, time.monotonic()
                failures += 1
                await self._pause(problem, failures, time.monotonic() - failing_since)
        except AgentCoreError as error:
            self._fail(error)
        except Exception as error:
            self._fail(LinkError(f"The link failed unexpectedly: {error!r}"))

    def _fail(self, error: AgentCoreError) -> None:
        # The kinds of LinkError only steer retries.
        self._error = LinkError(str(error)) if isinstance(error, LinkError) else error
        self.state.set(LinkState(Phase.FAILED, str(error)))

    def _is_final(self, code: int) -> bool:
        if code == TAKEN_OVER:
            self.state.set(LinkState(Phase.TAKEN_OVER, explain_close(code)))
        elif self._exit and not self._evicted:
            self.state.set(LinkState(Phase.ENDED, f"The shell {self._exit}."))
        elif code in (1003, 1009):
            raise LinkError(explain_close(code))
        return not self.state.value.active

    async def _pause(self, problem: LinkError, failures: int, elapsed: float) -> None:
        delay = self._timing.retry_delay(failures, elapsed, random.random())
        # Someone who has never been connected wants to hear of a wrong setting soon.
        patience = 3 if isinstance(problem, UnreachableError) else 7
        if delay is None or (self.generation == 0 and failures >= patience):
            raise LinkError(f"Gave up after {failures} tries. {problem}")
        phase = Phase.RECONNECTING if self.generation else Phase.CONNECTING
        self.state.set(LinkState(phase, str(problem), failures, time.time() + delay))
        self._hurry.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hurry.wait(), delay)
        self.state.set(replace(self.state.value, next_try=None))

    async def _serve(self, connection: Connection) -> int:
        self.reconnected, self.bytes_dropped = None, 0
        self._exit, self._evicted = None, False
        supervisor = asyncio.create_task(self._supervise(connection))
        try:
            return await connection.serve(lambda frame: self._on_frame(connection, frame))
        finally:
            supervisor.cancel()
            self._connection = None

    async def _supervise(self, connection: Connection) -> None:
        await asyncio.sleep(self._timing.ready)
        while connection.round_trip is None:
            await asyncio.sleep(self._timing.ready)
        self._become_ready(connection)
        await asyncio.sleep(self._timing.renew_when_idle - self._timing.ready)
        while not self.is_idle() and time.monotonic() - connection.opened < self._timing.renew_anyway:
            await asyncio.sleep(min(1, self._timing.heartbeat))
        await connection.close()

    def _become_ready(self, connection: Connection) -> None:
        if self._connection is not connection:
            self._connection = connection
            self.generation += 1
            self.resize(*self.size)
            self._receive(Opened())
            self.state.set(LinkState(Phase.CONNECTED, round_trip=connection.round_trip))

    def _on_frame(self, connection: Connection, frame: Frame) -> None:
        match frame:
            case bytes():
                self._become_ready(connection)
                self._receive(frame)
            case frames.Connected():
                self.reconnected = self.reconnected or frame.reconnected
                self.bytes_dropped = frame.bytes_dropped or self.bytes_dropped
                self._become_ready(connection)
            case frames.Heartbeat() if self._connection is connection:
                self.state.set(LinkState(Phase.CONNECTED, round_trip=connection.round_trip))
            case frames.Exited():
                self._exit = frame
            case frames.Fault():
                self._receive(Diagnostic(f"The service reported a fault: {frame.message}\n"))
                connection.abort()
            case frames.Closing():
                # Unless it echoes our own, the shell may still be there.
                self._evicted = self._exit is None
                connection.abort()
            case Diagnostic():
                self._receive(frame)


def _request_note(connection: Connection) -> str:
    return f" (request id {connection.request_id})" if connection.request_id else ""
