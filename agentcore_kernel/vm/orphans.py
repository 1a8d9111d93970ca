"""What the watchdog does for VMs whose owner has died."""

import os
import time
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentcore_kernel.account.aws import lend_keys
from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.trace import trace
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.stopping import STOPS_AT_ONCE, stop_vm, was_used_since

# Before each try. The network may be what ended the owner.
PAUSES = (0, 0.5, 2, 8)


@dataclass(frozen=True)
class Order:
    destination: Destination
    # The owner's, which may have changed since the watchdog began.
    environment: dict[str, str] = field(repr=False)
    # Those that last signed a dial. New ones could take an MFA code.
    keys: Any = field(default=None, repr=False)
    # Since when the owner has not seen the VM, if it is out of sight.
    unseen_since: float | None = None
    # Those that it knew of. After a later one, the VM that is there is someone else's.
    stops: Set[str] = frozenset()


def stop_orphans(orders: list[Order]) -> None:
    for pause in PAUSES:
        time.sleep(pause if orders else 0)
        for environment in {tuple(each.environment.items()) for each in orders}:
            os.environ.clear()
            os.environ.update(environment)
            alike = [each for each in orders if each.environment == os.environ]
            with ThreadPoolExecutor(STOPS_AT_ONCE) as pool:
                outcomes = list(pool.map(_carry_out, alike, [not pause] * len(alike)))
            done = [order for order, is_done in zip(alike, outcomes, strict=True) if is_done]
            orders = [each for each in orders if each not in done]


def _carry_out(order: Order, is_first_try: bool) -> bool:
    """If it fails for good, the session stays listed."""
    destination = order.destination
    trace("session %s: its owner has died", destination.session_id)
    with suppress(AgentCoreError):
        if order.keys and is_first_try:
            lend_keys(destination.settings.profile, order.keys)
        is_stopped = VmNotes(destination.target, destination.session_id).stops() - order.stops
        if not (is_stopped or was_used_since(destination, order.unseen_since)):
            stop_vm(destination, was_reached=True)
        return True
    return False
