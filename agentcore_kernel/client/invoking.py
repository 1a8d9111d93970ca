"""Prompts the agent on a client's own VM."""

import asyncio
import time

from agentcore_kernel.agent.call import Call
from agentcore_kernel.agent.reply import NOT_SENT, Transcript
from agentcore_kernel.agent.request import Payload, request_for
from agentcore_kernel.base.errors import (
    CellInterruptedError,
    CellTimeoutError,
    LinkError,
    ShellLostError,
    UsageError,
)
from agentcore_kernel.client.client import Client, Seconds
from agentcore_kernel.vm.vm import LOOK_EVERY, Vm


async def invoke(client: Client, payload: Payload, transcript: Transcript, timeout: Seconds = None) -> None:
    """Adds the reply to the transcript. A timeout or an interrupt says whether the prompt was sent."""
    if client.settings.presigned_url:
        raise UsageError("A presigned URL opens a shell, and can't call the agent. That needs credentials.")
    seconds = client.limit(timeout)
    try:
        async with asyncio.timeout(seconds):
            await _call(client, payload, transcript)
    except TimeoutError:
        raise CellTimeoutError(f"Gave up at the limit of {seconds:g} s. {transcript.consequence}") from None
    except asyncio.CancelledError:
        raise CellInterruptedError(f"Interrupted. {transcript.consequence}") from None
    except (LinkError, ShellLostError) as error:
        if transcript.sent_at:
            raise
        kind = LinkError if isinstance(error, LinkError) else ShellLostError
        raise kind(f"{error} {NOT_SENT}") from None


async def _call(client: Client, payload: Payload, transcript: Transcript) -> None:
    vm = (await client.find()).vm
    address = vm.destination.address
    request = await asyncio.to_thread(request_for, payload, address)
    # A link comes first, so that the VM is recorded, and we know whether we started it.
    await (await client.launcher()).arrive()
    call = await asyncio.to_thread(lambda: Call(vm.destination.auth(), address, request))
    async with vm.dialler.calling_agent():
        transcript.sent_at = time.monotonic()
        await _follow(call, transcript, vm)


async def _follow(call: Call, transcript: Transcript, vm: Vm) -> None:
    calling = asyncio.ensure_future(asyncio.to_thread(call.make, transcript))
    try:
        while not calling.done():
            # The service may say nothing when the VM ends.
            vm.check_open()
            await asyncio.wait([calling], timeout=LOOK_EVERY)
        calling.result()
    finally:
        calling.cancel()
        call.hang_up()
