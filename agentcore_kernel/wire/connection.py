"""One WebSocket to one shell: pacing what we send, noting what it says of itself, and noticing silence."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.frames import Channel, Frame
from agentcore_kernel.wire.outbox import Outbox
from agentcore_kernel.wire.pacing import FRAME_BURST, FRAMES_PER_SECOND, Timing, TokenBucket

CLOSE_SECONDS = 2
END_SHELL_SECONDS = 5


class Connection:
    def __init__(
        self, socket: ClientConnection, timing: Timing, tasks: Tasks, *, may_be_starting: bool
    ) -> None:
        """A container that is starting may say nothing for minutes, not even to echo a heartbeat."""
        self.opened = self.heard_at = time.monotonic()
        self.request_id = socket.response.headers.get("x-amzn-RequestId") if socket.response else None
        self.outbox = Outbox()
        # What its STATUS frames have said.
        self.reconnected: bool | None = None
        self.bytes_dropped = 0
        self.exit: frames.Exited | None = None
        # Set by the first STATUS or output.
        self.greeted = asyncio.Event()
        self._may_be_starting = may_be_starting
        self._socket, self._timing, self._tasks = socket, timing, tasks
        self._sendable, self._receiving = asyncio.Event(), asyncio.Lock()

    @property
    def is_starting(self) -> bool:
        return self._may_be_starting and not self.greeted.is_set()

    def send_input(self, data: bytes) -> None:
        self.outbox.add_input(data)
        self._sendable.set()

    def send_urgent(self, channel: Channel, payload: bytes = b"") -> None:
        self.outbox.add_urgent(channel, payload)
        self._sendable.set()

    async def serve(self, receive: Callable[[Frame], None], reading: asyncio.Event) -> int:
        """Passes on frames while `reading` is set, and returns the close code.

        If it is cancelled, the socket stays open for `close` or `end_shell`.
        """
        side_tasks = [self._tasks.start(self._write()), self._tasks.start(self._keep_alive(reading))]
        try:
            async with self._receiving:
                while await reading.wait():
                    if (frame := frames.decode(await self._socket.recv())) is not None:
                        self._note(frame)
                        receive(frame)
                    if isinstance(frame, frames.Closing | frames.Fault):
                        break
        except ConnectionClosed as closed:
            return closed.rcvd.code if closed.rcvd else 1006
        finally:
            for side_task in side_tasks:
                side_task.cancel()
        return 1006

    async def end_shell(self) -> bool:
        """Kills the shell. Returns whether the service confirmed it."""
        try:
            async with asyncio.timeout(END_SHELL_SECONDS), self._receiving:
                await self._socket.send(frames.encode(Channel.CLOSE))
                while not isinstance(
                    frames.decode(await self._socket.recv()), frames.Closing | frames.Exited
                ):
                    pass
            return True
        except ConnectionClosed as closed:
            return bool(closed.rcvd and closed.rcvd.code == 1000)
        except TimeoutError:
            return False
        finally:
            self.abort()

    async def close(self) -> None:
        """Leaves the shell running."""
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), CLOSE_SECONDS)
        finally:
            self.abort()

    def abort(self) -> None:
        self._socket.transport.abort()

    def _note(self, frame: Frame) -> None:
        self.heard_at = time.monotonic()
        if isinstance(frame, bytes | frames.Connected):
            # Echoes are matched in order, so a heartbeat that nothing heard would put all later ones out.
            if self.is_starting and self.outbox.forget_heartbeats():
                self.send_urgent(Channel.HEARTBEAT)
            self.greeted.set()
        match frame:
            case frames.Heartbeat():
                self.outbox.note_echo(self.heard_at)
            case frames.Connected():
                self.reconnected = self.reconnected or frame.reconnected
                self.bytes_dropped = frame.bytes_dropped or self.bytes_dropped
            case frames.Exited():
                self.exit = frame

    async def _write(self) -> None:
        bucket = TokenBucket(FRAMES_PER_SECOND, FRAME_BURST)
        with suppress(ConnectionClosed):
            while await self._sendable.wait():
                if wait := bucket.take(time.monotonic()):
                    await asyncio.sleep(wait)
                if self.outbox:
                    await self._socket.send(frames.encode(*self.outbox.take(time.monotonic())))
                if not self.outbox:
                    self._sendable.clear()

    async def _keep_alive(self, reading: asyncio.Event) -> None:
        with suppress(TimeoutError):
            if self.is_starting:
                await asyncio.wait_for(self.greeted.wait(), self._timing.ready / 2)
        while True:
            asked, was_reading = time.monotonic(), reading.is_set()
            self.send_urgent(Channel.HEARTBEAT)
            await asyncio.sleep(self._timing.silence)
            if self.heard_at <= asked and was_reading and reading.is_set() and not self.is_starting:
                self.abort()
            await asyncio.sleep(max(self._timing.heartbeat - self._timing.silence, 0))
