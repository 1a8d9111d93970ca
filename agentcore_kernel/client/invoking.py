"""Prompts the agent on a client's own VM."""

import asyncio
import time

from agentcore_kernel.agent.call import Call
from agentcore_kernel.agent.reply import NOT_SENT, Transcript
from agentcore_kernel.agent.request import Payload, Request
from agentcore_kernel.base.errors import (
    CellInterruptedError,
    CellTimeoutError,
    LinkError,
    ShellLostError,
    UsageError,
)
from agentcore_kernel.base.events import Sink
from agentcore_kernel.client.client import Client
from agentcore_kernel.vm.vm import LOOK_EVERY, Session


async def invoke(
    client: Client, payload: Payload, transcript: Transcript, sink: Sink, timeout: float | None = None
) -> None:
    """Adds the reply to the transcript. A timeout or an interrupt says whether the prompt was sent."""
    if client.settings.presigned_url:
        raise UsageError("A presigned URL opens a shell, and can't call the agent. That needs credentials.")
    seconds = timeout or client.settings.timeout
    try:
        async with asyncio.timeout(seconds):
            await _call(client, payload, transcript, sink)
    except TimeoutError:
        raise CellTimeoutError(f"Gave up at the limit of {seconds:g} s. {transcript.consequence}") from None
    except asyncio.CancelledError:
        raise CellInterruptedError(f"Interrupted. {transcript.consequence}") from None
    except (LinkError, ShellLostError) as error:
        if transcript.sent_at:
            raise
        kind = LinkError if isinstance(error, LinkError) else ShellLostError
        raise kind(f"{error} {NOT_SENT}") from None


async def _call(client: Client, payload: Payload, transcript: Transcript, sink: Sink) -> None:
    await client.wake()
    session, _ = client.prepare()
    address = session.destination.address
    request = await asyncio.to_thread(Request.of, payload, address)
    # The shell comes first, so that the VM is recorded, and we know whether we started it.
    await client.open_shell(sink)
    call = await asyncio.to_thread(lambda: Call(session.destination.auth(), address, request))
    async with session.calling_agent():
        transcript.sent_at = time.monotonic()
        await _follow(call, transcript, session)


async def _follow(call: Call, transcript: Transcript, session: Session) -> None:
    calling = asyncio.ensure_future(asyncio.to_thread(call.make, transcript))
    try:
        while not calling.done():
            # The service may say nothing when the VM ends.
            session.check_open()
            await asyncio.wait([calling], timeout=LOOK_EVERY)
        calling.result()
    finally:
        calling.cancel()
        call.hang_up()
