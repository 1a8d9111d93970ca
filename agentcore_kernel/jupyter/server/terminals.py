"""Terminals that the server holds for JupyterLab's panels. They outlive a page reload."""

import asyncio
import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado import web
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from agentcore_kernel.base import loop
from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.client.client import Client
from agentcore_kernel.jupyter.link_view import label
from agentcore_kernel.jupyter.terminal_relay import Page, TerminalRelay
from agentcore_kernel.shell.terminal.terminal import Terminal
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import HOLDER
from agentcore_kernel.wire.refusals import TAKEN_OVER

RESOURCE = "agentcore"
# A connected shell keeps its VM billed, so one that no page shows is ended.
ABANDONED_SECONDS = 600


@dataclass
class Held:
    client: Client
    destination: Destination
    terminal: Terminal
    relay: TerminalRelay
    socket: "TerminalSocket | None" = None

    def describe(self, name: str) -> dict[str, Any]:
        title = "local (no sandbox)" if self.destination.is_local else self.destination.address.arn.id
        return {
            "name": name,
            "title": title,
            "target": self.destination.target,
            "session_id": self.destination.session_id,
            "label": label(self.terminal.state.value),
        }


class Terminals:
    """Its coroutines run on the loop thread, which alone changes `held`."""

    def __init__(self) -> None:
        self.held: dict[str, Held] = {}
        self._tasks = Tasks()

    def open(self, destination: Destination | None, folder: str | None) -> dict[str, Any]:
        """May block. Without a destination, the page is told to ask for a target."""
        if not destination:
            return {"name": None}
        return loop.submit(self._open(destination, folder)).result()

    def describe(self) -> list[dict[str, Any]]:
        return [held.describe(name) for name, held in self.held.copy().items()]

    async def end(self, name: str) -> None:
        if held := self.held.pop(name, None):
            await held.client.close()

    async def end_all(self, on: Destination) -> None:
        names = [name for name, held in self.held.items() if held.destination.is_at(on)]
        await asyncio.gather(*map(self.end, names))

    async def _open(self, destination: Destination, folder: str | None) -> dict[str, Any]:
        # The VM is its notebook's, or the user's.
        settings = replace(destination.settings, stop_on_close=False)
        client, name = Client(settings, HOLDER, destination), uuid.uuid4().hex
        terminal = await client.open_terminal(folder)
        relay = TerminalRelay(terminal, ABANDONED_SECONDS, lambda: self._tasks.start(self.end(name)))
        # No page shows it yet, and perhaps none ever will.
        relay.await_page()
        self.held[name] = Held(client, destination, terminal, relay)
        return self.held[name].describe(name)


class TerminalSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """Binary messages are the PTY's bytes. Text ones are JSON: its size in, the link's state out."""

    auth_resource = RESOURCE

    def initialize(self, terminals: Terminals, **_: object) -> None:
        self.terminals = terminals

    async def get(self, name: str) -> None:
        user = self.current_user
        if not user or not await ensure_async(self.authorizer.is_authorized(self, user, "execute", RESOURCE)):
            raise web.HTTPError(403)
        if not (held := self.terminals.held.get(name)):
            raise web.HTTPError(404)
        self._held = held
        await super().get(name)

    def open(self, *args: str, **kwargs: str) -> None:
        super().open(*args, **kwargs)
        self.set_nodelay(True)
        server_loop, held = asyncio.get_running_loop(), self._held
        if held.socket:
            held.socket.close(TAKEN_OVER)
        held.socket = self

        def pass_on(message: bytes | dict[str, Any]) -> None:
            server_loop.call_soon_threadsafe(self._send, message)

        self._page = Page(pass_on, pass_on)
        loop.soon(held.relay.attach, self._page)

    def on_message(self, message: str | bytes) -> None:
        with suppress(ValueError):
            self._held.relay.obey(message if isinstance(message, bytes) else json.loads(message))

    def on_close(self) -> None:
        if self._held.socket is self:
            self._held.socket = None
            loop.soon(self._held.relay.leave, self._page)

    def _send(self, message: bytes | dict[str, Any]) -> None:
        with suppress(WebSocketClosedError):
            self.write_message(message, binary=isinstance(message, bytes))
