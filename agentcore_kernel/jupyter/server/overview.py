"""Each session as JupyterLab shows it. The words are chosen here, and no page has its own idea of a VM."""

import time
from collections.abc import Mapping
from typing import Any

from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.account.vm_notes import Use
from agentcore_kernel.client.sessions import span
from agentcore_kernel.client.visit import key_of, visitors
from agentcore_kernel.jupyter import kernel_record
from agentcore_kernel.jupyter.server.vms import presence_of, vm_name
from agentcore_kernel.vm.lifetime import VISITOR
from agentcore_kernel.vm.presence import Life, Standing
from agentcore_kernel.vm.vm import DROPPED

_USERS = {
    "terminal": "a terminal",
    "files": "a file browser",
    "kernel": "a kernel (process {})",
    "program": "Python (process {})",
    "command": "a command (process {})",
}


def describe(record: SessionRecord, notebooks: Mapping[str, str]) -> dict[str, Any]:
    """`notebooks` has the name that belongs to each of this server's kernels."""
    standing, visitor = Standing.of(record), visitors.get(key_of(record))
    shown = ("target", "session_id", "name", "profile", "started", "last_used")
    return {key: getattr(record, key) for key in shown} | {
        "vm": vm_name(record),
        "state": standing.life,
        "age": span(time.time() - record.started),
        "outlook": _outlook(standing),
        "users": _users(record, standing.uses, notebooks),
        # Two file browsers must not keep each other going.
        "is_held": any(use.user != VISITOR.user for use in standing.connected),
        "files": presence_of(visitor),
        "files_problem": visitor.state.value.detail.replace(DROPPED, "The link dropped.") if visitor else "",
    }


def _outlook(standing: Standing) -> str:
    if standing.life is Life.RUNNING:
        return ""
    if standing.life is Life.IDLE:
        return f"Billed until it expires, in about {span(standing.seconds_left)}."
    return f"Last seen {span(standing.unseen_seconds)} ago."


def _users(record: SessionRecord, uses: list[Use], notebooks: Mapping[str, str]) -> list[str]:
    """A notebook counts even while it is away, since its next cell comes here."""
    names = set()
    for use in uses:
        kind, _, kernel_id = use.user.partition(" ")
        names.add(notebooks.get(kernel_id) or _USERS.get(kind, "{}").format(use.pid))
    for kernel_id, name in notebooks.items():
        flags = kept.flags if (kept := kernel_record.load(kernel_id)) else {}
        if (flags.get("target"), flags.get("session_id")) == (record.target, record.session_id):
            names.add(name if name in names else f"{name} (not connected)")
    return sorted(names)
