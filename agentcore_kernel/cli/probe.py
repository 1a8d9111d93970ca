"""`agentcore-kernel doctor --probe`: measures what AWS's documentation leaves open."""

import asyncio
import os
import re
import secrets
import sys
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from agentcore_kernel import __version__
from agentcore_kernel.account import sessions
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.base.waiting import never
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.orphans import Order
from agentcore_kernel.vm.stopping import stop_vm
from agentcore_kernel.vm.watchdog import watchdog
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.address import new_shell_id
from agentcore_kernel.wire.dialling import open_socket
from agentcore_kernel.wire.frames import Channel, Frame
from agentcore_kernel.wire.pacing import Timing
from agentcore_kernel.wire.refusals import ShellQuotaError, started_nothing

PLAN = (
    "The probe starts two billed VMs on this target, and stops them when it ends.\n"
    "For a few seconds it takes all the shells that are free, so other users may be refused one.\n"
)
FRAME_SIZES = (32_000, 32_768, 64_000, 65_536, 65_537)
FLOOD_BYTES = 600_000
MOST_SHELLS = 25
MOST_FRAMES = 20_000
ANSWER_SECONDS = 30
# Seconds: for stragglers, for a start that is slow enough to learn from, and for a stop to be felt.
SETTLE, SLOW_START, STOP_FELT = 0.3, 0.5, 30

Findings = AsyncIterator[tuple[str, str]]


def run(settings: Settings) -> bool:
    """Prints the report. Returns whether all was measured, and both VMs are stopped."""
    if settings.names_vm:
        raise UsageError("The probe stops its VMs, so it takes no session id, shell id or presigned URL.")
    probe = Probe(Destination.find(replace(settings, name=None)))
    print(PLAN, file=sys.stderr, flush=True)
    try:
        is_whole = asyncio.run(probe.report())
    finally:
        is_tidy = probe.stop_vms()
    return is_whole and is_tidy


def _print(name: str, finding: object) -> None:
    # AWS's messages name the account, the caller and the session.
    text = re.sub(
        r"arn:aws\S*[^\s.,)]|\b\d{12}\b|(?<!request id )\b\w{8}(-\w{4}){3}-\w{12}", "…", str(finding)
    )
    print(f"{name:22} {''.join(filter(str.isprintable, text))}", flush=True)


class BareConnection:
    """A connection to a shell, with nothing between the probe and the service's frames. It never redials."""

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


