"""One kernel's use of AgentCore: which shell it has, and the job that its cell is following."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from agentcore_kernel.errors import AgentCoreError, CellInterruptedError
from agentcore_kernel.jupyter import kernel_record
from agentcore_kernel.jupyter.kernel_record import KernelRecord
from agentcore_kernel.jupyter.link_view import is_news, link_view
from agentcore_kernel.jupyter.output import overflow
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.presenter import BATCH_SECONDS, Presenter, Tap, notify
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client
from agentcore_kernel.session.destination import Destination
from agentcore_kernel.session.job import Job
from agentcore_kernel.settings import LOCAL, Settings, flag
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.shell.events import Ended, Event, Notice
from agentcore_kernel.wire.link_state import LinkState, Observable, Phase

T = TypeVar("T")

LOCAL_WARNING = "The target `local` is this machine, and no sandbox: cells run here, as you."
CLOSE_SECONDS = 4


class Notebook:
    def __init__(self, kernel: Any = None) -> None:
        self.view: Observable[dict[str, Any]] = Observable({})
        self.job: Job[Any] | None = None
        # What `connect` was given. It holds no secrets.
        self.flags: dict[str, Any] = {}
        self.size = (120, 30)
        self._client: Client | None = None
        self._shown = LinkState(Phase.DETACHED)
        self._lost = self._stray = ""
        self._interrupted = self._warned = False
        self._saved: KernelRecord | None = None
        self._id, self._key_digest = kernel_record.identify(kernel) if kernel else ("", "")
        record = kernel_record.load(self._id) if kernel else None
        if record and record.key_digest == self._key_digest:
            self.flags, self._stray = record.flags, record.held_shell or ""
        self.publish()

    @property
    def client(self) -> Client:
        if not self._client:
            self._adopt(Client(Settings.load(**self.flags)))
        assert self._client
        return self._client

    @property
    def place(self) -> Destination | None:
        return self._client.place if self._client else None

    @property
    def shell(self) -> RemoteShell | None:
        return self._client.shell if self._client else None

    def describe(self, ended: Ended | None) -> dict[str, Any]:
        """Where a cell ran, for its reply's metadata."""
        return {
            "target": self.place and self.place.target,
            "session_id": self.place and self.place.address.session_id,
            "cwd": ended and ended.cwd,
            "exit_code": ended and ended.exit_code,
            "duration": ended and ended.duration,
        }

    def begin_cell(self) -> None:
        self._interrupted = False

    def interrupt(self) -> None:
        self._interrupted = True
        if job := self.job:
            job.interrupt()

    def check_interrupt(self) -> None:
        if self._interrupted:
            raise CellInterruptedError("The cell was interrupted.")

    def follow(
        self,
        frontend: Frontend,
        start: Callable[[Client], Job[T]],
        tap: Tap | None = None,
        batch: float = BATCH_SECONDS,
    ) -> T:
        """Starts a job and shows it until it ends."""
        self.check_interrupt()
        client = self.client
        if client.settings.target == LOCAL and not (self._warned or client.settings.presigned_url):
            self._warned = True
            notify(frontend, LOCAL_WARNING)

        def note_losses(events: list[Event], final: bool) -> list[Event]:
            for event in events:
                if isinstance(event, Notice) and event.is_loss:
                    self._lost = event.text.replace(" here", "")
                    self.publish()
            return tap(events, final) if tap else events

        presenter = Presenter(frontend, client.state, client.settings.output_limit)
        return self._as_current(start(client), lambda job: presenter.follow(job, note_losses, batch))

    def wait_for(self, work: Callable[[], T]) -> T:
        """Does blocking work so that it can be interrupted."""
        return self._as_current(Job(lambda _: asyncio.to_thread(work)), lambda job: job.outcome.result())

    def choose(self, flags: dict[str, Any], new_session: bool = False) -> Destination | None:
        """Switches to the shell that `connect` names. Returns the place of any VM left behind."""
        old, before = self._client, self.place
        flags = flags if "target" in flags else self.flags | flags
        if new_session:
            flags = flags | {"session_id": None}
        place = Destination.find(settings := Settings.load(**flags))
        # Running `connect` again, as Run All does, must not start a second VM.
        known = before.address.session_id if before else self.flags.get("session_id")
        origin = (
            (before.target, before.address.qualifier)
            if before
            else (self.flags.get("target"), self.flags.get("qualifier"))
        )
        if (
            known
            and origin == (place.target, place.address.qualifier)
            and not (settings.session_id or new_session)
        ):
            place = replace(place, address=replace(place.address, session_id=known))
        same_vm = before and (before.target, known) == (place.target, place.address.session_id)
        self.flags = flags
        if old and same_vm and _shell_settings(old.settings) == _shell_settings(settings):
            old.settings = settings
            self._remember()
            return None
        self.release()
        self._adopt(Client(settings, place))
        return None if same_vm or not (old and old.has_dialled) else before

    def release(self) -> None:
        """Lets go of the shell and the terminals. The VM stays."""
        if client := self._client:
            with suppress(TimeoutError):
                loop.submit(client.close()).result(CLOSE_SECONDS)
            self._client, self._lost, self._warned = None, "", False
            self.publish()

    def forget_session(self) -> None:
        self.release()
        self.flags = self.flags | {"session_id": None}
        kernel_record.save(self._id, KernelRecord(self._key_digest, self.flags, None))

    def resize(self, columns: int, rows: int) -> None:
        self.size = (columns, rows)
        if self._client:
            loop.soon(self._client.resize, columns, rows)

    def reattach_line(self) -> str:
        if not self.place or self.place.settings.presigned_url:
            return "%agentcore connect"
        given, address = self.place.settings, self.place.address
        flags = {"session_id": address.session_id, "shell_id": address.shell_id}
        flags |= {
            name: getattr(given, name) for name in ("qualifier", "profile", "auth", "bearer_token_file")
        }
        words = [word for name, value in flags.items() if value for word in (flag(name), value)]
        return f"%agentcore connect {shlex.join([self.place.target, *words])}"

    def _as_current(self, job: Job[T], finish: Callable[[Job[T]], T]) -> T:
        self.job = job
        if self._interrupted:
            job.interrupt()
        try:
            return finish(job)
        finally:
            self.job = None

    def _adopt(self, client: Client) -> None:
        self._client, client.size = client, self.size
        client.state.watch(lambda state: self._on_state(client, state))
        client.on_recorded = self.publish
        self.publish()
        overflow.sweep()

    def _on_state(self, client: Client, state: LinkState) -> None:
        if client is not self._client:
            return
        if state.phase is Phase.CONNECTED and self._stray:
            loop.submit(client.end_stray_shell(self._stray))
            self._stray = ""
        self._remember()
        if is_news(self._shown, state):
            self.publish()

    def _remember(self) -> None:
        client, place = self._client, self.place
        if self._id and client and place and not place.settings.presigned_url:
            flags = self.flags | {"target": place.target, "session_id": place.address.session_id}
            is_gone = client.state.value.phase in (Phase.ENDED, Phase.TAKEN_OVER)
            may_exist = client.has_dialled or client.state.value.active
            held = may_exist and not (is_gone or client.was_left or client.settings.shell_id)
            record = KernelRecord(self._key_digest, flags, place.address.shell_id if held else None)
            if record != self._saved:
                kernel_record.save(self._id, record)
                self._saved = record

    def publish(self) -> None:
        client, place = self._client, self.place
        self._shown = client.state.value if client else LinkState(Phase.DETACHED)
        view = link_view(self._shown) | {"lost": self._lost, "target": "", "session": ""}
        if client and place:
            view |= {
                "target": place.target,
                "name": "local (this machine, no sandbox)" if place.is_local else place.address.arn.id,
                "session": place.address.session_id,
                "started": client.session_started,
                "reattach": self.reattach_line(),
            }
        else:
            with suppress(AgentCoreError):
                view |= {"label": "Not connected", "target": Settings.load(**self.flags).target or ""}
        self.view.set(view)


def _shell_settings(settings: Settings) -> Settings:
    """Without what can change under a running shell."""
    return replace(settings, target=None, session_id=None, region=None, timeout=None, output_limit=0)
