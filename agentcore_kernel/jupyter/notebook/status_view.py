"""What the status line and JupyterLab's status bar show. It lives on the loop thread."""

import asyncio
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.settings import flag
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.client.client import Client
from agentcore_kernel.jupyter.link_view import is_news, link_view
from agentcore_kernel.jupyter.notebook.background import BackgroundCells
from agentcore_kernel.jupyter.notebook.choice import ShellChoice
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.presence import Life, Standing
from agentcore_kernel.wire.link_state import LinkState, Phase

View = dict[str, Any]

STOPPED = "stopped"
# Seconds between looks at a VM that our own link says nothing about.
LOOK_EVERY = 2


class StatusView:
    """Other threads may read the `value` of `view` and `link`, which are never changed in place."""

    def __init__(self, choice: ShellChoice, background: BackgroundCells) -> None:
        self.view: Observable[View] = Observable({})
        # The link that a cell would wait for.
        self.link = Observable(LinkState(Phase.DETACHED))
        self._choice, self._background = choice, background
        # The last connection that was made, for the notebook's metadata.
        self._reached: View | None = None
        self._looking: asyncio.TimerHandle | None = None
        self._shown: tuple[LinkState, View] | None = None
        self._loss: tuple[Client | None, str] = (None, "")
        choice.on_change = background.on_change = self.refresh
        self.refresh()

    def note_loss(self, text: str) -> None:
        self._loss = (self._choice.current, text.replace(" here", ""))
        self.refresh()

    @contextmanager
    def showing_failure(self) -> Iterator[None]:
        """For the work of a button, which has no cell to fail."""
        try:
            yield
        except AgentCoreError as error:
            if str(error) != self.link.value.detail:
                self.note_loss(str(error))

    def publish(self) -> None:
        """Sends the view again, with the time as it is now."""
        self._shown = None
        self.refresh()

    def refresh(self) -> None:
        client = self._choice.candidate or self._choice.current
        state = client.state.value if client else LinkState(Phase.DETACHED)
        if self._choice.candidate and state.phase is Phase.CONNECTED:
            # The notebook has not moved to it yet.
            state = LinkState(Phase.CONNECTING)
        if client and client.destination and state.phase is Phase.CONNECTED:
            self._reached = self._describe_choice(client.destination)
        facts = self._facts(client) | {"reached": self._reached}
        self.link.set(state)
        if not self._shown or is_news(self._shown[0], state) or facts != self._shown[1]:
            self._shown = (state, facts)
            self.view.set(link_view(state) | facts)
        if facts["session"] and state.phase is not Phase.CONNECTED and not self._looking:
            self._looking = asyncio.get_running_loop().call_later(LOOK_EVERY, self._look_again)

    def _look_again(self) -> None:
        self._looking = None
        self.refresh()

    def _describe_choice(self, destination: Destination) -> View:
        flags = self._choice.flags
        return {
            "target": destination.target,
            # One that took a region to find would lead elsewhere without it.
            "word": None if flags.get("region") else flags.get("target") or "",
            "profile": destination.settings.profile,
            "isNamed": self._choice.is_named,
        }

    def _facts(self, client: Client | None) -> View:
        facts: View = {"lost": self._loss[1] if self._loss[0] is client else "", "target": "", "session": ""}
        facts["flags"] = {name: value for name, value in self._choice.flags.items() if value}
        facts["background"] = self._background.describe()
        facts["forwards"] = [
            {"port": each.port, "url": each.url, "localPort": each.address[1]}
            for each in self._choice.forwarders
        ]
        if not client or (client.state.value.phase is Phase.DETACHED and not client.has_shell):
            facts["label"] = "Not connected"
        if client and (destination := client.destination):
            return facts | {
                "target": destination.target,
                "name": "local (this machine, no sandbox)"
                if destination.is_local
                else destination.address.arn.id,
                "session": destination.session_id,
                **_about_vm(client, destination),
                "directory": client.shell.directory if client.shell else "",
                "reattach": _reattach_line(destination, client.shell_id),
            }
        with suppress(AgentCoreError):
            facts["target"] = self._choice.settings.target or ""
        return facts


def _about_vm(client: Client, destination: Destination) -> View:
    """The VM may run without our link, and even after our stop."""
    is_connected = client.state.value.phase is Phase.CONNECTED
    entry = client.vm and client.vm.record.entry if is_connected else destination.listed()
    if not entry:
        return {"vm": STOPPED if client.vm and client.vm.record.stops and not is_connected else ""}
    life = Life.RUNNING if is_connected else Standing.of(entry).life
    return {"vm": life.value, "started": entry.started, "sessionName": entry.name}


def _reattach_line(destination: Destination, shell_id: str | None) -> str:
    given = destination.settings
    if given.presigned_url:
        return "%agentcore connect"
    flags = {"session_id": destination.session_id, "shell_id": shell_id}
    flags |= {name: getattr(given, name) for name in ("qualifier", "profile", "auth", "bearer_token_file")}
    words = [word for name, value in flags.items() if value for word in (flag(name), value)]
    return f"%agentcore connect {shlex.join([destination.target, *words])}"
