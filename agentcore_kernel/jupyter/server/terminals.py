"""Terminals that the server holds for JupyterLab's panels. They outlive a page reload."""

import asyncio
import atexit
import json
import uuid
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado import web
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from agentcore_kernel.jupyter.link_view import watch_link
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client
from agentcore_kernel.session.destination import Destination
from agentcore_kernel.settings import Settings
from agentcore_kernel.shell.terminal.terminal import Terminal

RESOURCE = "agentcore"
# A connected shell keeps its VM billed, so one that no page shows is ended.
ABANDONED_SECONDS = 600


@dataclass
class Held:
    client: Client
    place: Destination
    terminal: Terminal
    socket: "TerminalSocket | None" = None
    visits: int = 0


class Terminals:
    def __init__(self) -> None:
        self.held: dict[str, Held] = {}
        atexit.register(lambda: wait([loop.submit(held.client.close()) for held in self.held.values()], 3))

    def open(self, settings: Settings | None) -> dict[str, Any]:
        """May block. Without settings, the page is told to ask for a target."""
        if not settings:
            return {"name": None}
        place = Destination.find(settings)
        client, name = Client(settings, place), uuid.uuid4().hex
        self.held[name] = Held(client, place, client.new_terminal())
        self.expire_if_abandoned(name)
        return self._describe(name)

    def describe(self) -> list[dict[str, Any]]:
        return [self._describe(name) for name in list(self.held)]

    async def end(self, name: str) -> None:
        if held := self.held.pop(name, None):
            await asyncio.wrap_future(loop.submit(held.client.close()))

    async def end_all(self, session_id: str) -> None:
        for name, held in list(self.held.items()):
            if held.place.address.session_id == session_id:
                await self.end(name)

    def expire_if_abandoned(self, name: str) -> None:
        async def expire(held: Held, visits: int) -> None:
            await asyncio.sleep(ABANDONED_SECONDS)
            if held.visits == visits:
                await self.end(name)

        if held := self.held.get(name):
            loop.submit(expire(held, held.visits))

    def _describe(self, name: str) -> dict[str, Any]:
        place = self.held[name].place
        title = "local (no sandbox)" if place.is_local else place.address.arn.id
        return {"name": name, "title": title, "session_id": place.address.session_id}


class TerminalSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """Binary messages are the PTY's bytes. Text ones are JSON: its size in, the link's state out."""

    auth_resource = RESOURCE

    def initialize(self, terminals: Terminals) -> None:
        self.terminals = terminals

    async def get(self, name: str) -> None:
        user = self.current_user
        if not user or not await ensure_async(self.authorizer.is_authorized(self, user, "execute", RESOURCE)):
            raise web.HTTPError(403)
        if name not in self.terminals.held:
            raise web.HTTPError(404)
        self._name, self._held = name, self.terminals.held[name]
        await super().get(name)

    def open(self, *args: str, **kwargs: str) -> None:
        super().open(*args, **kwargs)
        self.set_nodelay(True)
        server_loop, held = asyncio.get_running_loop(), self._held
        if held.socket:
            held.socket.close(4000)
        held.socket, held.visits = self, held.visits + 1

        def relay(message: bytes | dict[str, Any]) -> None:
            server_loop.call_soon_threadsafe(self._send, message)

        self._unwatch = watch_link(held.terminal.link.state, relay)
        loop.soon(held.terminal.screen.attach, relay)
        loop.soon(held.terminal.handle, "redraw", None)

    def on_message(self, message: str | bytes) -> None:
        handle = self._held.terminal.handle
        if isinstance(message, bytes):
            return loop.soon(handle, "input", message)
        with suppress(ValueError):
            match json.loads(message):
                case {"type": "resize", "columns": int(columns), "rows": int(rows)}:
                    loop.soon(handle, "resize", (columns, rows))
                case {"type": "reconnect"}:
                    loop.soon(handle, "reconnect", None)

    def on_close(self) -> None:
        self._unwatch()
        if self._held.socket is self:
            self._held.socket = None
            loop.soon(self._held.terminal.screen.attach, None)
            self.terminals.expire_if_abandoned(self._name)

    def _send(self, message: bytes | dict[str, Any]) -> None:
        with suppress(WebSocketClosedError):
            self.write_message(message, binary=isinstance(message, bytes))
