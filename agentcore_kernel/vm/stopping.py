"""Stopping VMs, from any process, and saying only what happened. All of it may block."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass

from agentcore_kernel.account import sessions
from agentcore_kernel.account.stop_call import StopAnswer
from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.trace import trace
from agentcore_kernel.vm.destination import Destination

STOPS_AT_ONCE = 8


@dataclass(frozen=True)
class StopReport:
    destination: Destination
    answer: StopAnswer
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        outcome = "is stopped" if self.answer is StopAnswer.STOPPED else "had already ended"
        return " ".join([f"Session {self.destination.session_id} {outcome}.", *self.warnings])


def stop_vm(destination: Destination, *, was_reached: bool = False) -> StopReport:
    """Raises unless the VM is known to have ended. No client on this machine dials it meanwhile."""
    target, session_id = destination.target, destination.session_id
    notes = VmNotes(target, session_id)
    targets = {record.target for record in sessions.readable() if record.session_id == session_id}
    others = sorted(targets - {target})
    warnings = [f"A session of that id is also recorded on {other}, and was not stopped." for other in others]
    listed = destination.listed()
    with notes.stopping():
        answer = destination.request_stop()
        trace("session %s: the stop's answer is %s", session_id, answer.name.lower())
        # The service says the same of a VM that has ended and of a wrong target.
        if answer is StopAnswer.NOT_FOUND and not (was_reached or target in targets or notes.stops()):
            hint = f"It is recorded on {others[0]}." if others else "It has ended, or the target is wrong."
            raise LinkError(f"Nothing was stopped: {target} has no session {session_id}. {hint}")
        try:
            sessions.forget(target, session_id)
        except (AgentCoreError, OSError) as error:
            warnings.append(f"It may still be listed, since the record can't be written: {error}")
        try:
            notes.add_stop(destination.record())
            if listed and listed.name:
                VmNotes.of_name(listed.name).add_stop(listed)
        except OSError as error:
            warnings.append(
                f"Other programs here can't be told ({error.strerror}), so each may start it again."
            )
    return StopReport(destination, answer, tuple(warnings))


def stop_vms(destinations: Sequence[Destination], on_ended: Callable[[StopReport], object]) -> None:
    """Tries them all, and then raises for any whose VM may still run."""
    failures: list[AgentCoreError] = []
    with ThreadPoolExecutor(STOPS_AT_ONCE) as pool:
        stops = [pool.submit(copy_context().run, stop_vm, each) for each in destinations]
        for destination, stop in zip(destinations, stops, strict=True):
            try:
                on_ended(stop.result())
            except AgentCoreError as error:
                kind = UsageError if isinstance(error, UsageError) else LinkError
                failures.append(kind(f"Session {destination.session_id}: {error}"))
    if failures:
        raise failures[0] if len(failures) == 1 else LinkError("\n".join(map(str, failures)))


def was_used_since(destination: Destination, moment: float | None) -> bool:
    """By a client on this machine, which may then have started the VM that is there."""
    return bool(moment and (record := destination.listed()) and record.last_used > moment)
