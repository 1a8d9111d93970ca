"""One TCP connection, whose other end is a process on the VM: see bash/relay.bash."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus
from typing import Protocol

from agentcore_kernel.base.bash_text import call, source_of
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.helper.command import Chore
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import LARGEST_PIECE, RemoteProcess
from agentcore_kernel.ports import screening
from agentcore_kernel.ports.listeners import is_readable, reset_at_close
from agentcore_kernel.ports.screening import BrowserHttpsError, Screen, TurnedAwayError
from agentcore_kernel.wire.link import Link

# After a client has finished, this much silence may be taken for the end.
SILENCE_SECONDS = 3
# How long we wait for a client's first bytes to show whether they are HTTP.
OPENING_SECONDS = 0.5
NO_HALF_CLOSE = 3


class Trouble(Enum):
    REFUSED = auto()
    CROWDED = auto()
    HTTPS = auto()
    CUT_OFF = auto()
    UNSENT = auto()


class Owner(Protocol):
    port: int
    screen: Screen

    @property
    def is_crowded(self) -> bool: ...

    def report(self, trouble: Trouble) -> str:
        """Returns the words for it."""

    def note_answer(self) -> None: ...


class Connection:
    def __init__(self, peer: socket.socket, owner: Owner) -> None:
        self.process = RemoteProcess(Chore(source_of(__package__, "relay") + call("relay", owner.port)))
        self._peer, self._owner = peer, owner
        self._loop, self._screened = asyncio.get_running_loop(), asyncio.Event()
        self._is_http = False
        # Bytes from the client, and from the VM, and whether some wait in our hands.
        self._taken = self._answered = 0
        self._is_sending = self._is_answering = False

    @property
    def progress(self) -> object:
        return self._taken, self.process.pending_input

    @property
    def has_unsent(self) -> bool:
        """Whether the client has sent something that the server has yet to get, be it only its end."""
        if self.process.is_done or self.process.exit_code is not None:
            return False
        return self._is_sending or any(self.process.pending_input) or is_readable(self._peer)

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
            reset_at_close(self._peer, False)
        except TurnedAwayError as refusal:
            await self._turn_away(refusal.answer)
        except BrowserHttpsError:
            self._owner.report(Trouble.HTTPS)
        except (OSError, AgentCoreError):
            pass

    async def refuse(self, trouble: Trouble) -> None:
        """In place of `run`."""
        with suppress(OSError):
            self._is_http = screening.is_request(await asyncio.wait_for(self._read(), OPENING_SECONDS))
        await self._turn_away(self._refusal(trouble))

    def close(self) -> None:
        self.process.abandon(AgentCoreError("The connection was closed."))
        self._peer.close()

    async def _send(self, link: Link) -> None:
        data, process, screen = await self._read_opening(), self.process, self._owner.screen
        self._is_http, is_at_request = screening.is_request(data), True
        screen.check_opening(data, self._peer.getsockname()[0])
        # The server may have stopped reading, and still be answering.
        with suppress(BrokenPipeError):
            while data:
                if is_at_request:
                    screen.check_request(data)
                    is_at_request = screening.is_whole_request(data)
                self._screened.set()
                await process.send(data)
                self._is_sending = False
                data = await self._read()
        self._screened.set()
        process.close_input()
        await process.changes.until(lambda: process.exit_code is not None or process.is_done)
        # The client may have gone altogether, which only an answer would show.
        is_untold = process.exit_code == NO_HALF_CLOSE
        while not process.is_done:
            if await self._stays_silent(link, lambda: is_untold or self._owner.is_crowded):
                if is_untold and not self._is_http:
                    self._owner.report(Trouble.CUT_OFF)
                raise ConnectionAbortedError

    async def _stays_silent(self, link: Link, matters: Callable[[], bool]) -> bool:
        answered = self._answered

        def has_spoken() -> bool:
            return self._answered != answered or self._is_answering or self.process.is_done

        await self.process.changes.until(lambda: self.process.is_done, SILENCE_SECONDS)
        return matters() and await link.waits_in_vain(has_spoken, 0)

    async def _read_opening(self) -> bytes:
        opening = more = await self._read()
        with suppress(TimeoutError):
            while more and screening.is_unfinished(opening) and len(opening) <= screening.LONGEST_HEAD:
                async with asyncio.timeout(OPENING_SECONDS if screening.may_be_other(opening) else None):
                    opening += (more := await self._read())
        return opening

    async def _receive(self) -> None:
        process, opening = self.process, b""
        while await process.until_readable(Source.STDOUT):
            data = process.read(Source.STDOUT)
            self._owner.note_answer()
            self._answered, self._is_answering = self._answered + len(data), True
            if screening.could_pass_for_a_response(opening := (opening + data[:8])[:8]):
                await self._screened.wait()
            await self._loop.sock_sendall(self._peer, data)
            self._is_answering = False
        await process.until_readable(Source.STDERR)
        if (ending := process.read(Source.STDERR).strip()) == b"refused":
            with suppress(TimeoutError):
                await asyncio.wait_for(self._screened.wait(), OPENING_SECONDS)
            raise TurnedAwayError(self._refusal(Trouble.REFUSED))
        if ending != b"0":
            raise ConnectionResetError
        self._peer.shutdown(socket.SHUT_WR)

    def _refusal(self, trouble: Trouble) -> bytes:
        words = self._owner.report(trouble)
        return screening.response(HTTPStatus.BAD_GATEWAY, words) if self._is_http else b""

    async def _turn_away(self, answer: bytes) -> None:
        with suppress(OSError):
            if answer:
                await self._loop.sock_sendall(self._peer, answer)
                reset_at_close(self._peer, False)

    async def _read(self) -> bytes:
        data = await self._loop.sock_recv(self._peer, LARGEST_PIECE)
        self._taken, self._is_sending = self._taken + len(data), True
        return data
