"""Opening a shell's WebSocket. Any dial may start a billed VM, so only a Dialler or the probe dials."""

import logging
import ssl
from functools import cache
from socket import gaierror
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidProxy, InvalidProxyStatus, InvalidStatus, WebSocketException
from websockets.http11 import Response
from websockets.typing import Subprotocol

from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.base.redaction import redact
from agentcore_kernel.base.trace import trace
from agentcore_kernel.wire.address import Address
from agentcore_kernel.wire.refusals import (
    OPEN_SHELL,
    CredentialsError,
    NoRouteError,
    Refusal,
    StaleCredentialsError,
    UnansweredError,
    UnreachableError,
)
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
    to_proxy: dict[str, Any] = {"proxy": upgrade.proxy}
    if upgrade.proxy and upgrade.proxy.startswith("https:"):
        to_proxy["proxy_ssl"] = _tls(upgrade.ca_bundle)
    try:
        return await _ConnectWithoutRedirects(
            upgrade.url,
            additional_headers=upgrade.headers,
            subprotocols=[Subprotocol(name) for name in upgrade.subprotocols] or None,
            ssl=_tls(upgrade.ca_bundle) if upgrade.url.startswith("wss") else None,
            compression=None,
            open_timeout=seconds,
            ping_interval=None,
            close_timeout=1,
            logger=_NO_LOG,
            **to_proxy,
        )
    except InvalidStatus as error:
        raise _explain(error.response, upgrade, address) from None
    except ssl.SSLCertVerificationError as error:
        raise LinkError(
            f"The certificate of {host} is not trusted ({error.verify_message}). "
            "Behind a proxy that inspects TLS, set AWS_CA_BUNDLE."
        ) from None
    except (InvalidProxy, ValueError):
        # Their messages quote the address, or a part of its password.
        raise UsageError(
            "The proxy's address can't be used. Write it as http://USER:PASSWORD@HOST:PORT."
        ) from None
    except (OSError, EOFError, ImportError, WebSocketException) as error:
        trace("link %s: the dial failed with %s", address.shell_id, type(error).__name__)
        if isinstance(error, InvalidProxyStatus) and error.response.status_code == 407:
            raise LinkError(
                "The proxy wants another user name or password (HTTP 407). Check HTTPS_PROXY."
            ) from None
        reason = redact(str(error).replace(upgrade.url, host), upgrade.secrets) or type(error).__name__
        raise _kind_of(error)(
            f"{host} can't be reached ({reason}). Check the network, the region and any proxy."
        ) from None


def _explain(response: Response, upgrade: Upgrade, address: Address) -> LinkError:
    status = response.status_code
    headers = {name.lower(): value for name, value in response.headers.raw_items()}
    trace("link %s: HTTP %d, request id %s", address.shell_id, status, headers.get("x-amzn-requestid"))
    refusal = Refusal.parse(status, headers, bytes(response.body))
    error = refusal.explain(OPEN_SHELL, address.arn.text, upgrade.auth, upgrade.secrets)
    if status == 403 or isinstance(error, CredentialsError):
        upgrade.forget_keys()
    is_stale = isinstance(error, CredentialsError) and upgrade.has_old_keys
    return StaleCredentialsError(str(error)) if is_stale else error


def _kind_of(error: Exception) -> type[UnreachableError]:
    if isinstance(error, ConnectionRefusedError | gaierror):
        return NoRouteError
    return UnansweredError if isinstance(error, TimeoutError) else UnreachableError
