"""What to add to the error of a prompt, from what was sent and how long it took. It does no I/O."""

import re

from agentcore_kernel.agent.framing import Format
from agentcore_kernel.agent.request import Request
from agentcore_kernel.wire.upgrade import SERVICE

PLAIN_LIMIT, STREAM_LIMIT = 15 * 60, 60 * 60
# The service's clock and ours don't start together.
_NEAR = 30
_FOR_USER = f"{SERVICE}:InvokeAgentRuntimeForUser"
_TIME_LIMITS = "AWS gives an agent 15 minutes for a plain reply, and 60 minutes for a stream."


def advice_for(error: str, request: Request, seconds: float, content_type: str | None) -> str:
    """`content_type` is None if no reply began."""
    sentences = [
        _on_user_id(error, request),
        _on_protocol(error, request),
        _on_time(error, seconds, content_type),
    ]
    return "".join(f" {each}" for each in sentences if each)


def _on_user_id(error: str, request: Request) -> str:
    is_runtime, settings = request.address.arn.kind == "runtime", request.settings
    if settings.user_id:
        is_denied = is_runtime and "Access denied. " in error
        return f"With user_id set, your credentials must also allow {_FOR_USER}." * is_denied
    how = "Set user_id (--user-id or AGENTCORE_USER_ID) to any id for yourself"
    how += f", which needs the IAM action {_FOR_USER}." if is_runtime else "."
    if "workload access token" in error.lower():
        return f"The agent needs a user id. {how}"
    # The service keeps the body of an app's error to itself, and Strands' A2A server its cause.
    is_hidden = re.search(r"HTTP 424.*\(500\)|Agent execution failed", error)
    if is_hidden and settings.auth_kind != "bearer" and not settings.agent_url:
        return f"An agent that fetches an API key fails so without a user id. {how}"
    return ""


def _on_protocol(error: str, request: Request) -> str:
    is_refused = re.search(r"HTTP (400|415|422|424)(?!.*\(5\d\d\))|JSON-RPC error -32(60[012]|700)", error)
    if request.address.arn.kind == "runtime" and not request.settings.protocol and is_refused:
        return (
            "The agent's protocol is not known, so this went as plain HTTP. "
            "If it speaks A2A or AG-UI, set protocol (--protocol or AGENTCORE_PROTOCOL) to a2a or agui."
        )
    if "protocol" in request.settings.given and re.search(r"HTTP 424.*\(4(00|04|05|22)\)", error):
        return f"Check that the agent speaks {request.settings.protocol}, which is what protocol says."
    return ""


def _on_time(error: str, seconds: float, content_type: str | None) -> str:
    is_stream = content_type is not None and Format.of(content_type) is not Format.JSON
    limits = (PLAIN_LIMIT, STREAM_LIMIT) if is_stream else (PLAIN_LIMIT,)
    was_cut = content_type is None or "cut short" in error
    if was_cut and any(limit - _NEAR < seconds < limit + 4 * _NEAR for limit in limits):
        return (
            f"That was after {seconds / 60:.0f} minutes, so a time limit is the likely cause. {_TIME_LIMITS}"
        )
    if re.search(r"HTTP (408|504)|HTTP (424|5\d\d).*(?i:timed? ?out)", error):
        return f"A time limit is the likely cause. {_TIME_LIMITS}"
    return ""
