"""The sockets on which a forward listens, all on loopback."""

import os
import socket
from contextlib import suppress
from hashlib import sha256

from agentcore_kernel.base.errors import UsageError

LOOPBACK = "127.0.0.1"
# Connections wait here while the link is down.
BACKLOG = 512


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
            each.setblocking(False)

    def close(self) -> None:
        for each in self.sockets:
            each.close()
