"""Where a shell is and how to be let in. Everything here may block."""

import os
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.account.auth import Auth, address_in_url
from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.account.stop_call import StopAnswer, request_stop
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import LOCAL, Settings, clean
from agentcore_kernel.emulator.behaviour import LOCAL_ARN
from agentcore_kernel.emulator.local import LocalEmulator, ensure_local, find_local, require_linux
from agentcore_kernel.wire.address import Address, Arn, new_shell_id

NO_TARGET = (
    "No target is set, so nothing ran. Connect first, or set AGENTCORE_TARGET:\n"
    "  %agentcore connect NAME_OR_ARN   a runtime or harness (`%agentcore targets` lists them)\n"
    "  %agentcore connect local         this machine, with no sandbox"
)


@dataclass(frozen=True)
class Destination:
    settings: Settings
    address: Address
    # Whether we made up the session id, so that no VM can have had it.
    is_fresh: bool = False

    @classmethod
    def find(cls, settings: Settings, fresh_id: str | None = None) -> "Destination":
        if settings.presigned_url:
            return cls(settings, address_in_url(settings.presigned_url))
        if not settings.target:
            raise UsageError(NO_TARGET)
        if settings.target == LOCAL:
            require_linux()
            arn = Arn.parse(LOCAL_ARN)
        else:
            arn = targets.resolve(settings.target, settings.profile, settings.region)
        session_id = settings.session_id or fresh_id or str(uuid.uuid4())
        address = Address(arn, session_id, settings.shell_id or new_shell_id(), settings.qualifier)
        return cls(settings, address, is_fresh=not settings.session_id)

    @classmethod
    def of(cls, session: SessionRecord, profile: str | None = None) -> "Destination":
        return cls.find(Settings.load(**flags_of(session) | ({"profile": profile} if profile else {})))

    @property
    def is_local(self) -> bool:
        return self.settings.target == LOCAL and not self.settings.presigned_url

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

    def auth(self) -> Auth:
        """Starts the local emulator, if that is the target."""
        if self.is_local:
            return _local_auth(ensure_local())
        given = self.settings
        return Auth(
            given.auth_kind, given.profile, given.bearer_token, given.bearer_token_file, given.presigned_url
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
            given.bearer_token_file and os.path.abspath(given.bearer_token_file),
            now,
            now,
        )

    def request_stop(self) -> StopAnswer:
        if not self.is_local:
            return request_stop(self.auth(), self.address)
        emulator = find_local()
        return request_stop(_local_auth(emulator), self.address) if emulator else StopAnswer.NOT_FOUND


def flags_of(session: SessionRecord) -> dict[str, str | None]:
    """The settings that lead back to a recorded session."""
    names = ("target", "session_id", "qualifier", "profile", "auth", "bearer_token_file")
    return {name: getattr(session, name) for name in names}


def with_recorded_flags(flags: dict[str, str | None]) -> dict[str, str | None]:
    """A session id, or its start, needs no target if the session is on record."""
    given = {name: value for name, value in flags.items() if value is not None}
    if "session_id" in given and "target" not in given:
        with suppress(UsageError):
            recorded = flags_of(sessions.find(clean(given["session_id"])))
            return recorded | given | {"session_id": recorded["session_id"]}
    return flags


def _local_auth(emulator: LocalEmulator) -> Auth:
    return Auth("bearer", token=emulator.token, local_endpoint=emulator.endpoint)
