"""What each refused request and close code means, in the user's terms."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from agentcore_kernel.base.errors import AgentCoreError, LinkError
from agentcore_kernel.base.redaction import redact
from agentcore_kernel.wire.upgrade import SERVICE

OPEN_SHELL = "InvokeAgentRuntimeCommandShell"
PROMPTS = ("InvokeAgentRuntime", "InvokeHarness")
TAKEN_OVER = 4000

# AWS refuses a signature whose time is this many seconds off.
MAX_SKEW = 300
LONGEST_QUOTE = 500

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


class CredentialsError(LinkError):
    """The service doesn't know the keys, or they have expired."""


class StaleCredentialsError(LinkError):
    """Worth one more try, since their source may have newer ones."""


class ShellQuotaError(LinkError):
    """It may be the VM that counts, so one may have been started."""


def started_nothing(error: BaseException) -> bool:
    """Whether a dial that failed like this can't have started a VM."""
    is_refusal = isinstance(error, AgentCoreError) and not isinstance(error, RetryableError | ShellQuotaError)
    return is_refusal or isinstance(error, NoRouteError)


def may_have_opened_shell(error: BaseException) -> bool:
    """Whether the service may have accepted a dial that failed like this."""
    return isinstance(error, UnreachableError) and not isinstance(error, NoRouteError)


def explain_close(code: int) -> str:
    return _CLOSES.get(code, f"The service closed the connection (close code {code}).")


Diagnosis = tuple[type[LinkError], str]


