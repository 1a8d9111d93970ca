"""Prompts the agent on a client's own VM."""

import asyncio
import time

from agentcore_kernel.agent import conversation
from agentcore_kernel.agent.call import Call
from agentcore_kernel.agent.request import Conversation, Payload, Request, check_prompt
from agentcore_kernel.agent.transcript import NOT_SENT, Transcript
from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import (
    CellInterruptedError,
    CellTimeoutError,
    LinkError,
    ShellLostError,
    UsageError,
)
from agentcore_kernel.base.events import Notice
from agentcore_kernel.client.client import Client, Seconds
from agentcore_kernel.vm.vm import LOOK_EVERY, Vm


async def invoke(client: Client, payload: Payload, transcript: Transcript, timeout: Seconds = None) -> None:
    """Adds the reply to the transcript. A timeout or an interrupt says whether the prompt was sent."""
    if client.settings.presigned_url:
        raise UsageError("A presigned URL opens a shell, and can't call the agent. That needs credentials.")
    check_prompt(payload)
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
    vm, settings = (await client.find()).vm, await client.agent_settings()
    address, notes = vm.destination.address, vm.record.notes
    so_far = await asyncio.to_thread(lambda: conversation.from_note(notes.conversation()))
    request = await asyncio.to_thread(Request.of, payload, address, settings, so_far)
    if "actor_id" in settings.given and address.arn.kind == "runtime":
        tell(Notice("Only a harness takes actor_id, so it is not sent. A runtime takes user_id."))
    # A link comes first, so that the VM is recorded, and we know whether we started it.
    await (await client.launcher()).arrive()
    call = await asyncio.to_thread(lambda: Call(vm.destination.auth(), request))
    async with vm.dialler.calling_agent():
        transcript.sent_at, stops = time.monotonic(), notes.stops()
        try:
            await _follow(call, transcript, vm)
        finally:
            # A stop ends the conversation.
            if settings.protocol in ("a2a", "agui") and notes.stops() == stops:
                await asyncio.to_thread(_remember, vm, so_far, request, transcript)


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


def _remember(vm: Vm, before: Conversation, request: Request, transcript: Transcript) -> None:
    if (now := conversation.after(before, request, transcript.body.events())) != before:
        try:
            vm.record.notes.change_conversation(lambda note: conversation.merged_note(before, now, note))
        except OSError as error:
            tell(Notice(f"The next prompt will lack this turn, since it can't be saved: {error}"))
