"""Which shell a notebook has, and how it moves to another. It lives on the loop thread."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore_kernel.account import aws, sessions
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.events import Notice, Sink
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.base.settings import LOCAL, Settings
from agentcore_kernel.base.waiting import Tasks, ignore
from agentcore_kernel.client.client import Client
from agentcore_kernel.jupyter.kernel_record import (
    KernelRecord,
    KernelRecordFile,
    forget_saved_choice,
    saved_choice,
)
from agentcore_kernel.vm.destination import Destination, find_record, flags_of
from agentcore_kernel.vm.lifetime import HOLDER, Owner
from agentcore_kernel.vm.news import how_to_enter
from agentcore_kernel.wire.frames import DEFAULT_SIZE

if TYPE_CHECKING:
    from agentcore_kernel.ports.forwarder import Forwarder

Flags = dict[str, Any]


class ShellChoice:
    def __init__(self, record_file: KernelRecordFile | None) -> None:
        # What `connect` was given. It holds no secrets.
        self.flags: Flags = {}
        # Whether a `connect` has said where to go, which the environment otherwise does.
        self.is_named = False
        self.size = DEFAULT_SIZE
        # That of a terminal that shows the running cell, which counts instead.
        self._screen_size: tuple[int, int] | None = None
        self.on_change: Callable[[], None] = ignore
        # Once closed, it is still shown, until the next is needed.
        self.current: Client | None = None
        # One that `connect` is trying. The notebook moves to it only if that isn't interrupted.
        self.candidate: Client | None = None
        self._record_file, self._tasks = record_file, Tasks()
        self._next_flags: Flags = {}

    @property
    def open_client(self) -> Client | None:
        return client if (client := self.current) and not client.is_closed else None

    @property
    def forwarders(self) -> "list[Forwarder]":
        return self.current.forwarders if self.current else []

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
        self._check_saved_choice(settings)
        self.current = self._make(settings, None)
        self._on_client_change()
        return self.current

    async def connect(self, given: Flags, is_new: bool, sink: Sink) -> None:
        flags = await asyncio.to_thread(self._flags_after, given, is_new)
        settings, old = Settings.load(**flags), self.open_client
        if given.keys() & {"target", "session_id", "name"}:
            self.is_named = True
        else:
            self._check_saved_choice(settings)
        # Running `connect` again, as Run All does, must not start a second VM.
        ours = old.destination if old and not (flags.get("session_id") or settings.presigned_url) else None
        destination = await asyncio.to_thread(self._find, settings, is_new, ours)
        if is_new or not destination.is_fresh:
            settings = replace(settings, session_id=None if is_new else destination.session_id)
        if not (old and old.destination and old.destination.is_at(destination)):
            return await self._move(self._make(settings, destination), flags, sink)
        if old.lifetime.must_stop and not settings.stop_on_close:
            sink(Notice("The VM will no longer be stopped with this kernel, since --stop-on-close is off."))
        if _shell_settings(old.destination.settings) != _shell_settings(destination.settings):
            new = self._make(settings, destination)
            new.lifetime.owner = Owner.US if old.lifetime.is_ours else Owner.NOBODY
            return await self._move(new, flags, sink)
        if destination.settings.name:
            await old.prepare().vm.record.give_name(destination.settings.name)
        if old.shell and not old.shell.driver:
            # After a restart, the notebook is run from the top.
            old.shell.place.forget()
        self.flags, old.lifetime.settings = flags, settings
        old.lifetime.notify()
        await old.connect()

    def note_outcome(self, has_failed: bool) -> str | None:
        """Of a cell. Returns what to say, if the VM would now be kept for that failure."""
        if not (client := self.open_client):
            return None
        client.lifetime.has_failed = has_failed
        client.lifetime.notify()
        if client.destination and client.lifetime.is_kept_for_failure:
            return how_to_enter(client.destination.session_id, ", unless a later cell succeeds")
        return None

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

    async def close(self, *, is_restart: bool, has_failed: bool) -> None:
        record = self._record()
        clients = filter(None, (self.current, self.candidate))
        await asyncio.gather(*(client.close(keep_vm=is_restart, has_failed=has_failed) for client in clients))
        self._save(record and replace(record, held_shells=[]))

    def set_width(self, columns: int) -> None:
        self.size = (columns, self.size[1])
        self.set_screen(self._screen_size)

    def set_screen(self, size: tuple[int, int] | None) -> None:
        self._screen_size = size
        if self.current:
            self.current.resize(*size or self.size)

    def _check_saved_choice(self, settings: Settings) -> None:
        if self._record_file and (saved := saved_choice(self._record_file.id)) and not saved.fits(settings):
            where = printable(saved.target + (f", with the profile {saved.profile}" if saved.profile else ""))
            raise UsageError(
                f"This notebook was saved for {where}, and is not connected, so nothing ran. Choose "
                '"Connect to AgentCore…" in the command palette, or run `%agentcore connect TARGET`.'
            )

    def _flags_after(self, given: Flags, is_new: bool) -> Flags:
        """A recorded session brings its own. Otherwise the last ones stay, until a new target."""
        kept = {} if "target" in given else self.flags
        if is_new:
            return kept | {"name": None} | given | {"session_id": None}
        if not given.keys() & {"session_id", "name"}:
            return kept | given
        if record := find_record(Settings.load(**given)):
            return flags_of(record) | given | {"target": record.target, "session_id": record.session_id}
        return kept | {"name": None, "session_id": None} | given

    def _find(self, settings: Settings, is_new: bool, ours: Destination | None) -> Destination:
        found = self._find_on_target(settings, is_new, ours) if is_new or ours else None
        found = found or Destination.find(settings, self._promised_id(settings))
        # Before the notebook leaves its shell.
        sessions.check_name(found.record(), sessions.readable())
        return found

    def _find_on_target(
        self, settings: Settings, is_new: bool, ours: Destination | None
    ) -> Destination | None:
        name = settings.name if "name" in settings.given else None
        target = settings.target or (ours.target if ours else None)
        fresh = Destination.find(replace(settings, target=target, session_id=None, name=None)).named(name)
        if is_new or not ours:
            return fresh
        is_same_target = (ours.target, ours.address.qualifier) == (fresh.target, fresh.address.qualifier)
        has_other_name = name and (listed := ours.listed()) and listed.name not in (None, name)
        return fresh.in_session(ours.session_id) if is_same_target and not has_other_name else None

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
        self.current = self._make(settings, destination)
        shell = self.current.prepare_cells()
        shell.is_asked_for = False
        shell.vm.inherit(record.held_shells, record.own_vm_started)

    async def _move(self, new: Client, flags: Flags, sink: Sink) -> None:
        self.candidate = new
        try:
            await new.connect()
        except asyncio.CancelledError:
            # A VM that was started for nothing is stopped.
            new.lifetime.settings = replace(new.settings, stop_on_close=True)
            self.candidate = None
            self._tasks.start(new.close(keep_vm=not (new.destination and new.destination.is_fresh)))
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
        if self._record_file:
            forget_saved_choice(self._record_file.id)
        if not old:
            return
        left = old.destination if old.lifetime.may_run else None
        is_same_vm = bool(left and new.destination and left.is_at(new.destination))
        # The move is made, so an interrupt only ends the wait.
        with suppress(asyncio.CancelledError):
            await old.close(keep_vm=keep_vm or is_same_vm)
        if left and not is_same_vm:
            still_runs = (
                f"The earlier VM runs until it expires. To end it now: %agentcore stop {left.session_id}"
            )
            sink(Notice(still_runs if old.lifetime.may_run else "The earlier VM is stopped."))

    def _make(self, settings: Settings, destination: Destination | None) -> Client:
        user = f"kernel {self._record_file.id}" if self._record_file else "program"
        client = Client(settings, replace(HOLDER, user=user), destination, self._promised_id(settings))
        self._next_flags = {}
        client.place_key = self._record_file.name if self._record_file else None
        client.resize(*self.size)
        client.on_change = self._on_client_change
        return client

    def _on_client_change(self) -> None:
        self._save(self._record())
        self.on_change()

    def _record(self) -> KernelRecord | None:
        client = self.open_client
        if not (client and client.destination) or client.settings.presigned_url:
            return None
        where = {"target": client.destination.target, "session_id": client.destination.session_id}
        entry, held = (client.vm.record.entry, client.vm.tenants.held_shells) if client.vm else (None, [])
        return KernelRecord(
            # The session's own record has its name.
            {name: value for name, value in self.flags.items() if name != "name" or not entry} | where,
            [shell_id for shell_id in held if not (client.keeps_shell and shell_id == client.shell_id)],
            entry.started if entry and client.lifetime.is_ours and not client.lifetime.is_left else None,
        )

    def _save(self, record: KernelRecord | None) -> None:
        if self._record_file and record:
            self._record_file.save(record)


def _shell_settings(settings: Settings) -> Settings:
    """Without what can change under a running shell."""
    unbound = dict.fromkeys(
        ["target", "session_id", "name", "region", "timeout", "output_limit", "stop_on_close"]
    ) | dict.fromkeys(["protocol", "user_id", "actor_id", "agent_url"])
    return replace(settings, auth=settings.auth_kind, **unbound)  # type: ignore[arg-type]
