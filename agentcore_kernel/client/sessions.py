"""Listing targets, and listing and stopping sessions, for every surface. All of it may block."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.base.caller import Caller
from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.base.settings import Settings, clean
from agentcore_kernel.base.trace import log
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.stopping import StopReport, stop_vms


@dataclass(frozen=True)
class SessionInfo:
    """A session that this user has opened and not stopped. Times are seconds since the epoch."""

    session_id: str
    target: str
    started: float
    last_used: float
    name: str | None = None


def list_sessions() -> list[SessionInfo]:
    """The most recently used comes first. AWS can't say which of them have expired."""
    return [
        SessionInfo(each.session_id, each.target, each.started, each.last_used, each.name)
        for each in sessions.recorded()
    ]


def stop_session(session_id: str) -> None:
    """Takes an id, its start, a name, or a pattern of names. Raises unless their VMs have then ended."""
    with Caller():
        stop_vms(to_stop([session_id]), log_warnings)


def log_warnings(report: StopReport) -> None:
    for warning in report.warnings:
        log.warning("%s", warning)


def to_stop(words: Sequence[str], target: str | None = None, profile: str | None = None) -> list[Destination]:
    """With no words, every recorded session, or those on the target."""
    if not all(map(clean, words)):
        raise UsageError("No recorded session has an empty id. `sessions` lists them.")
    load = partial(Settings.load, target=target, profile=profile)
    if not words:
        return Destination.everything(load())
    found = [each for word in words for each in Destination.matching(load(session_id=word))]
    return list({(each.target, each.session_id): each for each in found}.values())


def nothing_to_stop(target: str | None = None) -> str:
    return f"No sessions are recorded{f' on {target}' if target else ''}.\n"


def table_of_targets(settings: Settings) -> tuple[str, list[str]]:
    """The table, and what it may lack."""
    listing = targets.everywhere(settings.profile, settings.region)
    problems = list(map(str, listing.problems))
    if problems and not listing.targets:
        raise LinkError("\n".join(problems))
    rows = [(target.name, target.arn.kind, target.status, target.arn.text) for target in listing.targets]
    return _table(("NAME", "KIND", "STATUS", "ARN"), rows) or "No targets were found.\n", problems


def table_of_sessions() -> str:
    now = time.time()
    rows = [
        (
            each.session_id,
            each.name or "-",
            span(now - each.started),
            f"{span(now - each.last_used)} ago",
            each.target,
        )
        for each in sessions.recorded()
    ]
    return _table(("SESSION", "NAME", "AGE", "LAST USED", "TARGET"), rows) or nothing_to_stop()


def span(seconds: float) -> str:
    minutes = int(max(seconds, 0) // 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{max(seconds, 0):.0f} s"


def _table(head: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in (head, *rows))
