"""Which shell a notebook has, and how it moves to another. It lives on the loop thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentcore_kernel.account import aws
from agentcore_kernel.errors import AgentCoreError
from agentcore_kernel.jupyter.kernel_record import KernelRecord, KernelRecordFile
from agentcore_kernel.jupyter.notebook.guardian import Guardian
from agentcore_kernel.session.client import Client, StopRule, Use
from agentcore_kernel.session.destination import Destination
from agentcore_kernel.session.states import Origin
from agentcore_kernel.settings import LOCAL, Settings
from agentcore_kernel.shell.events import Notice, Sink
from agentcore_kernel.waiting import Tasks, ignore

Flags = dict[str, Any]


class ShellChoice:
    def __init__(self, record_file: KernelRecordFile | None) -> None:
        # What `connect` was given. It holds no secrets.
        self.flags: Flags = {}
        self.size = (120, 30)
        self.on_change: Callable[[], None] = ignore
        # Once closed, it is still shown, until the next is needed.
        self.current: Client | None = None
        # One that `connect` is trying. The notebook moves to it only if that isn't interrupted.
        self.candidate: Client | None = None
        self._record_file, self._guardian, self._tasks = record_file, Guardian(), Tasks()
        self._clients: list[Client] = []
        # What this kernel had before its restart.
        self._earlier: KernelRecord | None = None
        if record := record_file and record_file.load():
            self.flags, self._earlier = record.flags, record if record.flags.get("session_id") else None

    @property
    def open_client(self) -> Client | None:
        return client if (client := self.current) and client.use is not Use.CLOSED else None

    @property
    def settings(self) -> Settings:
        """Any thread may read them, since neither they nor the flags are changed in place."""
        return client.settings if (client := self.open_client) else Settings.load(**self.flags)

    def destination(self) -> Destination | None:
        """Of the notebook's session, if it has one."""
        return self.client().destination if self.open_client or self._earlier else None

    async def start_up(self) -> None:
        with suppress(AgentCoreError):
            settings = self.settings
            # A VM that was to be stopped before a restart still is, even if no cell runs again.
            if self._earlier and self._earlier.started_vm and settings.stop_on_close:
                self.client()
            if settings.target not in (None, LOCAL):
                await asyncio.to_thread(aws.preload)

    def client(self) -> Client:
        if client := self.open_client:
            return client
        settings = Settings.load(**self.flags)
        # A kernel's record has an ARN, so finding it doesn't block.
        self.current = self._make(self.flags, settings, Destination.find(settings) if self._earlier else None)
        self._on_client_change()
        return self.current

    async def connect(self, flags: Flags, is_new: bool, sink: Sink) -> None:
        flags = flags if "target" in flags else self.flags | flags
        flags = flags | {"session_id": None} if is_new else flags
        settings = Settings.load(**flags)
        destination = await asyncio.to_thread(Destination.find, replace(settings, session_id=None))
        if not is_new and not settings.presigned_url:
            # Running `connect` again, as Run All does, must not start a second VM.
            known = None if flags.get("session_id") else self._session_on(destination)
            session_id = known or settings.session_id
            destination = destination.in_session(session_id) if session_id else destination
        old = self.open_client
        if old and old.destination and old.destination.is_at(destination):
            await self._stay(old, flags, settings, destination)
        else:
            await self._move(old, flags, settings, destination, sink)

    async def forget_session(self) -> None:
        """After its VM was stopped. The next cell gets a new one."""
        if client := self.open_client:
            await client.close(keep_vm=True)
        self.flags, self._earlier = self.flags | {"session_id": None}, None
        self._save(KernelRecord(self.flags))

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

    def _session_on(self, destination: Destination) -> str | None:
        wanted = (destination.target, destination.address.qualifier)
        if self.open_client and (ours := self.open_client.destination):
            return ours.session_id if (ours.target, ours.address.qualifier) == wanted else None
        is_same = (self.flags.get("target"), self.flags.get("qualifier")) == wanted
        return self.flags.get("session_id") if is_same else None

    async def _stay(self, old: Client, flags: Flags, settings: Settings, destination: Destination) -> None:
        self.flags = flags
        if _shell_settings(old.settings) == _shell_settings(settings):
            old.settings, old.stop_rule = settings, _stop_rule(flags, settings)
        else:
            origin = Origin.STARTED_EARLIER if old.started_vm else None
            self.current = self._make(flags, settings, destination, origin)
            await asyncio.shield(self._tasks.start(old.close(keep_vm=True)))
        self._on_client_change()
        await self.client().connect()

    async def _move(
        self, old: Client | None, flags: Flags, settings: Settings, destination: Destination, sink: Sink
    ) -> None:
        new = self.candidate = self._make(flags, settings, destination)
        try:
            await new.connect()
        except asyncio.CancelledError:
            self.candidate = None
            new.stop_rule = StopRule.IF_STARTED if destination.is_fresh else StopRule.NEVER
            self._tasks.start(new.close())
            raise
        finally:
            # A failure moves the notebook too: its next cell must not run on the VM that it meant to leave.
            if self.candidate is new:
                self.current, self.candidate, self.flags, self._earlier = new, None, flags, None
                self._on_client_change()
                await self._leave(old, sink)
            self._on_client_change()

    async def _leave(self, old: Client | None, sink: Sink) -> None:
        if old and old.destination and old.may_have_vm and not old.stops_vm:
            stop = f"%agentcore stop {old.destination.session_id}"
            sink(Notice(f"The earlier VM runs until it expires. To end it now: {stop}"))
        # By now the move is made, so an interrupt only ends the wait.
        with suppress(asyncio.CancelledError):
            if old:
                await asyncio.shield(self._tasks.start(old.close()))

    def _make(
        self, flags: Flags, settings: Settings, destination: Destination | None, origin: Origin | None = None
    ) -> Client:
        earlier = self._earlier
        if not (earlier and destination and earlier.is_at(destination)):
            earlier = None
        if earlier and earlier.started_vm:
            origin = Origin.STARTED_EARLIER
        client = Client(settings, destination, _stop_rule(flags, settings), origin)
        client.resize(*self.size)
        if destination:
            client.prepare()[0].inherit_leftovers(earlier.held_shells if earlier else ())
        if earlier:
            self._earlier = None
        client.on_change = self._on_client_change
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
        return KernelRecord(flags, client.shells_to_free, client.started_vm)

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
