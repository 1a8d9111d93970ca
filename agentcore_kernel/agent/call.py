"""One call to the agent, made once. Everything here may block, except `hang_up`."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from botocore.exceptions import ClientError
from urllib3.exceptions import HTTPError

from agentcore_kernel.account.auth import Auth
from agentcore_kernel.account.aws import aws_session, explain_failed_call
from agentcore_kernel.agent.advice import advice_for
from agentcore_kernel.agent.framing import CUT_SHORT
from agentcore_kernel.agent.reading import read_reply
from agentcore_kernel.agent.request import Request
from agentcore_kernel.agent.transcript import MAY_GO_ON, Transcript
from agentcore_kernel.base.errors import AgentError, LinkError, UsageError
from agentcore_kernel.base.redaction import redact
from agentcore_kernel.base.sequences import only_colours
from agentcore_kernel.base.trace import trace
from agentcore_kernel.emulator.behaviour import AGENT_URL_HEADER
from agentcore_kernel.wire.refusals import UnreachableError

LARGEST_REPLY = 100_000_000
# The agent may have acted on the prompt, so there is no second try. And it may think for any time.
_ONCE = {
    "retries": {"mode": "standard", "total_max_attempts": 1},
    "read_timeout": None,
    "tcp_keepalive": True,
}
_OPERATIONS = {"runtime": "invoke_agent_runtime", "harness": "invoke_harness"}
_HARNESS_TYPE = "application/vnd.amazon.eventstream"


class Call:
    def __init__(self, auth: Auth, request: Request) -> None:
        """Finds the credentials, and sends nothing."""
        self._auth, self._address, self._request = auth, request.address, request
        self._secrets = auth.secrets()
        self._response: Any = None
        self._is_wanted = True
        with aws_session(auth.profile) as session:
            self._client = auth.client(session, request.address.arn.region, **_ONCE)
        # botocore's own readers wait until they have a full buffer.
        self._client.meta.events.register("after-call", self._keep_response)
        self._client.meta.events.register("before-send", self._name_app)

    def make(self, transcript: Transcript) -> None:
        """Raises LinkError if no reply began, and AgentError if it did and the agent didn't finish."""
        began, content_type = time.monotonic(), None
        try:
            with closing(self._client):
                self._send()
                self._read(content_type := self._content_type(), transcript)
        except (AgentError, LinkError) as error:
            said = only_colours(redact(str(error), self._secrets))
            advice = advice_for(said, self._request, time.monotonic() - began, content_type)
            raise type(error)(said + advice) from None

    def hang_up(self) -> None:
        """From another thread: makes `make` end soon, though not before a reply has begun."""
        self._is_wanted = False
        with suppress(ValueError, RuntimeError, OSError):
            if self._response:
                self._response.shutdown()

    def _name_app(self, request: Any, **_: object) -> None:
        if url := self._request.settings.agent_url:
            request.headers[AGENT_URL_HEADER] = url

    def _keep_response(self, http_response: Any, **_: object) -> None:
        self._response = http_response.raw
        facts = http_response.status_code, http_response.headers.get("x-amzn-requestid")
        trace("session %s: the agent's answer is HTTP %d, request id %s", self._address.session_id, *facts)

    def _send(self) -> None:
        try:
            with aws_session(self._auth.profile) as session:
                try:
                    getattr(self._client, _OPERATIONS[self._address.arn.kind])(**self._request.arguments())
                except ClientError as error:
                    target, kind = self._address.arn.text, self._auth.kind
                    refusal = explain_failed_call(session, error, target, kind, self._secrets)
                    raise LinkError(f"{refusal} The prompt was not sent again.") from None
        except (UnreachableError, UsageError) as error:
            raise LinkError(f"{error} The prompt may have arrived. {MAY_GO_ON}") from None

    def _content_type(self) -> str:
        is_harness = self._address.arn.kind == "harness"
        return _HARNESS_TYPE if is_harness else str(self._response.headers.get("Content-Type", ""))

    def _read(self, content_type: str, transcript: Transcript) -> None:
        try:
            read_reply(content_type, self._chunks(), transcript)
        except RecursionError:
            raise AgentError("The reply's JSON is nested too deeply.") from None
        finally:
            self._response.close()

    def _chunks(self) -> Iterator[bytes]:
        size = 0
        try:
            while self._is_wanted and (chunk := self._response.read1(65_536)):
                if (size := size + len(chunk)) > LARGEST_REPLY:
                    raise AgentError(f"The reply is over 100 MB, so the rest was not read. {MAY_GO_ON}")
                yield chunk
        except (HTTPError, OSError):
            raise AgentError(f"{CUT_SHORT} {MAY_GO_ON}") from None
