"""What the status line and JupyterLab's status bar show. It lives on the loop thread."""

import shlex
from contextlib import suppress
from typing import Any

from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.settings import flag
from agentcore_kernel.base.waiting import Observable
from agentcore_kernel.client.client import Client
from agentcore_kernel.jupyter.link_view import is_news, link_view
from agentcore_kernel.jupyter.notebook.choice import ShellChoice
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.wire.link_state import LinkState, Phase

View = dict[str, Any]


class StatusView:
    """Other threads may read the `value` of `view` and `link`, which are never changed in place."""

    def __init__(self, choice: ShellChoice) -> None:
        self.view: Observable[View] = Observable({})
        # The link that a cell would wait for.
        self.link = Observable(LinkState(Phase.DETACHED))
        self._choice = choice
        self._shown: tuple[LinkState, View] | None = None
        self._loss: tuple[Client | None, str] = (None, "")
        choice.on_change = self.refresh
        self.refresh()

    def note_loss(self, text: str) -> None:
        self._loss = (self._choice.current, text.replace(" here", ""))
        self.refresh()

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
        facts = self._facts(client)
        self.link.set(state)
        if not self._shown or is_news(self._shown[0], state) or facts != self._shown[1]:
            self._shown = (state, facts)
            self.view.set(link_view(state) | facts)

    def _facts(self, client: Client | None) -> View:
        facts: View = {"lost": self._loss[1] if self._loss[0] is client else "", "target": "", "session": ""}
        facts["flags"] = {name: value for name, value in self._choice.flags.items() if value}
        if not client or (client.state.value.phase is Phase.DETACHED and not client.has_shell):
            facts["label"] = "Not connected"
        if client and (destination := client.destination):
            return facts | {
                "target": destination.target,
                "name": "local (this machine, no sandbox)"
                if destination.is_local
                else destination.address.arn.id,
                "session": destination.session_id,
                "started": client.vm and client.vm.record.entry and client.vm.record.entry.started,
                "directory": client.shell.directory if client.shell else "",
                "reattach": _reattach_line(destination, client.shell_id),
            }
        with suppress(AgentCoreError):
            facts["target"] = self._choice.settings.target or ""
        return facts


def _reattach_line(destination: Destination, shell_id: str | None) -> str:
    given = destination.settings
    if given.presigned_url:
        return "%agentcore connect"
    flags = {"session_id": destination.session_id, "shell_id": shell_id}
    flags |= {name: getattr(given, name) for name in ("qualifier", "profile", "auth", "bearer_token_file")}
    words = [word for name, value in flags.items() if value for word in (flag(name), value)]
    return f"%agentcore connect {shlex.join([destination.target, *words])}"
