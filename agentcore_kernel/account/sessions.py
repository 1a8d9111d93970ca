"""The sessions that this user has opened. AWS can't list them, and a forgotten one costs money."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.private_files import state_folder, state_path, write_private

VERSION = 1
# The longest life of a VM.
KEEP_SECONDS = 14 * 24 * 3600


@dataclass(frozen=True)
class SessionRecord:
    target: str  # an ARN, or "local"
    session_id: str
    qualifier: str | None
    profile: str | None
    auth: str
    bearer_token_file: str | None
    started: float
    last_used: float


def recorded() -> list[SessionRecord]:
    """The most recently used comes first."""
    path = _path()
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise UsageError(f"{path} is from a newer agentcore-kernel. Upgrade this one to use it.")
        sessions = [SessionRecord(**fields) for fields in stored["sessions"]]
        recent = [session for session in sessions if time.time() - session.last_used < KEEP_SECONDS]
    except FileNotFoundError:
        return []
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} can't be read ({error}). Mend it, or move it away.") from None
    return sorted(recent, key=lambda session: -session.last_used)


def readable() -> list[SessionRecord]:
    """For work that a damaged record must not hold up."""
    try:
        return recorded()
    except UsageError:
        return []


def remember(session: SessionRecord) -> SessionRecord:
    """Returns it with the start time of any earlier record."""
    with _editing() as sessions:
        if earlier := sessions.get((session.target, session.session_id)):
            session = replace(session, started=earlier.started)
        sessions[session.target, session.session_id] = session
    return session


def forget(target: str, session_id: str) -> None:
    with _editing() as sessions:
        sessions.pop((target, session_id), None)


def matching(sessions: list[SessionRecord], prefix: str) -> list[SessionRecord]:
    """Those that have that id, or else those whose id starts so."""
    begun = [session for session in sessions if prefix and session.session_id.startswith(prefix)]
    return [session for session in begun if session.session_id == prefix] or begun


def find(prefix: str) -> SessionRecord:
    """Takes a session id, or enough of its start."""
    matches = matching(recorded(), prefix)
    if len(matches) != 1:
        problem = "Several recorded sessions start" if matches else "No recorded session starts"
        raise UsageError(f"{problem} with {prefix!r}. `sessions` lists them; for any other, add --target.")
    return matches[0]


@contextmanager
def _editing() -> Iterator[dict[tuple[str, str], SessionRecord]]:
    with FileLock(state_folder() / "sessions.lock", timeout=10):
        sessions = {(session.target, session.session_id): session for session in recorded()}
        yield sessions
        stored = {"version": VERSION, "sessions": [asdict(session) for session in sessions.values()]}
        write_private(_path(), json.dumps(stored, indent=1))


def _path() -> Path:
    return state_path("sessions.json")
