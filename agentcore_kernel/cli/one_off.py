"""The client of a command that does one thing on a VM, and then leaves."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from agentcore_kernel.base import loop
from agentcore_kernel.base.settings import LOCAL, Settings
from agentcore_kernel.client.client import Client
from agentcore_kernel.vm.destination import with_recorded_flags

TEMPORARY = "No --session-id was given, so this used a new VM, which is now stopped. Its files are gone."

Flags = dict[str, str | None]


@contextmanager
def one_off_client(flags: Flags) -> Iterator[Client]:
    client = Client.for_program(Settings.load(**with_recorded_flags(flags)))
    # A CI job that is cancelled must stop its VM too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield client
    finally:
        is_temporary = client.stops_vm
        loop.submit(client.close()).result()
        if is_temporary and not client.may_have_vm:
            print(f"agentcore-kernel: {TEMPORARY}", file=sys.stderr)


def names_target(word: str, flags: Flags) -> bool:
    """For a first word, which may as well be a prompt or a path."""
    known = with_recorded_flags(flags)["target"] or Settings.load().target
    if not known or word in (LOCAL, known) or word.startswith("arn:"):
        return True
    # An ARN ends in the id, which is the name and a suffix.
    return word in (its_id := known.rpartition("/")[2], its_id.rpartition("-")[0])
