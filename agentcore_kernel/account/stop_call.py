"""Ending a VM with StopRuntimeSession."""

from http.client import HTTPConnection
from typing import Any

from agentcore_kernel.account.auth import Auth
from agentcore_kernel.account.aws import aws_client, aws_session
from agentcore_kernel.errors import LinkError, UsageError
from agentcore_kernel.wire.address import SESSION_HEADER, Address
from agentcore_kernel.wire.upgrade import SERVICE


def stop_vm(auth: Auth, address: Address) -> bool:
    """Returns False if it had ended already."""
    if auth.url:
        raise UsageError("A presigned URL can't stop a VM. Ask whoever made it.")
    if auth.local_endpoint:
        return _stop_local(auth, auth.local_endpoint, address)
    from botocore.exceptions import ClientError

    def add_token(request: Any, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {auth.read_token()}"

    with aws_session(auth.profile) as session:
        client = aws_client(session, SERVICE, address.arn.region, signed=auth.kind != "bearer")
        if auth.kind == "bearer":
            client.meta.events.register("before-send", add_token)
        qualifier = {"qualifier": address.qualifier} if address.qualifier else {}
        try:
            client.stop_runtime_session(
                agentRuntimeArn=address.arn.text, runtimeSessionId=address.session_id, **qualifier
            )
        except ClientError as error:
            facts = error.response["ResponseMetadata"]
            if facts["HTTPStatusCode"] == 404:
                return False
            raise LinkError(
                f"The VM was not stopped ({error.response['Error'].get('Code')}; request id "
                f"{facts.get('RequestId')}). It needs the IAM action {SERVICE}:StopRuntimeSession."
            ) from None
    return True


def _stop_local(auth: Auth, endpoint: str, address: Address) -> bool:
    connection = HTTPConnection(endpoint.removeprefix("http://"), timeout=10)
    headers = {"Authorization": f"Bearer {auth.read_token()}", SESSION_HEADER: address.session_id}
    try:
        connection.request("POST", f"{address.arn.path}/stopruntimesession", headers=headers)
        return connection.getresponse().status == 200
    finally:
        connection.close()
