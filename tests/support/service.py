"""The emulator on a thread of its own, with handles for causing faults."""

import asyncio
import select
import threading
from contextlib import contextmanager

from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.server import Emulator
from agentcore_kernel.emulator.signatures import Keys


class Service:
    def __init__(self, **switches):
        self.behaviour, self.keys = Behaviour(**switches), Keys()
        self.emulator = Emulator(self.behaviour, self.keys)
        self.endpoint = self.emulator.endpoint
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self.emulator.serve())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def call(self, action):
        async def on_loop():
            return action()

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result(10)

    def cut(self, how="1006", prefix=""):
        """Drops the connections to shells whose id has the prefix."""
        self.call(lambda: [s.drop(how) for s in list(self.emulator.sockets) if s.shell_id.startswith(prefix)])

    def go_offline(self):
        self.behaviour.refuse = ["internal"] * 100_000
        self.cut()

    def go_online(self):
        self.behaviour.refuse = []

    @contextmanager
    def stalled(self):
        """Answers nothing until the block ends."""
        over = threading.Event()
        self._loop.call_soon_threadsafe(over.wait)
        try:
            yield
        finally:
            over.set()

    @contextmanager
    def link_stalled(self, shell_id):
        """Holds up the connection to one shell until the block ends."""
        sockets = self.call(lambda: [s for s in self.emulator.sockets if s.shell_id == shell_id])
        self.call(lambda: [socket.moving.clear() for socket in sockets])
        try:
            yield
        finally:
            self.call(lambda: [socket.moving.set() for socket in sockets])

    def has_unread_requests(self):
        """Whether someone has connected to the stalled service."""
        return bool(select.select(self.emulator._listeners, [], [], 0)[0])

    def stop_vms(self):
        self.call(lambda: [self.emulator.stop_vm(key) for key in list(self.emulator.vms)])

    @property
    def shells(self):
        vms = self.emulator.vms
        return self.call(lambda: {name: shell for vm in vms.values() for name, shell in vm.shells.items()})

    @property
    def home(self):
        (vm,) = self.emulator.vms.values()
        return vm.home

    def replay(self):
        """All that a reconnect to any shell could be sent."""
        return b"".join(bytes(shell._recent) for shell in self.shells.values())

    def close(self):
        shells = self.shells.values()
        self._loop.call_soon_threadsafe(self._serving.cancel)
        self._thread.join(10)
        for shell in shells:
            shell.process.kill()

    def _run(self):
        self._loop.run_until_complete(asyncio.wait([self._serving]))
        for task in asyncio.all_tasks(self._loop):
            task.cancel()
        self._loop.run_until_complete(asyncio.sleep(0.02))
        self._loop.close()