@dataclass(frozen=True)
class Refusal:
    """What the service answered. `headers` has lower-case names."""

    status: int
    kind: str
    message: str
    headers: Mapping[str, str]

    @classmethod
    def parse(cls, status: int, headers: Mapping[str, str], body: bytes) -> "Refusal":
        message = ""
        with suppress(ValueError):
            match json.loads(body):
                case {"message": str(text)} | {"Message": str(text)} | {"error": str(text)}:
                    message = text
        return cls(status, headers.get("x-amzn-errortype", "").partition(":")[0], message, headers)

    def explain(self, action: str, resource: str, auth: str, secrets: Iterable[str] = ()) -> LinkError:
        """`action` is IAM's name for the call. `auth` is sigv4, presigned, bearer or url."""
        error, advice = (
            self._of_credentials(auth)
            or (self._of_shell(resource) if action == OPEN_SHELL else None)
            or (self._of_prompt() if action in PROMPTS else None)
            or self._of_any_call(action, resource)
        )
        # A signature mismatch quotes the request, session token included.
        quoted = " ".join(redact(self.message, secrets).split())[:LONGEST_QUOTE]
        facts = [f"HTTP {self.status} {self.kind}".strip() + (f": {quoted}" if quoted else "")]
        if request_id := self.headers.get("x-amzn-requestid") or self.headers.get("x-amz-request-id"):
            facts.append(f"request id {request_id}")
        return error(f"{advice} ({'; '.join(facts)})")

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, f"{self.kind} {self.message}", re.IGNORECASE))

    def _blames_clock(self) -> bool:
        with suppress(ValueError):
            skew = parsedate_to_datetime(self.headers.get("date", "")).timestamp() - time.time()
            if abs(skew) > MAX_SKEW and self._says("signature"):
                return True
        return self._says("signature (expired|not yet current)|skew|RequestExpired")

    def _of_credentials(self, auth: str) -> Diagnosis | None:
        if self.status not in (400, 401, 403):
            return None
        if self._says("authorization method mismatch"):
            return LinkError, (
                "This target takes AWS credentials, and no bearer token. Pass --auth sigv4."
                if auth == "bearer"
                else "This target has a JWT authorizer, so it takes a bearer token and no AWS credentials. "
                "Set AGENTCORE_BEARER_TOKEN, or pass --bearer-token-file."
            )
        if auth == "bearer" or (self.status == 401 and self._says("bearer")):
            return self._of_token()
        if auth == "url" and self._says("expired"):
            return LinkError, "The presigned URL has expired. Ask for a new one."
        if self._blames_clock():
            return LinkError, "This machine's clock is wrong, so AWS refuses its signatures. Set the time."
        if self._says("expired"):
            return CredentialsError, (
                "Your AWS credentials have expired. Log in again (such as `aws sso login`), then retry."
            )
        if self._says("security token.*invalid|signature.*(not|n't) match|Unrecognized|InvalidClientToken"):
            return CredentialsError, (
                "Access denied, since AWS doesn't know these credentials. Check the profile, or log in again."
            )
        return self._of_token() if self.status == 401 else None

    def _of_token(self) -> Diagnosis | None:
        if self.status == 401 or self._says("expired"):
            return StaleCredentialsError, (
                "The bearer token is missing or has expired. Put a fresh one in "
                "AGENTCORE_BEARER_TOKEN, or in the file that AGENTCORE_BEARER_TOKEN_FILE names."
            )
        if self.status == 403:
            return LinkError, (
                "The token was refused. Check that the target's inbound authorizer accepts its "
                "issuer, audience and client."
            )
        return None

    def _of_shell(self, arn: str) -> Diagnosis | None:
        match self.status:
            case 400 if ":runtime/harness_" in arn and self._says(r"harness\b"):
                return LinkError, "This runtime backs a harness. Connect to the harness's ARN instead."
            case 400:
                return LinkError, (
                    "The request was refused as invalid. Check the session id and qualifier, that the target "
                    f"is READY and was deployed after 2026-06-05, and that {arn.split(':')[3]} has shells."
                )
            case 424 if self._says(r"shell.?id"):
                return LinkError, "The runtime refused the shell id. Choose another."
            case 424 if self._says(r"\b(limit|max\w*|too many|cap|capacity|quota)\b") and (
                self._says("shell|terminal") or not self._says("capacity")
            ):
                return ShellQuotaError, (
                    "The limit of 10 shells is reached, and AWS may count them over all of this runtime's "
                    "VMs. Close a terminal, or stop a session (`agentcore-kernel sessions`). Detached shells "
                    "count too."
                )
            case 429 if self._says("quota"):
                return (
                    ShellQuotaError,
                    "The session already has its 10 shells. End one, or use a new session.",
                )
        return None

    def _of_prompt(self) -> Diagnosis | None:
        look_first = "The agent may have acted on the prompt, so look at the VM before you send it again."
        if self.status == 424 and not self._says("capacity"):
            logs = "Check its logs, which on AWS are in CloudWatch."
            return LinkError, f"The agent failed, or can't be reached. {logs} {look_first}"
        if self.status == 408 or self.status >= 500:
            return LinkError, f"The service had a fault, or gave up waiting. {look_first}"
        return None

    def _of_any_call(self, action: str, resource: str) -> Diagnosis:
        match self.status:
            case 400:
                return LinkError, "The request was refused as invalid. Check the target and its settings."
            case 402:
                return LinkError, (
                    "The account's quota is used up. Stop sessions that you don't need "
                    "(`agentcore-kernel sessions`), or ask for more in Service Quotas."
                )
            case 403:
                also = f" and {SERVICE}:InvokeAgentRuntime" if action == "InvokeHarness" else ""
                return LinkError, (
                    "Access denied. Your credentials must be valid and allow "
                    f"{SERVICE}:{action}{also} on {resource}."
                )
            case 404:
                return LinkError, f"{resource} was not found. Check the ARN and the qualifier."
            case 409:
                return RetryableError, "The session is starting or stopping. Try again shortly."
            case 424 if self._says("capacity"):
                return RetryableError, "The service has no capacity for the runtime now. Try again shortly."
            case 424:
                return RetryableError, "The runtime can't be reached. Check its logs in CloudWatch."
            case 429:
                return RetryableError, "The service is throttling requests. Try again shortly."
            case _ if self.status >= 500:
                return RetryableError, "The service had an internal fault. Try again shortly."
        return LinkError, "The endpoint gave an unexpected answer. Check the endpoint and any proxy."
