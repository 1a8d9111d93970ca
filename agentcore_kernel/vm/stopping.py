"""Stopping a VM, from any process, and saying only what happened. All of it may block."""

from dataclasses import dataclass
from enum import Enum

from agentcore_kernel.account import sessions
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.account.stop_call import StopAnswer
from agentcore_kernel.account.vm_notes import VmNotes, stopped_sessions
from agentcore_kernel.base.errors import AgentCoreError, LinkError
from agentcore_kernel.base.settings import Settings, clean
from agentcore_kernel.base.trace import trace
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.wire.address import SHORTEST_SESSION_ID


class StopOutcome(Enum):
    STOPPED = "is stopped"
    HAD_ENDED = "had already ended"


@dataclass(frozen=True)
class StopReport:
    destination: Destination
    outcome: StopOutcome
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([f"Session {self.destination.session_id} {self.outcome.value}.", *self.warnings])


def find_session(session: str, target: str | None = None, profile: str | None = None) -> Destination:
    """Takes a session id, or the start of a recorded one."""
    session, target = clean(session), clean(target or "")
    known = _known(session)
    if not target and (known or len(session) < SHORTEST_SESSION_ID or not Settings.load().target):
        return Destination.of(known[0] if len(known) == 1 else sessions.find(session), profile)
    whole_id = known[0].session_id if len({record.session_id for record in known}) == 1 else session
    named = Destination.find(Settings.load(target=target, session_id=whole_id, profile=profile))
    # The record has the qualifier and the auth that the session was opened with.
    return next((Destination.of(record, profile) for record in known if named.is_at(record)), named)


def stop_vm(destination: Destination, *, was_reached: bool = False) -> StopReport:
    """Raises unless the VM is known to have ended. No client on this machine dials it meanwhile."""
    target, session_id = destination.target, destination.session_id
    notes, known = VmNotes(target, session_id), _known(session_id)
    others = sorted(
        {record.target for record in sessions.readable() if record.session_id == session_id} - {target}
    )
    warnings = [f"A session of that id is also recorded on {other}, and was not stopped." for other in others]
    with notes.stopping():
        answer = destination.request_stop()
        trace("session %s: the stop's answer is %s", session_id, answer.name.lower())
        # The service says the same of a VM that has ended and of a wrong target.
        if answer is StopAnswer.NOT_FOUND and not (was_reached or any(map(destination.is_at, known))):
            hint = (
                f"It is recorded on {others[0]}."
                if others
                else "Its VM has ended, or that is the wrong target."
            )
            raise LinkError(f"Nothing was stopped: {target} has no session {session_id}. {hint}")
        try:
            sessions.forget(target, session_id)
        except (AgentCoreError, OSError) as error:
            warnings.append(f"It may still be listed, since the record can't be written: {error}")
        try:
            notes.add_stop(destination.record())
        except OSError as error:
            warnings.append(
                f"Other programs here can't be told ({error.strerror}), so each may dial it once."
            )
    outcome = StopOutcome.STOPPED if answer is StopAnswer.STOPPED else StopOutcome.HAD_ENDED
    return StopReport(destination, outcome, tuple(warnings))


def _known(session: str) -> list[SessionRecord]:
    return sessions.matching(sessions.readable(), session) or stopped_sessions(session)
