"""Opening a shell's WebSocket. Any dial may start a billed VM, so only a Session makes one."""

import logging
import ssl
from functools import cache
from socket import gaierror

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from agentcore_kernel.errors import LinkError, UsageError
from agentcore_kernel.trace import trace
from agentcore_kernel.wire.address import Address
from agentcore_kernel.wire.refusals import NoRouteError, UnansweredError, UnreachableError, explain_refusal
from agentcore_kernel.wire.upgrade import Upgrade

# At debug level websockets logs headers and frames, which hold credentials and secrets.
_NO_LOG = logging.Logger("agentcore_kernel.socket", logging.CRITICAL + 1)


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


@cache
def _tls(ca_bundle: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_bundle)
    except OSError as error:
        raise UsageError(f"The CA bundle {ca_bundle} can't be loaded: {error}") from None
    if ca_bundle is None:
        from botocore.httpsession import get_cert_path

        context.load_verify_locations(get_cert_path(True))
    return context


async def open_socket(upgrade: Upgrade, address: Address, seconds: float) -> ClientConnection:
    host = upgrade.url.split("/")[2]
    try:
        return await _ConnectWithoutRedirects(
            upgrade.url,
            additional_headers=upgrade.headers,
            subprotocols=[Subprotocol(name) for name in upgrade.subprotocols] or None,
            ssl=_tls(upgrade.ca_bundle) if upgrade.url.startswith("wss") else None,
            proxy=upgrade.use_proxy or None,
            compression=None,
            open_timeout=seconds,
            ping_interval=None,
            close_timeout=1,
            logger=_NO_LOG,
        )
    except InvalidStatus as error:
        status = error.response.status_code
        headers = {name.lower(): value for name, value in error.response.headers.raw_items()}
        trace("link %s: HTTP %d, request id %s", address.shell_id, status, headers.get("x-amzn-requestid"))
        body = bytes(error.response.body)
        raise explain_refusal(
            status, headers, body, arn=address.arn, auth=upgrade.auth, secrets=upgrade.secrets
        ) from None
    except ssl.SSLCertVerificationError as error:
        raise LinkError(
            f"The certificate of {host} is not trusted ({error.verify_message}). "
            "Behind a proxy that inspects TLS, set AWS_CA_BUNDLE."
        ) from None
    except (OSError, EOFError, ImportError, WebSocketException) as error:
        trace("link %s: the dial failed with %s", address.shell_id, type(error).__name__)
        reason = str(error).replace(upgrade.url, host) or type(error).__name__
        raise _kind_of(error)(
            f"{host} can't be reached ({reason}). Check the network, the region and any proxy."
        ) from None


def _kind_of(error: Exception) -> type[UnreachableError]:
    if isinstance(error, ConnectionRefusedError | gaierror):
        return NoRouteError
    return UnansweredError if isinstance(error, TimeoutError) else UnreachableError
