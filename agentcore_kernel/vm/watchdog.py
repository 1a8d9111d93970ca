"""Stops a kernel's VM if the kernel dies before it can, as it does when papermill is killed.

A small process reads the sessions to stop from a pipe, and acts on the last list when the pipe closes.
"""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict

from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.trace import trace
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.stopping import stop_vm


class Guardian:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._guarded: list[Destination] = []

    def guard(self, destinations: list[Destination]) -> None:
        """Replaces the list. The process starts with the first that isn't empty."""
        if destinations == self._guarded:
            return
        self._guarded = destinations
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Jupyter ends a kernel by signalling its whole process group.
            start_new_session=True,
        )
        assert self._process.stdin
        self._process.stdin.write(
            json.dumps([asdict(each.record()) for each in destinations]).encode() + b"\n"
        )


def _stop_when_orphaned() -> None:
    last = b"[]"
    for line in sys.stdin.buffer:
        last = line if line.endswith(b"\n") else last
    for record in (SessionRecord(**fields) for fields in json.loads(last)):
        trace("session %s: its kernel has died", record.session_id)
        # If this fails, the session stays listed.
        with suppress(AgentCoreError):
            stop_vm(Destination.of(record), was_reached=True)


if __name__ == "__main__":
    _stop_when_orphaned()
