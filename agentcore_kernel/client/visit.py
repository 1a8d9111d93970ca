"""The client through which URLs and JupyterLab's sidebar reach the files of a recorded session."""

import errno
import os
from dataclasses import replace

from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.client.client import Client
from agentcore_kernel.vm.destination import Destination, flags_of
from agentcore_kernel.vm.lifetime import VISITOR

# A connection keeps the VM billed.
IDLE_SECONDS = 60
# Somebody waits for each piece of work, so a VM that can't be reached is soon given up.
RETRY_SECONDS = 30

visitors: dict[object, Client] = {}


class NotRecordedError(UsageError, FileNotFoundError):
    errno = errno.ENOENT


def key_of(record: SessionRecord) -> object:
    """A session that was stopped and started again gets a new visitor."""
    stops = frozenset(VmNotes(record.target, record.session_id).stops())
    return os.getpid(), stops, *flags_of(replace(record, protocol=None, agent_url=None)).values()


def visitor_to(record: SessionRecord) -> Client:
    """All who visit one VM share it. It dials nothing until it is used."""
    if (key := key_of(record)) not in visitors:
        own = {"shell_id": None, "timeout": None, "detach_after": IDLE_SECONDS, "retry_for": RETRY_SECONDS}
        settings = replace(Settings.load(), name=None, presigned_url=None, stop_on_close=False, **own)  # type: ignore[arg-type]
        visitors.setdefault(key, Client(settings, VISITOR, Destination.of(record, settings)))
    return visitors[key]
