"""`Forward`: a forwarded port, for Python programs."""

import asyncio
from typing import TYPE_CHECKING, Self

from agentcore_kernel.base import loop
from agentcore_kernel.client.client import Client

if TYPE_CHECKING:
    from agentcore_kernel.ports.forwarder import Forwarder


class Forward:
    """A port of the VM on this machine. `address` is a host and a port, and `url` is for a browser."""

    def __init__(self, forwarder: "Forwarder", client: Client) -> None:
        self.address: tuple[str, int] = forwarder.address
        self.url: str = forwarder.url
        self._forwarder, self._client = forwarder, client

    def close(self) -> None:
        """Passes on what its clients have sent, ends their connections, and frees the port."""
        if not self._client.is_inherited:
            loop.submit(self._forwarder.close()).result()

    def __repr__(self) -> str:
        state = self._forwarder.ending.value or f"at {self.url}"
        return f"<Forward of the VM's port {self._forwarder.port}: {state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


async def open_forward(client: Client, port: int, local_port: int | None) -> Forward:
    (forwarder := await client.forward(port, local_port)).log_notices()
    return Forward(forwarder, client)