class Probe:
    def __init__(self, destination: Destination) -> None:
        self._first, self._second = destination, destination.in_session(str(uuid.uuid4()))
        self._running: list[Destination] = []

    async def report(self) -> bool:
        arn = self._first.address.arn
        _print("Probe", f"agentcore-kernel {__version__}, on a {arn.kind} in {arn.region}")
        try:
            for measure in (self._start, self._terminal, self._replay, self._frames, self._quota, self._stop):
                async for name, finding in measure():
                    _print(name, finding)
        except AgentCoreError as error:
            _print("FAIL", error)
            return False
        return True

    def stop_vms(self) -> bool:
        for destination in list(self._running):
            try:
                self._stop_vm(destination)
            except AgentCoreError as error:
                _print("FAIL", f"{error} `agentcore-kernel sessions` lists it.")
        _print("VMs left running", len(self._running))
        return not self._running

    def _stop_vm(self, destination: Destination) -> None:
        stop_vm(destination, was_reached=True)
        self._disown(destination)

    def _disown(self, destination: Destination) -> None:
        self._running.remove(destination)
        loop.call(watchdog.guard, destination, None)

    async def _start_vm(self, destination: Destination) -> BareConnection:
        sessions.remember(destination.record())
        self._running.append(destination)
        loop.call(watchdog.guard, destination, Order(destination, dict(os.environ)))
        try:
            return await BareConnection.dial(destination, new_shell_id("probe"))
        except AgentCoreError as error:
            if started_nothing(error):
                self._disown(destination)
                sessions.forget(destination.target, destination.session_id)
            raise

    async def _dial(self, shell_id: str = "") -> BareConnection:
        """Only just after the first VM has answered, since a dial would start it again."""
        if not await self._main.is_answering():
            raise LinkError("The VM stopped answering.")
        return await BareConnection.dial(self._first, shell_id or new_shell_id("probe"))

    async def _new_shell(self) -> BareConnection:
        shell = await self._dial()
        await shell.listen(lambda: shell.output)
        return shell

    async def _reattach(self, shell: BareConnection) -> BareConnection:
        again = await self._dial(shell.shell_id)
        await again.is_answering()
        await again.listen(never, SETTLE)
        await again.detach()
        return again

    async def _start(self) -> Findings:
        dialled = time.monotonic()
        main = self._main = await self._start_vm(self._first)
        upgraded = time.monotonic()
        await main.send(Channel.HEARTBEAT)
        if not await main.listen(lambda: main.statuses or main.output, Timing.start):
            raise LinkError("The VM's container did not start.")
        took, was_echoed = time.monotonic() - upgraded, main.echoes
        yield "Start", f"{upgraded - dialled:.1f} s to the upgrade, and {took:.1f} s more to the shell"
        if took < SLOW_START:
            fate = "can't tell, since the container was ready at once"
        elif was_echoed:
            fate = "echoed"
        else:
            fate = "held until the shell is there" if await main.listen(lambda: main.echoes, 2) else "dropped"
        yield "Heartbeats at start", fate
        await main.listen(lambda: main.output, Timing.start)

    async def _terminal(self) -> Findings:
        async def whether(test: str, yes: str, no: str) -> str:
            return yes if await self._main.ask(f"{{ {test}; }} <&3 2>/dev/null && echo y") else no

        await self._main.ask(":", then="exec 3<&0")
        yield "User", await whether("((EUID == 0))", "root", "not root")
        yield "Terminal's owner", await whether("[[ -O /dev/fd/0 ]]", "the shell's user", "another user")
        yield "Terminal by /proc", await whether(": <>/proc/$$/fd/0", "can be opened", "can't be opened")

    async def _replay(self) -> Findings:
        shell, flag = await self._new_shell(), f"${{TMPDIR:-/tmp}}/agentcore-probe-{secrets.token_hex(6)}"
        flood = f"until [[ -e {flag} ]]; do sleep 0.05; done; printf %0{FLOOD_BYTES}d 0; rm {flag}"
        await shell.ask("echo delivered", then=flood)
        await shell.detach()
        again = await self._reattach(shell)
        is_whole = b":delivered>" in again.output
        yield "Replay", "the whole recent transcript" if is_whole else "only output made while detached"
        yield "Says reconnected", "yes" if any(status.reconnected for status in again.statuses) else "no"
        await self._main.ask(f": >{flag}; while [[ -e {flag} ]]; do sleep 0.05; done")
        again = await self._reattach(shell)
        yield "Replay's size", f"{len(again.output):,} bytes"
        yield "Connected STATUS", _place_of_status(again)
        counts = [
            any(status.bytes_dropped for status in each.statuses)
            for each in (again, await self._reattach(shell))
        ]
        yield "bytesDropped", ("not sent", "for each disconnect", "cumulative")[sum(counts)]
        await (await self._dial(shell.shell_id)).end_shell()

    async def _frames(self) -> Findings:
        shell, largest = await self._new_shell(), 0
        await shell.ask(":", then="cat >/dev/null")
        for size in FRAME_SIZES:
            await shell.send(Channel.STDIN, ((b"x" * 999 + b"\n") * 66)[: size - 1])
            if not await shell.is_answering():
                yield (
                    "Largest frame",
                    f"{largest:,} bytes pass, and {size:,} get close code {shell.close_code}",
                )
                shell = await self._dial(shell.shell_id)
                break
            largest = size
        else:
            yield "Largest frame", f"{largest:,} bytes pass, and no more were tried"
        await shell.end_shell()

    async def _quota(self) -> Findings:
        shells: list[BareConnection] = []
        with suppress(ShellQuotaError):
            while len(shells) < MOST_SHELLS:
                shells.append(await self._dial())
        if len(shells) == MOST_SHELLS:
            yield "Shells", f"more than {MOST_SHELLS}"
        else:
            yield "Shells", f"{len(shells) + 1}, less any that others hold"
            try:
                await (await self._start_vm(self._second)).detach()
                yield "Counted over", "each session"
            except ShellQuotaError:
                yield "Counted over", "all of the target's sessions"
        await asyncio.gather(*(shell.detach() for shell in shells))
        try:
            await (await self._dial()).detach()
            yield "Detached shells", "don't count"
        except ShellQuotaError:
            yield "Detached shells", "count"

    async def _stop(self) -> Findings:
        main = self._main
        main.frames.clear()
        await asyncio.to_thread(self._stop_vm, self._first)
        await main.listen(never, STOP_FELT)
        kinds = {frames.Closing: "a CLOSE frame", frames.Exited: "the shell's exit STATUS"}
        sent = [name for kind, name in kinds.items() if any(isinstance(frame, kind) for frame in main.frames)]
        ending = f"close code {main.close_code}" if main.close_code else f"silence for {STOP_FELT} s"
        yield "A stop sends", ", then ".join([*sent, ending])
        await main.detach()


def _place_of_status(connection: BareConnection) -> str:
    if len(connection.statuses) != 1:
        return "comes twice" if connection.statuses else "never comes"
    first = next(frame for frame in connection.frames if isinstance(frame, bytes | frames.Connected))
    return "comes after output" if isinstance(first, bytes) else "comes first"
