"""The sockets on which a forward listens, all on loopback."""

import asyncio
import os
import socket
import struct
from contextlib import suppress
from hashlib import sha256
from selectors import EVENT_READ, DefaultSelector
from weakref import WeakSet

from agentcore_kernel.base.errors import UsageError

LOOPBACK = "127.0.0.1"
# Connections wait here while the link is down.
BACKLOG = 512

_in_use: WeakSet[socket.socket] = WeakSet()


def reset_at_close(peer: socket.socket, is_on: bool) -> None:
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_on, 0))


def is_readable(each: socket.socket) -> bool:
    with DefaultSelector() as selector:
        selector.register(each, EVENT_READ)
        return bool(selector.select(0))


async def accept(listener: socket.socket) -> socket.socket:
    while True:
        try:
            peer, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            # As when we are out of descriptors, until a connection ends.
            await asyncio.sleep(0.1)
        else:
            _in_use.add(peer)
            return peer


def _close_in_child() -> None:
    """A fork's copies would keep the port and its connections open."""
    for each in list(_in_use):
        each.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)


class Listeners:
    """A browser shares a host's cookies among all its ports, so each session gets hosts of its own.

    Browsers take any name under `localhost` for this machine, but many other programs don't.
    So where the system has more loopback addresses than one, the URL has such an address.
    """

    def __init__(self, session_id: str, port: int | None) -> None:
        digest = sha256(session_id.encode()).digest()
        self.own_name = f"vm-{digest[:4].hex()}.localhost"
        own_address = "127." + ".".join(str(1 + byte % 254) for byte in digest[:3])
        try:
            self.sockets = [socket.create_server((LOOPBACK, port or 0), backlog=BACKLOG)]
        except OSError as error:
            raise UsageError(
                f"Port {port} of this machine can't be used: {os.strerror(error.errno or 0)}. "
                "Choose another local port, or leave it out to get a free one."
            ) from None
        self.port: int = self.sockets[0].getsockname()[1]
        self.own_host = self.own_name
        with suppress(OSError):
            self.sockets.append(socket.create_server((own_address, self.port), backlog=BACKLOG))
            self.own_host = own_address
        for each in self.sockets:
            _in_use.add(each)
            each.setblocking(False)
            # Connections inherit these. An unclean end is a reset, so that a short reply never looks whole.
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            reset_at_close(each, True)

    def close(self) -> None:
        for each in self.sockets:
            each.close()
