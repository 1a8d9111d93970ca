"""Ending every process of an emulated VM, and no other.

Each carries the VM's mark as its limit on file locks. Linux ignores that limit, and a process inherits
it through `nohup`, `setsid` and `env -i`.
"""

import os
import re
import resource
import secrets
import signal
from contextlib import suppress
from pathlib import Path

_RLIMIT_LOCKS = 10


class Mark:
    def __init__(self) -> None:
        self._number = 10**15 + secrets.randbelow(10**15)

    def put_on(self) -> None:
        """In a child, before its program starts."""
        with suppress(ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (self._number, resource.RLIM_INFINITY))

    def kill_all(self) -> None:
        """Until no more are found, since they may be forking."""
        killed: set[int] = set()
        while found := set(filter(self._is_on, map(int, filter(str.isdigit, os.listdir("/proc"))))) - killed:
            killed |= found
            for pid in found:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def _is_on(self, pid: int) -> bool:
        with suppress(OSError):
            return bool(
                re.search(rb"file locks +%d " % self._number, Path(f"/proc/{pid}/limits").read_bytes())
            )
        return False
