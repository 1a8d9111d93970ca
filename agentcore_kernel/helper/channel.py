"""Requests to bash/helper.bash and their replies, over a link that is opened only when one waits."""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Protocol

from agentcore_kernel.bash_text import call, loading_lines, spell_mark
from agentcore_kernel.waiting import Changes, never
from agentcore_kernel.wire.link import Link, LinkEvent, Opened, Receiver
from agentcore_kernel.wire.link_state import LinkState, Phase

# How long it may say nothing: while its login profile runs, and in answer to a request.
START_SECONDS = 330
REPLY_SECONDS = 20
# A profile may swallow what is typed ahead, so the script is typed again this often.
RELOAD_SECONDS = 10
# After a refusal, such as for a full quota, don't ask the service again at once.
REST_SECONDS = 5
MAX_REPLY = 4 * 1024 * 1024
# TMOUT ends a helper whose owner has vanished.
_SET_UP = "set +efuxC; unset PROMPT_COMMAND PS0 PS1 IFS; declare TMOUT=600"


class NoAnswerError(Exception):
    """There is no helper, or the request was dropped before it was sent."""


class HelperHost(Protocol):
    def may_use_helper(self) -> bool: ...
    def open_helper_link(self, receive: Receiver) -> Link: ...
    def free(self, link: Link, reason: str) -> None: ...


class HelperChannel:
    def __init__(self, host: HelperHost) -> None:
        self._host = host
        self._link: Link | None = None
        self._changes, self._turn = Changes(), asyncio.Lock()
        self._heard = bytearray()
        # The mark that the script prints once it is loaded. Empty when that has come.
        self._awaited_mark = b""
        self._load = b""
        self._opened_at = self._loaded_at = self._rest_until = 0.0

    async def ask(
        self, request: str, *arguments: str | bytes | int, unless: Callable[[], object] = never
    ) -> str:
        """Raises NoAnswerError, as it does if `unless` holds before the request is sent."""

        def dropped() -> object:
            return unless() or not self._host.may_use_helper()

        async with self._turn:
            # A helper that has ended, as an idle one does, is replaced once.
            for _ in range(2):
                if dropped() or time.monotonic() < self._rest_until:
                    raise NoAnswerError
                link = self._started_link()
                while await self._until_ready(link, dropped):
                    if (reply := await self._exchange(link, call(request, *arguments))) is not None:
                        return reply
                if link.phase is not Phase.ENDED:
                    break
            if not dropped():
                self._rest_until = time.monotonic() + REST_SECONDS
            raise NoAnswerError

    def dismiss(self) -> None:
        """Ends the helper if that needs no dial. One that is left ends by itself."""
        if self._link and self._link.connection:
            self._host.free(self._link, "The helper was dismissed.")
        elif self._link:
            self._link.detach()

    def _started_link(self) -> Link:
        if not self._link or self._link.phase is Phase.ENDED:
            self._link = self._host.open_helper_link(self._receive)
            self._link.state.watch(self._on_state)
        self._link.start()
        return self._link

    def _on_state(self, state: LinkState) -> None:
        self._changes.notify()
        if self._link and state.phase is Phase.RECONNECTING and not self._turn.locked():
            self._link.detach()

    async def _until_ready(self, link: Link, dropped: Callable[[], object]) -> bool:
        while link.active and not dropped():
            if link.connected and not self._awaited_mark:
                return True
            if link.connected and time.monotonic() - self._opened_at > START_SECONDS:
                self._host.free(link, "The helper never became ready.")
            elif link.connected and time.monotonic() - self._loaded_at > RELOAD_SECONDS:
                self._type_script(link)
            await self._changes.until(
                lambda: not link.active or (link.connected and not self._awaited_mark), 0.1
            )
        return False

    def _type_script(self, link: Link) -> None:
        self._loaded_at = time.monotonic()
        link.send(self._load)

    async def _exchange(self, link: Link, command: str) -> str | None:
        """Returns None if the connection, or the helper, ended first."""
        nonce, connection = secrets.token_hex(6), link.connection
        begin, end = spell_mark(nonce, "begin"), spell_mark(nonce, "end")
        self._heard.clear()
        link.send(f"__ack_ask {nonce} {command}\n".encode())
        while link.connection is connection and end not in self._heard[-65536:]:
            received = link.bytes_received
            spoke = await self._changes.until(
                lambda: link.bytes_received > received or link.connection is not connection, REPLY_SECONDS
            )
            if not spoke or len(self._heard) > MAX_REPLY:
                self._host.free(link, "The helper did not answer.")
        reply, found, _ = self._heard.partition(begin)[2].partition(end)
        return reply.decode(errors="replace") if found else None

    def _receive(self, event: LinkEvent) -> None:
        if isinstance(event, Opened) and self._link:
            nonce = secrets.token_hex(6)
            self._awaited_mark, self._opened_at = spell_mark(nonce, "end"), time.monotonic()
            self._load = loading_lines(__package__, f"{_SET_UP}; __ack_ask {nonce} :")
            self._type_script(self._link)
        elif isinstance(event, bytes):
            self._heard += event
            if self._awaited_mark and self._awaited_mark in self._heard[-len(event) - 100 :]:
                self._awaited_mark = b""
            del self._heard[: -2 * MAX_REPLY]
            self._changes.notify()
