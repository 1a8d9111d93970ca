"""What `%agentcore` and the command line both do about targets and sessions. All of it may block."""

import time

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.errors import LinkError
from agentcore_kernel.session.destination import Destination
from agentcore_kernel.settings import Settings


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


def find_session(session_id: str, target: str | None, profile: str | None) -> Destination:
    is_whole_id = len(session_id) >= 33
    if is_whole_id and not any(each.session_id.startswith(session_id) for each in sessions.recorded()):
        target = target or Settings.load().target
    if target:
        return Destination.find(Settings.load(target=target, session_id=session_id, profile=profile))
    return Destination.of(sessions.find(session_id), profile)


def stop_session(place: Destination) -> str:
    return f"Session {place.address.session_id} {'is stopped' if place.stop() else 'had already ended'}.\n"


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
