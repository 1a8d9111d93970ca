"""One forwarded port. It lives on the loop thread.

A process on the VM, the keeper, stands for it. So the forward keeps the helper open, and ends whenever
processes do. Connections start only beside the keeper, and so never dial.
"""

import asyncio
import socket
from collections.abc import Coroutine
from typing import Any

from agentcore_kernel.base.bash_text import call, source_of
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.helper.command import Chore
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.ports.connection import SILENCE_SECONDS, Connection, Trouble
from agentcore_kernel.ports.listeners import LOOPBACK, Listeners
from agentcore_kernel.ports.screening import Screen

# Each is a process. The rest of those that the helper can run are left for other work.
MOST_CONNECTIONS = 150
# How long a connection waits for another to end.
CROWDED_SECONDS = 10
CLOSED = "It was closed."

TROUBLES = {
    Trouble.REFUSED: "Nothing listens on port {port} of the VM. Connections will work once a server does.",
    Trouble.CROWDED: f"A connection to port {{port}} was refused, since {MOST_CONNECTIONS} are open.",
    Trouble.HTTPS: "For HTTPS, use https://{host}:{local}/. Under other names it may carry Jupyter's login.",
    Trouble.CUT_OFF: (
        "The VM has neither perl nor python3, so it can't tell port {port} that a client has finished "
        f"sending. Such a connection is closed after {SILENCE_SECONDS} s of silence."
    ),
}


class Forwarder:
    def __init__(self, helper: Helper, port: int, local_port: int | None) -> None:
        if port == local_port and helper.vm.destination.is_emulated:
            raise UsageError(f"This VM is emulated, so its port {port} is on this machine already.")
        self.port, self._helper, self._vm = port, helper, helper.vm
        self._listeners = listeners = Listeners(helper.vm.session_id, local_port)
        self.address, self.url = (LOOPBACK, listeners.port), f"http://{listeners.own_host}:{listeners.port}/"
        self.keeper = RemoteProcess(Chore(source_of(__package__, "keeper") + call("keep_forward", port)))
        # Why it has ended, or nothing.
        self.ending = Observable("")
        self._screen = Screen(listeners.own_name, listeners.own_host)
        self._tasks: set[asyncio.Task[None]] = set()
        self._told: set[Trouble] = set()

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
            self._report(Trouble.REFUSED)
        for listener in self._listeners.sockets:
            self._start(self._accept(listener))
        self._vm.tasks.start(self._end_with_keeper())

    async def close(self, why: str = CLOSED) -> None:
        self.keeper.abandon(AgentCoreError(CLOSED))
        self.ending.set(self.ending.value or why)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        self._listeners.close()

    async def _end_with_keeper(self) -> None:
        await self.keeper.changes.until(lambda: self.keeper.is_done)
        lost = self._helper.state.value.detail if self.keeper.error else ""
        await self.close(self._vm.lifetime.why_ended or lost or "Its process on the VM was killed.")

    async def _accept(self, listener: socket.socket) -> None:
        """One connection at a time waits here for the link or for room, and the rest in the backlog."""
        patience = CROWDED_SECONDS
        while True:
            try:
                peer, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                # As when we are out of descriptors, until a connection ends.
                await asyncio.sleep(0.1)
                continue
            connection = Connection(peer, self.port, self._screen, self._report)
            try:
                link = await self._helper.start_unasked(connection.process, MOST_CONNECTIONS, patience)
            except BaseException:
                connection.close()
                raise
            patience = CROWDED_SECONDS if link else 0
            work = connection.run(link) if link else connection.refuse(Trouble.CROWDED)
            self._start(work).add_done_callback(lambda _, each=connection: each.close())  # type: ignore[misc]

    def _report(self, trouble: Trouble | None) -> str:
        """Each kind is told once, and a refusal again if the server has answered since."""
        if not trouble:
            self._told.discard(Trouble.REFUSED)
            return ""
        words = TROUBLES[trouble].format(port=self.port, host=self._listeners.own_host, local=self.address[1])
        if trouble not in self._told:
            self._told.add(trouble)
            self._vm.news.tell(Notice(words))
        return words

    def _start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._tasks.add(task := self._vm.tasks.start(work))
        task.add_done_callback(self._tasks.discard)
        return task
