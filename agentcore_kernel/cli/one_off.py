"""The client of a command that does one thing on a VM, and then leaves."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from agentcore_kernel.base import loop
from agentcore_kernel.base.settings import LOCAL, Settings
from agentcore_kernel.base.trace import log
from agentcore_kernel.client.client import Client
from agentcore_kernel.vm.destination import find_record, is_called
from agentcore_kernel.vm.lifetime import COMMAND

TEMPORARY = "No --session-id was given, so this used a new VM, which is now stopped. Its files are gone."

Flags = dict[str, str | None]


@contextmanager
def one_off_client(settings: Settings) -> Iterator[Client]:
    client, has_failed = Client(settings, COMMAND), True
    # So that a transfer which CI cancels leaves its files whole.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield client
        has_failed = False
    finally:
        had_vm = client.lifetime.may_run
        loop.submit(client.close(has_failed=has_failed)).result()
        if had_vm and not (client.lifetime.may_run or settings.session_id):
            log.warning(TEMPORARY)


def recorded_target(flags: Flags) -> str | None:
    record = find_record(Settings.load(**flags))
    return record.target if record else None


def names_target(word: str, flags: Flags) -> bool:
    """For a first word, which may as well be a prompt or a path."""
    known = flags["target"] or recorded_target(flags) or Settings.load().target
    return not known or word == LOCAL or word.startswith("arn:") or is_called(known, word)
