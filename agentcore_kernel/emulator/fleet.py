"""What the emulated service knows: its VMs, its open connections, and counts for tests to read."""

from collections import deque
from typing import NamedTuple, Protocol

from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.lane import Bottleneck
from agentcore_kernel.emulator.signatures import Keys
from agentcore_kernel.emulator.vm import Vm
from agentcore_kernel.wire.address import Arn


class Socket(Protocol):
    def enforce_time_limits(self) -> None: ...


class Invocation(NamedTuple):
    session_id: str
    qualifier: str | None
    body: bytes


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
            self.vms[arn.text, session_id] = Vm(arn.kind, self.behaviour)
            self.vms_started += 1
        return self.vms[arn.text, session_id]

    def check_room(self, arn: Arn, vm: Vm, shell_id: str) -> None:
        is_shared = arn.kind == "runtime" and self.behaviour.quota_scope == "runtime"
        others = [each for (target, _), each in self.vms.items() if target == arn.text and each is not vm]
        vm.check_room(shell_id, sum(len(each.shells) for each in others) if is_shared else 0)

    def stop_vm(self, key: tuple[str, str]) -> bool:
        if vm := self.vms.pop(key, None):
            vm.stop()
        return vm is not None

    def enforce_time_limits(self) -> None:
        for socket in list(self.sockets):
            socket.enforce_time_limits()
        for key in [key for key, vm in self.vms.items() if vm.has_expired()]:
            self.stop_vm(key)
