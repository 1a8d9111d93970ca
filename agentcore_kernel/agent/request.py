"""What is sent for a prompt, in each protocol."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentcore_kernel.agent.framing import json_in
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.wire.address import Address

Payload = str | Mapping[str, Any]

# The service's limit.
LARGEST_PAYLOAD = 100_000_000
TOO_LARGE = "The prompt is over 100 MB. Copy the data with `put`, and name its file."
ACCEPT = "application/json, text/event-stream"


@dataclass(frozen=True)
class Conversation:
    """What a protocol leaves its client to remember between prompts."""

    # A2A's id for it, and that of a task which waits for an answer.
    context_id: str | None = None
    task_id: str | None = None
    # AG-UI sends these each time.
    messages: list[Any] = field(default_factory=list)
    state: Any = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    address: Address
    # If they have no protocol, it could not be read, and plain HTTP is sent.
    settings: Settings
    # The body for a runtime, or the text for a harness.
    body: bytes | str = field(repr=False)

    @classmethod
    def of(cls, payload: Payload, address: Address, settings: Settings, so_far: Conversation) -> "Request":
        """Raises UsageError for a prompt that can't be sent."""
        if settings.protocol == "mcp" and address.arn.kind == "runtime":
            raise UsageError(
                "This runtime is an MCP server, which has tools and takes no prompts, so nothing was sent. "
                "Call it with an MCP client. Cells, files and `env --agent` work on its VM as usual."
            )
        if address.arn.kind == "runtime":
            body = _runtime_body(payload, address, settings.protocol, so_far)
        elif not isinstance(payload, str):
            raise UsageError("A harness takes text. Only a runtime takes a dict.")
        else:
            body = _as_json({"text": payload})
        if len(body) > LARGEST_PAYLOAD:
            raise UsageError(TOO_LARGE + " AG-UI also sends the conversation so far." * bool(so_far.messages))
        return cls(address, settings, body if address.arn.kind == "runtime" else str(payload))

    def arguments(self) -> dict[str, Any]:
        """For botocore. Without the session's id it would invent one, and so start another VM."""
        address = self.address
        given: dict[str, Any] = {
            "runtimeSessionId": address.session_id,
            "qualifier": address.qualifier,
            "runtimeUserId": self.settings.user_id,
        }
        if address.arn.kind == "runtime":
            given |= {"agentRuntimeArn": address.arn.text, "payload": self.body}
            given |= {"contentType": "application/json", "accept": ACCEPT}
        else:
            given |= {"harnessArn": address.arn.text, "actorId": self.settings.actor_id}
            given |= {"messages": [{"role": "user", "content": [{"text": self.body}]}]}
        return {name: value for name, value in given.items() if value}


def check_prompt(payload: Payload) -> None:
    if not isinstance(payload, str | Mapping):
        raise UsageError(f"A prompt must be text or a dict, and not {type(payload).__name__}.")
    if isinstance(payload, str) and not payload.strip():
        raise UsageError("The prompt is empty, so nothing was sent.")


def _runtime_body(payload: Payload, address: Address, protocol: str | None, so_far: Conversation) -> bytes:
    """A JSON object is the whole body, unless it answers an agent that waits."""
    own = payload if isinstance(payload, Mapping) else json_in(typed := payload.removeprefix("\ufeff"))
    answer = dict(own) if isinstance(own, Mapping) else None
    if protocol == "a2a" and (answer is None or list(answer) == ["parts"]):
        return _as_json(_for_a2a(answer or {"parts": [{"kind": "text", "text": payload}]}, address, so_far))
    if protocol == "agui" and (answer is None or list(answer) in (["resume"], ["forwardedProps"])):
        asked = [] if answer else [{"id": _new_id(), "role": "user", "content": payload}]
        return _as_json(_for_agui(asked, address, so_far) | (answer or {}))
    if answer is None:
        return _as_json({"prompt": payload})
    return typed.encode() if isinstance(payload, str) else _as_json(answer)


def _for_a2a(content: dict[str, Any], address: Address, so_far: Conversation) -> dict[str, Any]:
    message = {"kind": "message", "role": "user", "messageId": _new_id()}
    message |= {"contextId": so_far.context_id or address.session_id}
    message |= {"taskId": so_far.task_id} if so_far.task_id else {}
    return {
        "jsonrpc": "2.0",
        "id": _new_id(),
        "method": "message/send",
        "params": {"message": message | content},
    }


def _for_agui(asked: list[Any], address: Address, so_far: Conversation) -> dict[str, Any]:
    return {
        "threadId": address.session_id,
        "runId": _new_id(),
        "messages": [*so_far.messages, *asked],
        "tools": [],
        "context": [],
        "state": so_far.state,
        "forwardedProps": {},
    }


def _as_json(payload: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(dict(payload), allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise UsageError(f"The payload can't be written as JSON: {error}.") from None


def _new_id() -> str:
    return str(uuid.uuid4())
