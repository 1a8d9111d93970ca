"""Which session is meant, and how to be let in. Everything here may block."""

import os
import time
import uuid
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from glob import has_magic
from typing import Any

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.account.auth import Auth, address_in_url
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.account.stop_call import StopAnswer, request_stop
from agentcore_kernel.account.vm_notes import VmNotes, stopped_sessions
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.settings import LOCAL, MADE_UP_ID, Settings, clean_id
from agentcore_kernel.emulator.behaviour import ACCOUNT, LOCAL_ARN
from agentcore_kernel.emulator.local import LocalEmulator, ensure_local, find_local, require_linux
from agentcore_kernel.wire.address import SHORTEST_SESSION_ID, Address, Arn, new_shell_id

NO_TARGET = (
    "No target is set, so nothing ran. Give one, as with --target, or set AGENTCORE_TARGET. In a notebook:\n"
    "  %agentcore connect NAME_OR_ARN   a runtime or harness (`%agentcore targets` lists them)\n"
    "  %agentcore connect local         this machine, with no sandbox"
)
_CREDENTIALS = {"auth", "bearer_token", "bearer_token_file"}


@dataclass(frozen=True)
class Destination:
    settings: Settings
    address: Address
    # Whether we made up the session id, so that no VM can have had it.
    is_fresh: bool = False

    @classmethod
    def find(cls, settings: Settings, fresh_id: str | None = None) -> "Destination":
        """`fresh_id` is for the session, if the settings lead to none."""
        if settings.presigned_url:
            return cls(settings, address_in_url(settings.presigned_url))
        if record := find_record(settings):
            return cls.of(record, settings)
        if not settings.target:
            raise UsageError(NO_TARGET)
        session_id = settings.session_id or fresh_id or str(uuid.uuid4())
        return cls._at(settings, session_id, is_fresh=not settings.session_id)

    @classmethod
    def of(cls, record: SessionRecord, settings: Settings | None = None) -> "Destination":
        """The settings' arguments win over the record, and that wins over the environment."""
        settings = settings or replace(Settings.load(), name=None)
        given = settings.given | (_CREDENTIALS if settings.given & _CREDENTIALS else set())
        filled: dict[str, Any] = {
            name: value for name, value in flags_of(record).items() if name not in given
        }
        filled |= {"target": record.target, "session_id": record.session_id, "presigned_url": None}
        return cls._at(replace(settings, **filled), record.session_id)

    @classmethod
    def matching(cls, settings: Settings) -> "list[Destination]":
        """As `find`, but the session may be a pattern of names, or of ids that people chose."""
        pattern, records = settings.session_id or "", sessions.readable()
        if not has_magic(pattern) or any(record.session_id == pattern for record in records):
            return [cls.find(settings)]

        def matches(record: SessionRecord) -> bool:
            words = [record.name, None if MADE_UP_ID.fullmatch(record.session_id) else record.session_id]
            return any(fnmatchcase(word, pattern) for word in words if word)

        if not (found := _on_target(list(filter(matches, sessions.recorded())), settings)):
            raise UsageError(f"No recorded session has a name like {pattern!r}. `sessions` lists them.")
        return [cls.of(record, settings) for record in found]

    @classmethod
    def everything(cls, settings: Settings) -> "list[Destination]":
        """Every recorded session, or those on a target that is given."""
        return [cls.of(record, settings) for record in _on_target(sessions.recorded(), settings)]

    @classmethod
    def _at(cls, settings: Settings, session_id: str, is_fresh: bool = False) -> "Destination":
        shell_id = settings.shell_id or new_shell_id()
        return cls(settings, Address(_arn_of(settings), session_id, shell_id, settings.qualifier), is_fresh)

    @property
    def is_local(self) -> bool:
        return self.settings.target == LOCAL and not self.settings.presigned_url

    @property
    def is_emulated(self) -> bool:
        """By its account, which AWS gives to nobody."""
        return self.address.arn.text.startswith(f"{ACCOUNT}:")

    @property
    def target(self) -> str:
        return LOCAL if self.is_local else self.address.arn.text

    @property
    def session_id(self) -> str:
        return self.address.session_id

    def is_at(self, other: "SessionRecord | Destination") -> bool:
        """Whether it is the same VM."""
        return (self.target, self.session_id) == (other.target, other.session_id)

    def in_session(self, session_id: str) -> "Destination":
        return replace(self, address=replace(self.address, session_id=session_id), is_fresh=False)

    def named(self, name: str | None) -> "Destination":
        return replace(self, settings=replace(self.settings, name=name))

    def auth(self) -> Auth:
        """Starts the local emulator, if that is the target."""
        if self.is_local:
            return _local_auth(ensure_local())
        given = self.settings
        return Auth(
            given.auth_kind, given.profile, given.bearer_token, given.bearer_token_file, given.presigned_url
        )

    def listed(self) -> SessionRecord | None:
        return next(filter(self.is_at, sessions.readable()), None)

    def refuse_unmeant_start(self) -> None:
        """For a command, whose words would otherwise run on an empty VM. Asking for its stop shows intent."""
        if self.settings.stop_on_close and "stop_on_close" in self.settings.given:
            return
        if self.is_fresh and "name" in self.settings.given and self.settings.stop_on_close is None:
            name = self.settings.name
            raise UsageError(
                f"No recorded session has the name {name!r}. Start it: agentcore-kernel start --name {name}"
            )
        if VmNotes(self.target, self.session_id).stops() and not any(map(self.is_at, sessions.recorded())):
            raise UsageError(
                f"Session {self.session_id} was stopped, so nothing was done. To start a new VM with that "
                f"id: agentcore-kernel start --session-id {self.session_id}"
            )

    def record(self) -> SessionRecord:
        given, now = self.settings, time.time()
        # Keys in the environment win over AWS_PROFILE, but not over a profile that is passed.
        inherited = None if os.environ.get("AWS_ACCESS_KEY_ID") else os.environ.get("AWS_PROFILE")
        return SessionRecord(
            self.target,
            self.address.session_id,
            self.address.qualifier,
            given.profile or inherited or None,
            given.auth_kind,
            given.bearer_token_file,
            now,
            now,
            given.name,
            protocol=given.protocol,
            agent_url=given.agent_url if self.is_emulated else None,
        )

    def request_stop(self) -> StopAnswer:
        if not self.is_local:
            return request_stop(self.auth(), self.address)
        emulator = find_local()
        return request_stop(_local_auth(emulator), self.address) if emulator else StopAnswer.NOT_FOUND


