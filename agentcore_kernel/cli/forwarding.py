"""`agentcore-kernel forward`."""

import asyncio
from collections.abc import Sequence

from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.cli.one_off import one_off_client
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.following import finish
from agentcore_kernel.client.job import Job

USAGE = "Give one port: `agentcore-kernel forward [TARGET] PORT`. --local-port chooses this machine's."


def forward(words: Sequence[str], local_port: str | None, **flags: str | None) -> int:
    match words:
        case [port]:
            pass
        case [target, port] if not (flags["target"] or target.isdigit()):
            flags["target"] = target
        case _:
            raise UsageError(USAGE)
    with one_off_client(Settings.load(**flags)) as client:
        finish(Job(lambda _: _serve(client, port, local_port)))
        client.lifetime.has_failed = True
    # Only Ctrl-C is meant to end it. A notice has said what did.
    return 1


async def _serve(client: Client, port: str, local_port: str | None) -> None:
    forwarder, ended = await client.forward(port, local_port), asyncio.Event()
    forwarder.ending.watch(lambda _: ended.set())
    print(forwarder.url, flush=True)
    here = "{}:{}".format(*forwarder.address)
    tell(Notice(f"Port {forwarder.port} of the VM is {here} here, until Ctrl-C. {forwarder.from_elsewhere}"))
    forwarder.log_notices()
    await ended.wait()
