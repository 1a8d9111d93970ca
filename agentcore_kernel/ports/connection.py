"""One TCP connection, whose other end is a process on the VM: see bash/relay.bash."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus

from agentcore_kernel.base.bash_text import call, source_of
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.helper.command import Chore
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import LARGEST_PIECE, InputClosedError, RemoteProcess
from agentcore_kernel.ports import screening
from agentcore_kernel.ports.screening import Screen, TurnedAwayError
from agentcore_kernel.wire.link import Link

# A server that can't be told of the end of its input is cut off after this much silence.
SILENCE_SECONDS = 3
# How long a refusal waits to see whether it can be spelled in HTTP.
OPENING_SECONDS = 0.5
NO_HALF_CLOSE = 3


class Trouble(Enum):
    REFUSED = auto()
    CROWDED = auto()
    HTTPS = auto()
    CUT_OFF = auto()


class _CutOffError(Exception):
    pass


class Connection:
    def __init__(
        self, peer: socket.socket, port: int, screen: Screen, report: Callable[[Trouble | None], str]
    ) -> None:
        """`report` is told of trouble, or that the server has answered, and returns the words for it."""
        self.process = RemoteProcess(Chore(source_of(__package__, "relay") + call("relay", port)))
        self._peer, self._screen, self._report = peer, screen, report
        self._loop, self._screened = asyncio.get_running_loop(), asyncio.Event()
        self._is_http = self._is_answered = self._is_passing_on = False
        self._pieces = 0
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Any end but a clean one is a reset, so that a reply which was cut short never looks whole.
        self._reset_at_close(True)

    async def run(self, link: Link) -> None:
        """Once the process has been sent."""
        self.process.count_reader(Source.STDOUT, 1)
        halves = [asyncio.create_task(self._send(link)), asyncio.create_task(self._receive())]
        try:
            try:
                await asyncio.gather(*halves)
            finally:
                for half in halves:
                    half.cancel()
                await asyncio.wait(halves)
            self._reset_at_close(False)
        except TurnedAwayError as refusal:
            await self._turn_away(refusal.answer)
        except _CutOffError:
            self._reset_at_close(not self._is_answered)
            if not self._is_http:
                self._report(Trouble.CUT_OFF)
        except (OSError, AgentCoreError):
            pass

    async def refuse(self, trouble: Trouble) -> None:
        """In place of `run`."""
        with suppress(OSError, TimeoutError):
            self._is_http = screening.is_request(await asyncio.wait_for(self._read(), OPENING_SECONDS))
        await self._turn_away(self._refusal(trouble))

    def close(self) -> None:
        self.process.abandon(AgentCoreError("The connection was closed."))
        self._peer.close()

    async def _send(self, link: Link) -> None:
        data, process = await self._read_opening(), self.process
        with suppress(InputClosedError):
            while data:
                self._is_answered = False
                await process.send(data)
                data = await self._read()
                if self._is_http:
                    self._screen.check_request(data)
        process.close_input()
        await process.changes.until(lambda: process.exit_code is not None or process.is_done)
        while process.exit_code == NO_HALF_CLOSE and not process.is_done:
            if await self._stays_silent(link):
                raise _CutOffError

    async def _stays_silent(self, link: Link) -> bool:
        pieces = self._pieces
        await self.process.changes.until(lambda: self.process.is_done, SILENCE_SECONDS)

        def has_spoken() -> bool:
            return self._pieces != pieces or self._is_passing_on or self.process.is_done

        return await link.waits_in_vain(has_spoken, 0)

    async def _read_opening(self) -> bytes:
        opening = more = await self._read()
        while more and screening.is_unfinished(opening) and len(opening) <= screening.LONGEST_HEAD:
            opening += (more := await self._read())
        self._is_http = screening.is_request(opening)
        try:
            self._screen.check_opening(opening, self._peer.getsockname()[0])
        except TurnedAwayError as refusal:
            if not refusal.answer:
                self._report(Trouble.HTTPS)
            raise
        self._screen.check_request(opening)
        self._screened.set()
        return opening

    async def _receive(self) -> None:
        process, opening = self.process, b""
        while await process.until_readable(Source.STDOUT):
            data = process.read(Source.STDOUT)
            if not self._pieces:
                self._report(None)
            self._pieces += 1
            self._is_passing_on = self._is_answered = True
            if screening.could_pass_for_a_response(opening := (opening + data[:8])[:8]):
                await self._screened.wait()
            await self._loop.sock_sendall(self._peer, data)
            self._is_passing_on = False
        await process.until_readable(Source.STDERR)
        if (ending := process.read(Source.STDERR).strip()) == b"refused":
            with suppress(TimeoutError):
                await asyncio.wait_for(self._screened.wait(), OPENING_SECONDS)
            raise TurnedAwayError(self._refusal(Trouble.REFUSED))
        if ending != b"0":
            raise ConnectionResetError
        self._peer.shutdown(socket.SHUT_WR)

    def _refusal(self, trouble: Trouble) -> bytes:
        words = self._report(trouble)
        return screening.response(HTTPStatus.BAD_GATEWAY, words) if self._is_http else b""

    async def _turn_away(self, answer: bytes) -> None:
        with suppress(OSError):
            if answer:
                await self._loop.sock_sendall(self._peer, answer)
                self._reset_at_close(False)

    async def _read(self) -> bytes:
        return await self._loop.sock_recv(self._peer, LARGEST_PIECE)

    def _reset_at_close(self, is_on: bool) -> None:
        self._peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_on, 0))
