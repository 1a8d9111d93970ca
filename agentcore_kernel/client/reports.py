"""What `%agentcore` and the command line both do about targets and sessions. All of it may block."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.stopping import StopReport, stop_vm

STOPS_AT_ONCE = 8


def list_targets(settings: Settings) -> tuple[str, list[str]]:
    """The table, and what it may lack."""
    listing = targets.everywhere(settings.profile, settings.region)
    problems = list(map(str, listing.problems))
    if problems and not listing.targets:
        raise LinkError("\n".join(problems))
    rows = [(target.name, target.arn.kind, target.status, target.arn.text) for target in listing.targets]
    return _table(("NAME", "KIND", "STATUS", "ARN"), rows) or "No targets were found.\n", problems


def list_sessions() -> str:
    now = time.time()
    rows = [
        (
            session.session_id,
            span(now - session.started),
            f"{span(now - session.last_used)} ago",
            session.target,
        )
        for session in sessions.recorded()
    ]
    return _table(("SESSION", "AGE", "LAST USED", "TARGET"), rows) or "No sessions are recorded.\n"


def recorded_destinations(target: str | None, profile: str | None) -> list[Destination]:
    """For `stop --all`: every recorded session, or those on one target."""
    only = Destination.find(Settings.load(target=target, profile=profile)).target if target else None
    return [
        Destination.of(record, profile) for record in sessions.recorded() if only in (None, record.target)
    ]


def nothing_to_stop(target: str | None) -> str:
    return f"No sessions are recorded{f' on {target}' if target else ''}.\n"


def stop_sessions(destinations: Sequence[Destination], on_ended: Callable[[StopReport], object]) -> None:
    """Tries them all, and then raises for any whose VM may still run."""
    failures: list[AgentCoreError] = []
    with ThreadPoolExecutor(STOPS_AT_ONCE) as pool:
        for destination, stop in [(each, pool.submit(stop_vm, each)) for each in destinations]:
            try:
                on_ended(stop.result())
            except AgentCoreError as error:
                kind = UsageError if isinstance(error, UsageError) else LinkError
                failures.append(kind(f"Session {destination.session_id}: {error}"))
    if failures:
        raise failures[0] if len(failures) == 1 else LinkError("\n".join(map(str, failures)))


def span(seconds: float) -> str:
    minutes = int(max(seconds, 0) // 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{max(seconds, 0):.0f} s"


def _table(head: tuple[str, ...], rows: list[tuple[str, str, str, str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in (head, *rows))
