"""What each refused upgrade and close code means, in the user's terms."""

import json
import re
from collections.abc import Iterable, Mapping

from agentcore_kernel.errors import AgentCoreError, LinkError
from agentcore_kernel.wire.address import Arn

IAM_ACTION = "bedrock-agentcore:InvokeAgentRuntimeCommandShell"
TAKEN_OVER = 4000

_SHELL_CAP = (
    "The session already has its 10 shells. End one, or use a new session. Detached shells count too."
)
_LOG_IN = "Your AWS credentials have expired. Log in again (such as `aws sso login`), then retry."
_CLOSES = {
    1001: "The service is being redeployed (close code 1001).",
    1003: "The service refused our frames (close code 1003). Please report this bug.",
    1006: "The connection was lost (close code 1006). Check the network.",
    1008: "The service's limit on connection time or rate was reached (close code 1008).",
    1009: "The service found a frame too large (close code 1009). Please report this bug.",
    1011: "The service failed, or the shell could not start (close code 1011). "
    "If it lasts, check that the image has bash.",
    TAKEN_OVER: "Another client took over this shell (close code 4000). "
    "Run `%agentcore reconnect` to take it back.",
}


class RetryableError(LinkError):
    """A failure that may pass by itself."""


class UnreachableError(RetryableError):
    """No answer came from the service at all."""


class NoRouteError(UnreachableError):
    """The request never left this machine."""


class UnansweredError(UnreachableError):
    """The time for an answer ran out."""


class TokenRefusedError(LinkError):
    """Worth one more try, since the token file may have been renewed."""


def started_nothing(error: BaseException) -> bool:
    """Whether a dial that failed like this can't have started a VM."""
    is_refusal = isinstance(error, AgentCoreError) and not isinstance(error, RetryableError)
    return is_refusal or isinstance(error, NoRouteError)


def may_have_opened_shell(error: BaseException) -> bool:
    """Whether the service may have accepted a dial that failed like this."""
    return isinstance(error, UnreachableError) and not isinstance(error, NoRouteError)


def explain_close(code: int) -> str:
    return _CLOSES.get(code, f"The service closed the connection (close code {code}).")


def explain_refusal(
    status: int,
    headers: Mapping[str, str],
    body: bytes,
    *,
    arn: Arn,
    auth: str,
    secrets: Iterable[str] = (),
) -> LinkError:
    """`headers` has lower-case names. `auth` is sigv4, presigned, bearer or url."""
    kind = headers.get("x-amzn-errortype", "").partition(":")[0]
    said = _service_message(body)
    error, advice = _diagnose(status, kind, said.lower(), arn, auth)
    # A signature mismatch quotes the request, session token included.
    for secret in filter(None, secrets):
        said = said.replace(secret, "[hidden]")
    said = re.sub(r"(?i)(security-token[:=])\S+", r"\1[hidden]", said)
    facts = [f"HTTP {status} {kind}".strip() + (f": {said[:300]}" if said else "")]
    if request_id := headers.get("x-amzn-requestid") or headers.get("x-amz-request-id"):
        facts.append(f"request id {request_id}")
    return error(f"{advice} ({'; '.join(facts)})")


def _service_message(body: bytes) -> str:
    try:
        match json.loads(body):
            case {"message": str(text)} | {"Message": str(text)} | {"error": str(text)}:
                return " ".join(text.split())
    except ValueError:
        pass
    return ""


def _diagnose(status: int, kind: str, said: str, arn: Arn, auth: str) -> tuple[type[LinkError], str]:
    expired = "expired" in said or "Expired" in kind
    match status:
        case 401 | 403 if auth == "url" and expired:
            return LinkError, "The presigned URL has expired. Ask for a new one."
        case 403 if auth != "bearer" and expired:
            return LinkError, _LOG_IN
        case 401:
            return TokenRefusedError, (
                "The bearer token is missing or has expired. Put a fresh one in "
                "AGENTCORE_BEARER_TOKEN, or in the file that AGENTCORE_BEARER_TOKEN_FILE names."
            )
        case 403 if auth == "bearer":
            return LinkError, (
                "The token was refused. Check that the target's inbound authorizer accepts its "
                "issuer, audience and client."
            )
        case 403:
            return LinkError, (
                f"Access denied. Your credentials must be valid and allow {IAM_ACTION} on {arn.text}."
            )
        case 400 if arn.id.startswith("harness_"):
            return LinkError, "This runtime backs a harness. Connect to the harness's ARN instead."
        case 400:
            return LinkError, (
                "The request was refused as invalid. Check the session id and qualifier, that the "
                f"target is READY and was deployed after 2026-06-05, and that {arn.region} has shells."
            )
        case 402:
            return LinkError, (
                "The account's quota is used up. Stop sessions that you don't need "
                "(`agentcore-kernel sessions`), or ask for more in Service Quotas."
            )
        case 404:
            return LinkError, f"{arn.text} was not found. Check the ARN and the qualifier."
        case 409:
            return RetryableError, "The session is starting or stopping. Try again shortly."
        case 424 if re.search(r"shell.?id", said):
            return LinkError, "The runtime refused the shell id. Choose another."
        case 424 if re.search(r"\b(limit|max\w*|too many|cap\w*|quota)\b", said):
            return LinkError, _SHELL_CAP
        case 424:
            return RetryableError, "The runtime can't be reached. Check its logs in CloudWatch."
        case 429 if "Quota" in kind:
            return LinkError, _SHELL_CAP
        case 429:
            return RetryableError, "The service is throttling requests. Try again shortly."
        case _ if status >= 500:
            return RetryableError, "The service had an internal fault. Try again shortly."
    return LinkError, "The endpoint gave an unexpected answer. Check the endpoint and any proxy."
