"""Listing and stopping sessions."""

from dataclasses import dataclass

from agentcore_kernel.account import sessions
from agentcore_kernel.base.caller import Asker
from agentcore_kernel.base.trace import log
from agentcore_kernel.vm.stopping import find_session, stop_vm


@dataclass(frozen=True)
class SessionInfo:
    """A session that this user has opened and not stopped. Times are seconds since the epoch."""

    session_id: str
    target: str
    started: float
    last_used: float


def list_sessions() -> list[SessionInfo]:
    """The most recently used comes first. AWS can't say which of them have expired."""
    return [
        SessionInfo(each.session_id, each.target, each.started, each.last_used)
        for each in sessions.recorded()
    ]


def stop_session(session_id: str) -> None:
    """Ends a session's VM, given its id or enough of its start. Raises unless the VM has then ended."""
    with Asker():
        report = stop_vm(find_session(session_id))
    for warning in report.warnings:
        log.warning("%s", warning)
