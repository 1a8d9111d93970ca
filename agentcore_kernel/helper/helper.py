"""The helper: a helper in the same session that acts beside a running cell."""

import asyncio
import secrets
import time
from collections.abc import Callable

from agentcore_kernel.bash_text import call, loading_lines, spell_mark
from agentcore_kernel.waiting import Changes
from agentcore_kernel.wire.link import Dial, Link, LinkEvent
from agentcore_kernel.wire.link_state import Phase
from agentcore_kernel.wire.pacing import Timing

REPLY_SECONDS = 20
# After a refusal, such as for a full quota, don't ask the service again at once.
REST_SECONDS = 5
MAX_REPLY = 4 * 1024 * 1024
# TMOUT ends a helper whose owner has vanished.
_SET_UP = "set +efuxC; unset PROMPT_COMMAND PS0 PS1 IFS; declare TMOUT=600"


class Helper:
    def __init__(self, dial: Dial | None, timing: Timing) -> None:
        self._link = Link(dial, timing, self._receive) if dial else None
        self._changes, self._turn = Changes(), asyncio.Lock()
        self._heard = bytearray()
        self._loaded = self._closings = 0
        self._rest_until = 0.0
        self._allowed = True
        if self._link:
            self._link.state.watch(self._changes.notify)

    async def ask(
        self, request: str, *arguments: str | bytes | int, unless: Callable[[], object] = bool
    ) -> str | None:
        """Calls a function of bash/helper.bash. None means that it can't be known.

        The request is dropped if `unless` holds when it is about to be sent.
        """
        link, closings = self._link, self._closings

        def dropped() -> object:
            # A request that outlived its owner would open a shell, or even a VM, that nobody ends.
            return not self._allowed or closings != self._closings or unless()

        async with self._turn:
            if not link or time.monotonic() < self._rest_until:
                return None
            for _ in range(2):
                if not dropped():
                    link.start()
                while link.state.value.active and not dropped():
                    if not link.connected:
                        await self._changes.until(lambda: link.connected or not link.state.value.active, 0.1)
                    elif (reply := await self._exchange(link, call(request, *arguments))) is not None:
                        return reply
                if link.state.value.phase is not Phase.ENDED:
                    break
            if not dropped():
                self._rest_until = time.monotonic() + REST_SECONDS
            return None

    def allow(self) -> None:
        """Takes requests again, after `end` or `detach`."""
        self._allowed = True

    async def end(self) -> None:
        self._drop_requests()
        if self._link:
            # An upgrade under way may already have made the shell.
            connecting = self._link.state.value.phase is Phase.CONNECTING
            await self._changes.until(lambda: not connecting or self._is_settled(), 5)
            await self._link.end()

    async def detach(self) -> None:
        self._drop_requests()
        if self._link:
            await self._link.detach()

    def _drop_requests(self) -> None:
        self._allowed = False
        self._closings += 1

    def _is_settled(self) -> bool:
        return self._link is None or self._link.state.value.phase is not Phase.CONNECTING

    async def _exchange(self, link: Link, command: str) -> str | None:
        nonce, generation = secrets.token_hex(6), link.generation
        begin, end = spell_mark(nonce, "begin"), spell_mark(nonce, "end")
        self._heard.clear()
        if self._loaded != generation:
            self._loaded = generation
            link.send(loading_lines(__package__, ("helper",), _SET_UP))
        link.send(f"__ack_ask {nonce} {command}\n".encode())
        if not await self._changes.until(
            lambda: end in self._heard[-65536:] or not link.connected or link.generation != generation,
            REPLY_SECONDS,
        ):
            await link.end()
        reply, found, _ = self._heard.partition(begin)[2].partition(end)
        return reply.decode(errors="replace") if found and link.generation == generation else None

    def _receive(self, event: LinkEvent) -> None:
        if isinstance(event, bytes):
            self._heard += event
            del self._heard[: max(len(self._heard) - MAX_REPLY, 0)]
            self._changes.notify()
