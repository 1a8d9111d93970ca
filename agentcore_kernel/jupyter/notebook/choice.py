"""Which shell a notebook has, and how it moves to another. It lives on the loop thread."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentcore_kernel.account import aws, sessions
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.events import Notice, Sink
from agentcore_kernel.base.settings import LOCAL, Settings
from agentcore_kernel.base.waiting import Tasks, ignore
from agentcore_kernel.client.client import Client, StopRule, Use
from agentcore_kernel.jupyter.kernel_record import KernelRecord, KernelRecordFile
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import Origin
from agentcore_kernel.vm.watchdog import Guardian
from agentcore_kernel.wire.frames import DEFAULT_SIZE

Flags = dict[str, Any]


class ShellChoice:
    def __init__(self, record_file: KernelRecordFile | None) -> None:
        # What `connect` was given. It holds no secrets.
        self.flags: Flags = {}
        self.size = DEFAULT_SIZE
        self.on_change: Callable[[], None] = ignore
        # Once closed, it is still shown, until the next is needed.
        self.current: Client | None = None
        # One that `connect` is trying. The notebook moves to it only if that isn't interrupted.
        self.candidate: Client | None = None
        self._record_file, self._guardian, self._tasks = record_file, Guardian(), Tasks()
        self._clients: list[Client] = []
        self._next_flags: Flags = {}

    @property
    def open_client(self) -> Client | None:
        return client if (client := self.current) and client.use is not Use.CLOSED else None

    @property
    def settings(self) -> Settings:
        """Any thread may read them, since neither they nor the flags are changed in place."""
        return client.settings if (client := self.open_client) else Settings.load(**self.flags)

    async def start_up(self) -> None:
        with suppress(AgentCoreError):
            if record := self._record_file and self._record_file.load():
                self._restore(record)

    async def warm_up(self) -> None:
        """Imports what the first cell will need, while the user has yet to run it."""
        with suppress(AgentCoreError):
            if self.settings.target not in (None, LOCAL):
                await asyncio.to_thread(aws.preload)

    def client(self) -> Client:
        if client := self.open_client:
            return client
        settings = self._next_settings()
        self.current = self._make(self.flags, settings, None)
        self._on_client_change()
        return self.current

    async def connect(self, flags: Flags, is_new: bool, sink: Sink) -> None:
        flags = flags if "target" in flags else self.flags | flags
        flags = flags | {"session_id": None} if is_new else flags
        settings = Settings.load(**flags)
        destination = await asyncio.to_thread(
            Destination.find,
            replace(settings, session_id=None),
            None if is_new else self._promised_id(settings),
        )
        # Running `connect` again, as Run All does, must not start a second VM.
        known = None if flags.get("session_id") else self._session_on(destination)
        session_id = None if is_new or settings.presigned_url else known or settings.session_id
        settings = replace(settings, session_id=session_id)
        destination = destination.in_session(session_id) if session_id else destination
        old = self.open_client
        is_same_vm = old and old.destination and old.destination.is_at(destination)
        if old and is_same_vm and old.stops_vm and not settings.stop_on_close:
            sink(Notice("The VM will no longer be stopped with this kernel, since --stop-on-close is off."))
        if old and is_same_vm and _shell_settings(old.settings) == _shell_settings(settings):
            self.flags, old.settings, old.stop_rule = flags, settings, _stop_rule(flags, settings)
            self._on_client_change()
            await old.connect()
        else:
            origin = Origin.STARTED_EARLIER if old and is_same_vm and old.started_vm else None
            await self._move(self._make(flags, settings, destination, origin), flags, sink)

    async def forget_session(self) -> None:
        """After its VM was stopped. The next cell gets a new one."""
        if client := self.open_client:
            await client.close(keep_vm=True)
        self.flags = self.flags | {"session_id": None}
        self.promise_session()

    def promise_session(self) -> None:
        """Records which session the next cell will use, if the notebook has none."""
        if self.open_client or self.candidate:
            return
        with suppress(AgentCoreError):
            settings = self._next_settings()
            if settings.target and not settings.presigned_url:
                session_id = settings.session_id or self._promised_id(settings) or str(uuid.uuid4())
                kept = {
                    name: getattr(settings, name) for name in ("target", "profile", "region", "qualifier")
                }
                self._next_flags = kept | {"session_id": session_id}
        self._save(KernelRecord(self.flags, next_flags=self._next_flags))

    async def close(self, *, is_restart: bool) -> None:
        record = self._record()
        if is_restart:
            self._guardian.guard([])
        await asyncio.gather(*(client.close(keep_vm=is_restart) for client in self._clients))
        self._save(record and replace(record, held_shells=[]))

    def resize(self, columns: int, rows: int) -> None:
        self.size = (columns, rows)
        if self.current:
            self.current.resize(columns, rows)

    def _next_settings(self) -> Settings:
        settings = Settings.load(**self.flags)
        if self.current and self.current.settings.session_id != settings.session_id:
            # The VM that was stopped was not the one that the environment names, so neither is the next.
            return replace(settings, session_id=None)
        return settings

    def _promised_id(self, settings: Settings) -> str | None:
        is_same = all(
            self._next_flags.get(name) == getattr(settings, name) for name in ("target", "qualifier")
        )
        return self._next_flags.get("session_id") if is_same and not settings.session_id else None

    def _restore(self, record: KernelRecord) -> None:
        """Takes up the session that this kernel had before its restart, with no dial."""
        self.flags, self._next_flags = record.flags, record.next_flags
        if not self.flags.get("session_id"):
            return
        # With a session id, the record has an ARN, so finding it doesn't block.
        destination = Destination.find(settings := Settings.load(**self.flags))
        listed, origin = next(filter(destination.is_at, sessions.readable()), None), None
        if listed:
            origin = Origin.STARTED_EARLIER if listed.started == record.own_vm_started else Origin.LISTED
        self.current = self._make(self.flags, settings, destination, origin)
        session, _ = self.current.prepare()
        session.inherit(record.held_shells, listed.started if listed else None)
        self._on_client_change()

    def _session_on(self, destination: Destination) -> str | None:
        ours = self.open_client.destination if self.open_client else None
        wanted = (destination.target, destination.address.qualifier)
        return ours.session_id if ours and (ours.target, ours.address.qualifier) == wanted else None

    async def _move(self, new: Client, flags: Flags, sink: Sink) -> None:
        self.candidate = new
        try:
            await new.connect()
        except asyncio.CancelledError:
            is_ours = new.destination and new.destination.is_fresh
            self.candidate, new.stop_rule = None, StopRule.IF_STARTED if is_ours else StopRule.NEVER
            self._tasks.start(new.close())
            self._on_client_change()
            raise
        except Exception:
            # The next cell must not run on the VM that the user meant to leave, but a typo must not stop it.
            await self._switch_to(new, flags, sink, keep_vm=True)
            raise
        await self._switch_to(new, flags, sink, keep_vm=False)

    async def _switch_to(self, new: Client, flags: Flags, sink: Sink, keep_vm: bool) -> None:
        old, self.current, self.candidate, self.flags = self.open_client, new, None, flags
        self._on_client_change()
        if not old:
            return
        left = old.destination if old.may_have_vm else None
        is_same_vm = bool(left and new.destination and left.is_at(new.destination))
        # The move is made, so an interrupt only ends the wait.
        with suppress(asyncio.CancelledError):
            await asyncio.shield(self._tasks.start(old.close(keep_vm=keep_vm or is_same_vm)))
        if left and not is_same_vm:
            still_runs = (
                f"The earlier VM runs until it expires. To end it now: %agentcore stop {left.session_id}"
            )
            sink(Notice(still_runs if old.may_have_vm else "The earlier VM is stopped."))

    def _make(
        self, flags: Flags, settings: Settings, destination: Destination | None, origin: Origin | None = None
    ) -> Client:
        client = Client(
            settings, destination, _stop_rule(flags, settings), origin, self._promised_id(settings)
        )
        self._next_flags = {}
        client.resize(*self.size)
        client.on_change = self._on_client_change
        # One that is closed stays while its VM is yet to be stopped.
        self._clients = [each for each in self._clients if each.use is not Use.CLOSED or each.stops_vm] + [
            client
        ]
        return client

    def _on_client_change(self) -> None:
        self._guardian.guard(
            [each.destination for each in self._clients if each.destination and each.stops_vm]
        )
        self._save(self._record())
        self.on_change()

    def _record(self) -> KernelRecord | None:
        client = self.open_client
        if not (client and client.destination) or client.settings.presigned_url:
            return None
        flags = self.flags | {
            "target": client.destination.target,
            "session_id": client.destination.session_id,
        }
        is_ours = client.started_vm and client.use is not Use.LEFT
        started = client.session.listing.started if client.session and is_ours else None
        return KernelRecord(flags, client.shells_to_free, started)

    def _save(self, record: KernelRecord | None) -> None:
        if self._record_file and record:
            self._record_file.save(record)


def _stop_rule(flags: Flags, settings: Settings) -> StopRule:
    if not settings.stop_on_close or settings.presigned_url:
        return StopRule.NEVER
    # A standing setting in the environment is no order to stop a session that one `connect` names.
    is_visit = flags.get("session_id") and not flags.get("stop_on_close")
    return StopRule.IF_STARTED if is_visit else StopRule.UNLESS_JOINED


def _shell_settings(settings: Settings) -> Settings:
    """Without what can change under a running shell."""
    return replace(
        settings, target=None, session_id=None, region=None, timeout=None, output_limit=0, stop_on_close=None
    )
