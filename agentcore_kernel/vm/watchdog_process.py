"""The watchdog's own program. It imports next to nothing unless it has VMs to stop."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress

# Whatever ends us may be ending our owner too. If it doesn't, the owner starts another.
GRACE_SECONDS = 2


def main() -> None:
    orders: dict[int, bytes | None] = {}
    leaving = threading.Timer(GRACE_SECONDS, os._exit, [0])
    signal.signal(signal.SIGTERM, lambda *_: None if leaving.ident else leaving.start())
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            orders = {key: order for key, order in (orders | pickle.load(sys.stdin.buffer)).items() if order}
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    leaving.cancel()
    if orders:
        from agentcore_kernel.vm.orphans import stop_orphans

        stop_orphans([pickle.loads(order) for order in orders.values() if order])


if __name__ == "__main__":
    main()
