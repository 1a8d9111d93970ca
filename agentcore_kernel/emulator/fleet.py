"""What the emulated service knows: its VMs, its open connections, and counts for tests to read."""

from collections import deque
from typing import NamedTuple, Protocol

from agentcore_kernel.emulator.behaviour import Behaviour, Refusal
from agentcore_kernel.emulator.lane import Bottleneck
from agentcore_kernel.emulator.signatures import Keys
from agentcore_kernel.emulator.vm import Vm
from agentcore_kernel.wire.address import Arn

MAX_DETACHED_ON_HARNESS = 20


class Socket(Protocol):
    def enforce_time_limits(self) -> None: ...


class Invocation(NamedTuple):
    session_id: str
    qualifier: str | None
    body: bytes
    accept: str | None
    user_id: str | None


class Fleet:
    def __init__(self, behaviour: Behaviour, keys: Keys) -> None:
        self.behaviour, self.keys = behaviour, keys
        self.vms: dict[tuple[str, str], Vm] = {}
        self.vms_started = 0
        self.sockets: set[Socket] = set()
        self.uplink, self.downlink = Bottleneck(behaviour), Bottleneck(behaviour)
        # The latest shell ids asked for, calls to the agent, and close codes that blamed a client.
        self.upgrades: deque[str] = deque(maxlen=1000)
        self.invocations: deque[Invocation] = deque(maxlen=100)
        self.complaints: deque[int] = deque(maxlen=1000)

    def vm(self, arn: Arn, session_id: str) -> Vm:
        """Starts it, if it isn't running."""
        if (arn.text, session_id) not in self.vms:
            self.vms[arn.text, session_id] = Vm(self.behaviour)
            self.vms_started += 1
        return self.vms[arn.text, session_id]

    def check_room(self, arn: Arn, vm: Vm, shell_id: str) -> None:
        if shell_id in vm.shells:
            return
        most, counted = self.behaviour.max_shells, [vm]
        if self.behaviour.quota_scope == "runtime":
            counted = [each for (target, _), each in self.vms.items() if target == arn.text]
        if arn.kind == "runtime" and sum(len(each.shells) for each in counted) >= most:
            raise Refusal("runtime-full")
        detached = [shell for shell in vm.shells.values() if not shell.viewer]
        if len(vm.shells) - len(detached) >= most:
            raise Refusal("harness-full")
        if len(detached) > MAX_DETACHED_ON_HARNESS:
            detached[0].kill()

    def stop_vm(self, key: tuple[str, str]) -> bool:
        if vm := self.vms.pop(key, None):
            vm.stop()
        return vm is not None

    def enforce_time_limits(self) -> None:
        for socket in list(self.sockets):
            socket.enforce_time_limits()
        for key in [key for key, vm in self.vms.items() if vm.has_expired()]:
            self.stop_vm(key)
