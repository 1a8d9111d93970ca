"""Ending a VM with StopRuntimeSession."""

from enum import Enum, auto
from http.client import HTTPConnection, HTTPException

from agentcore_kernel.account.auth import Auth
from agentcore_kernel.account.aws import aws_session, explain_failed_call
from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.base.trace import trace
from agentcore_kernel.wire.address import SESSION_HEADER, Address


class StopAnswer(Enum):
    STOPPED = auto()
    NOT_FOUND = auto()  # the VM has ended, or the target is wrong


def request_stop(auth: Auth, address: Address) -> StopAnswer:
    if auth.url:
        raise UsageError("A presigned URL can't stop a VM. Ask whoever made it.")
    if auth.local_endpoint:
        return _stop_local(auth, auth.local_endpoint, address)
    from botocore.exceptions import ClientError

    with aws_session(auth.profile) as session:
        client = auth.client(session, address.arn.region)
        qualifier = {"qualifier": address.qualifier} if address.qualifier else {}
        try:
            reply = client.stop_runtime_session(
                agentRuntimeArn=address.arn.text, runtimeSessionId=address.session_id, **qualifier
            )
        except ClientError as error:
            facts = error.response["ResponseMetadata"]
            trace(
                "session %s: HTTP %d, request id %s",
                address.session_id,
                facts["HTTPStatusCode"],
                facts.get("RequestId"),
            )
            if facts["HTTPStatusCode"] == 404:
                return StopAnswer.NOT_FOUND
            reason = explain_failed_call(session, error, address.arn.text, auth.kind, auth.secrets())
            raise LinkError(f"The VM was not stopped. {reason}") from None
    trace(
        "session %s: stopped, request id %s", address.session_id, reply["ResponseMetadata"].get("RequestId")
    )
    return StopAnswer.STOPPED


def _stop_local(auth: Auth, endpoint: str, address: Address) -> StopAnswer:
    connection = HTTPConnection(endpoint.removeprefix("http://"), timeout=10)
    headers = {"Authorization": f"Bearer {auth.read_token()}", SESSION_HEADER: address.session_id}
    try:
        connection.request("POST", f"{address.arn.path}/stopruntimesession", headers=headers)
        status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        raise LinkError(f"The VM was not stopped: the local emulator did not answer ({error}).") from None
    finally:
        connection.close()
    if status not in (200, 404):
        raise LinkError(f"The VM was not stopped: the local emulator answered HTTP {status}.")
    return StopAnswer.STOPPED if status == 200 else StopAnswer.NOT_FOUND
