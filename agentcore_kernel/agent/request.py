"""What is sent for a prompt."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.wire.address import Address

Payload = str | Mapping[str, Any]

# The service's limit.
LARGEST_PAYLOAD = 100_000_000


def request_for(payload: Payload, address: Address) -> dict[str, Any]:
    """The arguments for botocore. Raises UsageError for a prompt that can't be sent."""
    if not isinstance(payload, str | Mapping):
        raise UsageError(f"A prompt must be text or a dict, and not {type(payload).__name__}.")
    if isinstance(payload, str) and not payload.strip():
        raise UsageError("The prompt is empty, so nothing was sent.")
    if len(body := _runtime_body(payload)) > LARGEST_PAYLOAD:
        raise UsageError("The prompt is over 100 MB. Copy the data with `put`, and name its file.")
    # Without the session's id, botocore would invent one, and so start another VM.
    where = {"runtimeSessionId": address.session_id}
    where |= {"qualifier": address.qualifier} if address.qualifier else {}
    if address.arn.kind == "runtime":
        sent = {"agentRuntimeArn": address.arn.text, "contentType": "application/json", "payload": body}
        return where | sent
    if not isinstance(payload, str):
        raise UsageError("A harness takes text. Only a runtime takes a dict.")
    message = {"role": "user", "content": [{"text": payload}]}
    return where | {"harnessArn": address.arn.text, "messages": [message]}


def _runtime_body(payload: Payload) -> bytes:
    if isinstance(payload, str):
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(typed := payload.removeprefix("\ufeff")), dict):
                return typed.encode()
        payload = {"prompt": payload}
    try:
        return json.dumps(dict(payload), allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise UsageError(f"The payload can't be written as JSON: {error}.") from None
