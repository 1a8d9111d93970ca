"""One connection to a shell, with nothing between the probe and the service's frames. It never redials."""

import asyncio
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.dialling import open_socket
from agentcore_kernel.wire.frames import Channel, Frame
from agentcore_kernel.wire.pacing import Timing

ANSWER_SECONDS = 30
MOST_FRAMES = 20_000


class BareConnection:
    def __init__(self, socket: ClientConnection, shell_id: str) -> None:
        self.shell_id = shell_id
        self.frames: list[Frame] = []
        self.close_code: int | None = None
        self._socket = socket

    @classmethod
    async def dial(cls, destination: Destination, shell_id: str) -> "BareConnection":
        address = replace(destination.address, shell_id=shell_id)
        upgrade = await asyncio.to_thread(lambda: destination.auth().upgrade(address))
        return cls(await open_socket(upgrade, address, Timing.upgrade), shell_id)

    @property
    def output(self) -> bytes:
        return b"".join(frame for frame in self.frames if isinstance(frame, bytes))

    @property
    def statuses(self) -> list[frames.Connected]:
        return [frame for frame in self.frames if isinstance(frame, frames.Connected)]

    @property
    def echoes(self) -> int:
        return self.frames.count(frames.Heartbeat())

    async def send(self, channel: Channel, payload: bytes = b"") -> None:
        with suppress(ConnectionClosed):
            await self._socket.send(frames.encode(channel, payload))

    async def listen(self, until: Callable[[], object], seconds: float = ANSWER_SECONDS) -> bool:
        """Returns False if the time runs out, or the connection ends."""
        try:
            async with asyncio.timeout(seconds):
                while not until() and len(self.frames) < MOST_FRAMES:
                    if (frame := frames.decode(await self._socket.recv())) is not None:
                        self.frames.append(frame)
        except ConnectionClosed as closed:
            self.close_code = closed.rcvd.code if closed.rcvd else 1006
        except TimeoutError:
            pass
        return bool(until())

    async def is_answering(self) -> bool:
        before = self.echoes
        await self.send(Channel.HEARTBEAT)
        return await self.listen(lambda: self.echoes > before)

    async def ask(self, code: str, then: str = ":") -> str:
        """Types bash, and returns the one word that it prints. `then` goes on running afterwards."""
        tag = secrets.token_hex(4)
        await self.send(Channel.STDIN, f'printf "<%s:%s>\\n" {tag} "$({code})"; {then}\n'.encode())
        answer = re.compile(rf"<{tag}:([a-z-]{{0,40}})>".encode())
        await self.listen(lambda: answer.search(self.output))
        if not (found := answer.search(self.output)):
            raise LinkError("The shell did not answer a command.")
        return found[1].decode()

    async def detach(self) -> None:
        await self._socket.close()

    async def end_shell(self) -> None:
        await self.send(Channel.CLOSE)
        await self.listen(lambda: frames.Closing() in self.frames)
        await self.detach()