def flags_of(record: SessionRecord) -> dict[str, str]:
    """The settings that lead back to a recorded session."""
    names = (
        "target",
        "session_id",
        "qualifier",
        "profile",
        "auth",
        "bearer_token_file",
        *sessions.AGENT_FACTS,
    )
    return {name: value for name in names if (value := getattr(record, name))}


def find_record(settings: Settings) -> SessionRecord | None:
    """By its id, its name or the start of its id. None means a session that this machine doesn't know."""
    if not settings.session_id:
        named = (
            [record for record in sessions.recorded() if record.name == settings.name]
            if settings.name
            else []
        )
        return next(iter(_on_target(named, settings)), None)
    word = settings.session_id
    is_whole = len(word) >= SHORTEST_SESSION_ID
    records = sessions.readable() if is_whole else sessions.recorded()
    found = [each for each in records if word in (clean_id(each.session_id), each.name)]
    if not (found or is_whole) and VmNotes.of_name(word).stops():
        raise UsageError(
            f"Session {word} was stopped. To start another: agentcore-kernel start --name {word}"
        )
    # No other id starts with one that was made up, and no other target has it.
    found = found or [
        each
        for each in stopped_sessions(word) or records
        if each.session_id.startswith(word)
        and not (is_whole and settings.target and not MADE_UP_ID.fullmatch(each.session_id))
    ]
    found = _on_target(found, settings)
    if len(found) > 1 and len({each.session_id for each in found}) == 1 and settings.target:
        found = _on_target(found, replace(settings, given=frozenset({"target"}))) or found
    if len(found) > 1:
        raise UsageError(f"Several recorded sessions start with {word!r}. Give the whole id, and the target.")
    if not (found or is_whole):
        on_target = f", on {settings.target}" if "target" in settings.given else ""
        raise UsageError(
            f"No recorded session has the name {word!r}, or an id that starts so{on_target}. "
            "`agentcore-kernel sessions` lists them, and `agentcore-kernel start --name NAME` starts one. "
            f"A new session id has {SHORTEST_SESSION_ID} to 256 characters."
        )
    return found[0] if found else None


def is_called(target: str, word: str) -> bool:
    """An ARN ends in the id, which is the name and a suffix."""
    its_id = target.rpartition("/")[2]
    return word in (target, its_id) or (word != LOCAL and word == its_id.rpartition("-")[0])


def _on_target(records: list[SessionRecord], settings: Settings) -> list[SessionRecord]:
    """The environment's target counts only for a session that is from there too."""
    is_from_environment = settings.session_id and "session_id" not in settings.given
    if not (records and settings.target and ("target" in settings.given or is_from_environment)):
        return records
    called = [each for each in records if is_called(each.target, settings.target)]
    if len({each.target for each in called}) == 1 and not settings.region:
        return called
    target = LOCAL if settings.target == LOCAL else _arn_of(settings).text
    return [each for each in records if each.target == target]


def _arn_of(settings: Settings) -> Arn:
    assert settings.target
    if settings.target == LOCAL:
        require_linux()
        return Arn.parse(LOCAL_ARN)
    try:
        return targets.resolve(settings.target, settings.profile, settings.region)
    except AgentCoreError:
        if any(settings.target in (each.name, each.session_id) for each in sessions.readable()):
            raise UsageError(
                f"That is a session, not a target. Write --session-id {settings.target}"
            ) from None
        raise


def _local_auth(emulator: LocalEmulator) -> Auth:
    return Auth("bearer", token=emulator.token, local_endpoint=emulator.endpoint)
