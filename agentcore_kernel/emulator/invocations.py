"""InvokeAgentRuntime and InvokeHarness, with their faults."""

import asyncio
import json
import struct
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial
from zlib import crc32

from tornado.iostream import StreamClosedError

from agentcore_kernel.base.settings import loopback_url
from agentcore_kernel.emulator.app import AppCall
from agentcore_kernel.emulator.behaviour import AGENT_URL_HEADER, Refusal
from agentcore_kernel.emulator.fleet import Invocation
from agentcore_kernel.emulator.routes import ServiceHandler
from agentcore_kernel.emulator.scripted_agent import Event, reply_to
from agentcore_kernel.emulator.vm import Vm
from agentcore_kernel.wire.address import SESSION_HEADER

FAILURE = "The scripted agent was told to fail"
USER_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-User-Id"
_PASSED_ON = ("Content-Type", "Accept", SESSION_HEADER, USER_HEADER)
# The type of a header's value in AWS's event streams.
_STRING = 7


class _Invoke(ServiceHandler, ABC):
    @abstractmethod
    def encode(self, event: Event) -> bytes: ...

    @abstractmethod
    def encode_failure(self) -> bytes: ...

    async def arrive(self, target: str, kind: str) -> Vm:
        arn, behaviour, headers = self.admit(target), self.behaviour, self.request.headers
        if arn.kind != kind:
            raise Refusal("invalid", f"This call needs the ARN of a {kind}")
        session_id, qualifier = self.session_id(arn), self.get_query_argument("qualifier", None)
        self.service.invocations.append(
            Invocation(
                session_id, qualifier, self.request.body, headers.get("Accept"), headers.get(USER_HEADER)
            )
        )
        if behaviour.refuse_invokes:
            raise Refusal(behaviour.refuse_invokes)
        vm = self.service.vm(arn, session_id)
        await asyncio.sleep(behaviour.latency + max(vm.container_at - time.monotonic(), 0))
        headers[SESSION_HEADER] = session_id
        self.set_header(SESSION_HEADER, session_id)
        return vm

    async def follow_script(self, vm: Vm, prompt: str, content_type: str) -> None:
        self.set_header("Content-Type", content_type)
        ending = self.behaviour.agent_ending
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
    """An app answers, or else the script, as an agent that passes its model's events on."""

    _call: AppCall | None = None

    async def post(self, target: str) -> None:
        vm = await self.arrive(target, "runtime")
        if url := self.request.headers.get(AGENT_URL_HEADER) or self.behaviour.agent_url:
            return await self._pass_on(url)
        match self.body():
            case (
                {"prompt": str(prompt)}
                | {"params": {"message": {"parts": [{"text": str(prompt)}, *_]}}}
                | {"messages": [*_, {"content": str(prompt)}]}
            ):
                pass
            case _:
                prompt = self.request.body.decode(errors="replace")
        await self.follow_script(vm, prompt, "text/event-stream; charset=utf-8")

    def on_connection_close(self) -> None:
        if self._call:
            self._call.hang_up()

    async def _pass_on(self, url: str) -> None:
        try:
            url = loopback_url(url)
        except ValueError:
            raise Refusal("invalid", "The app must be on loopback") from None
        is_a2a = self.behaviour.protocol == "a2a" or (
            isinstance(body := self.body(), dict) and "jsonrpc" in body
        )
        headers = {name: self.request.headers[name] for name in _PASSED_ON if name in self.request.headers}
        self._call = AppCall(partial(self.set_header, "Content-Type"), self._send)
        if not await self._call.make(url, "/" if is_a2a else "/invocations", headers, self.request.body):
            self.detach().close()

    async def _send(self, chunk: bytes) -> None:
        self.write(chunk)
        await self.flush()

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
        if not isinstance(prompt, str):
            raise Refusal("invalid", "This call needs a prompt")
        vm = await self.arrive(self.get_query_argument("harnessArn", ""), "harness")
        await self.follow_script(vm, prompt, "application/vnd.amazon.eventstream")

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
