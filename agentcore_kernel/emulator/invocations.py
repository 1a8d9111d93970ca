"""InvokeAgentRuntime and InvokeHarness, with their faults."""

import asyncio
import json
import struct
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from zlib import crc32

from tornado.iostream import StreamClosedError

from agentcore_kernel.emulator.behaviour import Refusal
from agentcore_kernel.emulator.fleet import Invocation
from agentcore_kernel.emulator.routes import ServiceHandler
from agentcore_kernel.emulator.scripted_agent import Event, reply_to
from agentcore_kernel.wire.address import SESSION_HEADER

FAILURE = "The scripted agent was told to fail"
# The type of a header's value in AWS's event streams.
_STRING = 7


class _Invoke(ServiceHandler, ABC):
    @abstractmethod
    def encode(self, event: Event) -> bytes: ...

    @abstractmethod
    def encode_failure(self) -> bytes: ...

    async def reply(self, target: str, kind: str, prompt: object, content_type: str) -> None:
        arn, behaviour = self.admit(target), self.behaviour
        if arn.kind != kind or not isinstance(prompt, str):
            raise Refusal("invalid", f"This call needs the ARN of a {kind}, and a prompt")
        session_id, qualifier = self.session_id(arn), self.get_query_argument("qualifier", None)
        self.service.invocations.append(Invocation(session_id, qualifier, self.request.body))
        if behaviour.refuse_invokes:
            raise Refusal(behaviour.refuse_invokes)
        vm = self.service.vm(arn, session_id)
        await asyncio.sleep(behaviour.latency + max(vm.container_at - time.monotonic(), 0))
        self.set_header(SESSION_HEADER, session_id)
        self.set_header("Content-Type", content_type)
        ending = behaviour.agent_ending
        with suppress(StreamClosedError):
            async for event in reply_to(prompt, vm, ending):
                is_last = event == {"messageStop": {"stopReason": ending}}
                if (is_last and ending == "cut") or vm not in self.service.vms.values():
                    self.detach().close()
                    return
                if is_last and ending in ("error", "early"):
                    self.write(self.encode_failure() if ending == "error" else b"")
                    return
                self.write(self.encode(event))
                await self.flush()

    def body(self) -> object:
        with suppress(ValueError):
            return json.loads(self.request.body)
        return None


class InvokeRuntime(_Invoke):
    """It answers as an agent that passes its model's events on."""

    async def post(self, target: str) -> None:
        match self.body():
            case {"prompt": str(prompt)}:
                pass
            case _:
                prompt = self.request.body.decode(errors="replace")
        await self.reply(target, "runtime", prompt, "text/event-stream; charset=utf-8")

    def encode(self, event: Event) -> bytes:
        return f"data: {json.dumps({'event': event})}\n\n".encode()

    def encode_failure(self) -> bytes:
        return f"data: {json.dumps({'error': FAILURE, 'error_type': 'RuntimeError'})}\n\n".encode()


class InvokeHarness(_Invoke):
    async def post(self) -> None:
        match self.body():
            case {"messages": [*_, {"role": "user", "content": [{"text": prompt}, *_]}]}:
                pass
            case _:
                prompt = None
        target = self.get_query_argument("harnessArn", "")
        await self.reply(target, "harness", prompt, "application/vnd.amazon.eventstream")

    def encode(self, event: Event) -> bytes:
        ((name, body),) = event.items()
        return _frame("event", name, body)

    def encode_failure(self) -> bytes:
        return _frame("exception", "runtimeClientError", {"message": FAILURE})


def _frame(kind: str, name: str, body: object) -> bytes:
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _STRING, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(body).encode()
    # Two lengths and two checksums take 16 bytes.
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    checked = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return checked + crc32(checked).to_bytes(4)
