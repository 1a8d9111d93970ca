"""One forwarded port. It lives on the loop thread.

A process on the VM, the keeper, stands for it. So the forward keeps the helper open, and ends whenever
processes do. Connections start only beside the keeper, and so never dial.
"""

import asyncio
import socket
import time
from collections.abc import Coroutine
from functools import partial
from typing import Any

from agentcore_kernel.base.bash_text import call, source_of
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.trace import log
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.helper.command import Chore
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.ports.connection import SILENCE_SECONDS, Connection, Trouble
from agentcore_kernel.ports.listeners import LOOPBACK, Listeners, accept, is_readable
from agentcore_kernel.ports.screening import Screen

# Each is a process. The rest of those that the helper can run are left for other work.
MOST_CONNECTIONS = 150
# How long a connection waits for another to end.
CROWDED_SECONDS = 10
# A close passes on what clients have sent, until that stalls for the first, or has taken the second.
STALL_SECONDS, FLUSH_SECONDS = 3, 60
CLOSED = "It was closed."

TROUBLES = {
    Trouble.REFUSED: (
        "Nothing listens on port {port} of the VM, at 127.0.0.1 or 0.0.0.0. "
        "Connections will work once a server does."
    ),
    Trouble.CROWDED: f"A connection to port {{port}} was refused, since {MOST_CONNECTIONS} processes run.",
    Trouble.HTTPS: "For HTTPS, use https://{host}:{local}/. Under other names it may carry Jupyter's login.",
    Trouble.CUT_OFF: (
        "The VM has neither perl nor python3, so it can't tell port {port} that a client has finished "
        f"sending. Such a connection is reset after {SILENCE_SECONDS} s of silence."
    ),
    Trouble.UNSENT: "The forward was closed before port {port} of the VM had taken all that was sent to it.",
}


class Forwarder:
    def __init__(self, helper: Helper, port: int, local_port: int | None) -> None:
        if port == local_port and helper.vm.destination.is_emulated:
            raise UsageError(f"This VM is emulated, so its port {port} is on this machine already.")
        self.port, self._helper, self._vm = port, helper, helper.vm
        self._listeners = listeners = Listeners(helper.vm.session_id, local_port)
        self.address, self.url = (LOOPBACK, listeners.port), f"http://{listeners.own_host}:{listeners.port}/"
        self.keeper = RemoteProcess(Chore(source_of(__package__, "keeper") + call("keep_forward", port)))
        # Why it has ended, and the latest trouble. Each may be empty.
        self.ending, self.notice = Observable(""), Observable("")
        self.screen = Screen(listeners.own_name, listeners.own_host)
        self._tasks: set[asyncio.Task[None]] = set()
        self._connections: set[Connection] = set()

    @property
    def is_crowded(self) -> bool:
        return self._helper.process_count >= MOST_CONNECTIONS

    @property
    def from_elsewhere(self) -> str:
        port = self.address[1]
        return (
            f"If your browser is on another machine, run `ssh -L {port}:{LOOPBACK}:{port} THIS_MACHINE` "
            f"there, and open http://{self._listeners.own_name}:{port}/"
        )

    async def open(self) -> None:
        """Once the keeper has been started."""
        await self.keeper.until_readable(Source.STDOUT)
        if (found := self.keeper.read(Source.STDOUT).strip()) == b"unable":
            raise LinkError("The VM's bash was built without /dev/tcp, so it can't forward a port.")
        if found != b"listening":
            self.report(Trouble.REFUSED)
        for listener in self._listeners.sockets:
            self._start(self._accept(listener))
        self._vm.tasks.start(self._end_with_keeper())

    async def close(self, why: str = CLOSED) -> None:
        try:
            if not await self._flush():
                why = self.report(Trouble.UNSENT)
        finally:
            self.keeper.abandon(AgentCoreError(CLOSED))
            self.ending.set(self.ending.value or why)
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)
            self._listeners.close()

    def log_notices(self) -> None:
        def say(notice: str) -> None:
            if notice:
                log.warning("%s", notice)

        say(self.notice.value)
        self.notice.watch(say)

    def report(self, trouble: Trouble) -> str:
        self.notice.set(words := self._words_for(trouble))
        return words

    def note_answer(self) -> None:
        if self.notice.value and self.notice.value == self._words_for(Trouble.REFUSED):
            self.notice.set("")

    def _words_for(self, trouble: Trouble) -> str:
        return TROUBLES[trouble].format(port=self.port, host=self._listeners.own_host, local=self.address[1])

    async def _flush(self) -> bool:
        """Returns False if it gives up."""
        began = moved = time.monotonic()
        before: object = None
        while self._tasks and not self.keeper.is_done:
            progress = [each.progress for each in self._connections if each.has_unsent]
            progress += [each for each in self._listeners.sockets if is_readable(each)]
            if progress != before:
                before, moved = progress, time.monotonic()
            elif not progress:
                # Twice, since what has just been read is for a moment in no place that we can see.
                break
            if progress and time.monotonic() > min(moved + STALL_SECONDS, began + FLUSH_SECONDS):
                return False
            await asyncio.sleep(0.005)
        return True

    async def _end_with_keeper(self) -> None:
        await self.keeper.changes.until(lambda: self.keeper.is_done)
        if not self.ending.value:
            lost = self.keeper.error and (
                self._helper.state.value.detail or "The link to the VM was given up."
            )
            why = self._vm.lifetime.why_ended or lost or "Its process on the VM was killed."
            self.notice.set(f"Port {self.port} of the VM is no longer forwarded. {why}")
            await self.close(why)

    async def _accept(self, listener: socket.socket) -> None:
        """One connection at a time waits here for the link or for room, and the rest in the backlog."""
        patience = CROWDED_SECONDS
        while True:
            self._connections.add(connection := Connection(await accept(listener), self))
            try:
                link = await self._helper.start_unasked(connection.process, MOST_CONNECTIONS, patience)
            except BaseException:
                self._forget(connection)
                raise
            patience = CROWDED_SECONDS if link else 0
            work = connection.run(link) if link else connection.refuse(Trouble.CROWDED)
            self._start(work).add_done_callback(partial(self._forget, connection))

    def _forget(self, connection: Connection, *_: object) -> None:
        self._connections.discard(connection)
        connection.close()

    def _start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._tasks.add(task := self._vm.tasks.start(work))
        task.add_done_callback(self._tasks.discard)
        return task
