"""The sessions that this user has opened. AWS can't list them, and a forgotten one costs money."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.private_files import state_folder, state_path, write_private

VERSION = 2
AGENT_FACTS = ("protocol", "agent_url")
_VM_FACTS = ("started", "idle_limit", "fingerprint", "last_met")
# The longest life of a VM.
KEEP_SECONDS = 14 * 24 * 3600


class NameTakenError(UsageError):
    pass


@dataclass(frozen=True)
class SessionRecord:
    target: str  # an ARN, or "local"
    session_id: str
    qualifier: str | None
    profile: str | None
    auth: str
    bearer_token_file: str | None
    started: float  # when its present VM was first met
    last_used: float
    # Version 1 lacks these.
    name: str | None = None
    idle_limit: float | None = None
    # Of its VM: the last one that a user was told of, and the last one that was met.
    fingerprint: str | None = None
    last_met: str | None = None
    # As they were set.
    protocol: str | None = None
    agent_url: str | None = None


def recorded() -> list[SessionRecord]:
    """The most recently used comes first."""
    return sorted(in_order(), key=lambda session: -session.last_used)


def in_order() -> list[SessionRecord]:
    """As they were first recorded."""
    path = _path()
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] not in (1, VERSION):
            raise UsageError(f"{path} is from a newer agentcore-kernel. Upgrade this one to use it.")
        sessions = [SessionRecord(**fields) for fields in stored["sessions"]]
        return [session for session in sessions if time.time() - session.last_used < KEEP_SECONDS]
    except FileNotFoundError:
        return []
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} can't be read ({error}). Mend it, or move it away.") from None


def readable() -> list[SessionRecord]:
    """For work that a damaged record must not hold up."""
    try:
        return recorded()
    except UsageError:
        return []


def check_name(session: SessionRecord, others: Iterable[SessionRecord]) -> None:
    """A name belongs to one session, and a session has one name."""
    for other in others:
        is_same = (other.target, other.session_id) == (session.target, session.session_id)
        if session.name and other.name and is_same != (other.name == session.name):
            raise NameTakenError(
                f"The name {other.name} belongs to session {other.session_id}, on {other.target}, until "
                "that is stopped. Choose another name, or another session."
            )


def remember(session: SessionRecord, needs_name: bool = True) -> tuple[SessionRecord | None, SessionRecord]:
    """Returns the entry as it was, and as it is now. It keeps what the new one doesn't know."""
    key = (session.target, session.session_id)
    with _editing() as sessions:
        try:
            check_name(session, sessions.values())
        except NameTakenError:
            if needs_name:
                raise
            session = replace(session, name=None)
        if earlier := sessions.get(key):
            kept = {name: getattr(earlier, name) for name in _VM_FACTS}
            kept |= {
                name: getattr(session, name) or getattr(earlier, name) for name in ("name", *AGENT_FACTS)
            }
            session = replace(session, **kept)
        sessions[key] = session
    return earlier, session


def amend(session: SessionRecord, facts: dict[str, Any]) -> float:
    """Returns when its VM started. One that was stopped meanwhile stays forgotten."""
    with _editing() as sessions:
        if not (stored := sessions.get(key := (session.target, session.session_id))):
            return session.started
        sessions[key] = amended = replace(stored, **facts)
        if stored.last_met not in (None, amended.last_met):
            sessions[key] = replace(amended, started=time.time())
        return sessions[key].started


def forget(target: str, session_id: str) -> None:
    with _editing() as sessions:
        sessions.pop((target, session_id), None)


@contextmanager
def _editing() -> Iterator[dict[tuple[str, str], SessionRecord]]:
    with FileLock(state_folder() / "sessions.lock", timeout=10):
        sessions = {(session.target, session.session_id): session for session in in_order()}
        yield sessions
        stored = {"version": VERSION, "sessions": [asdict(session) for session in sessions.values()]}
        write_private(_path(), json.dumps(stored, indent=1))


def _path() -> Path:
    return state_path("sessions.json")
