"""Ports for kernels that no other test can take first.

Jupyter frees the ports it has picked before the kernel binds them. These lie below the range
that the system hands out, and each worker has a share of its own.
"""

import os
import socket
from contextlib import suppress
from itertools import cycle, islice

SHARE = 500
_first = 10_000 + SHARE * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = cycle(range(_first, _first + SHARE))


def unclaimed_port(ip):
    for port in islice(_ports, SHARE):
        with suppress(OSError), socket.create_server((ip, port)):
            return port
    raise OSError(f"No port is free from {_first} to {_first + SHARE}.")
