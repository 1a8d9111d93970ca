"""Builds the upgrade request for a shell, signed afresh each time. Everything here may block."""

import base64
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from agentcore_kernel.account.aws import aws_client, aws_session, signing_keys
from agentcore_kernel.account.credentials import login_of
from agentcore_kernel.account.network import check_endpoint, endpoint_for, routed
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.wire.address import SESSION_HEADER, Address, Arn
from agentcore_kernel.wire.upgrade import (
    BEARER_PROTOCOL,
    MAX_BEARER_PROTOCOL,
    MAX_PRESIGN_SECONDS,
    SERVICE,
    Upgrade,
)

if TYPE_CHECKING:
    from botocore.session import Session


@dataclass(frozen=True)
class Auth:
    """`kind` is sigv4, presigned, bearer, or url for a URL that someone else signed."""

    kind: str
    profile: str | None = None
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
    url: str | None = field(default=None, repr=False)
    local_endpoint: str | None = None

    def upgrade(self, address: Address, expires: int = MAX_PRESIGN_SECONDS) -> Upgrade:
        if self.local_endpoint:
            return self._with_token(_url(self.local_endpoint, address), address)
        with aws_session(self.profile) as session:
            if self.url:
                secrets = tuple(re.findall(r"(?:Token|Signature)=([^&]+)", self.url))
                return routed(session, Upgrade(_to_websocket(self.url), self.kind, secrets=secrets))
            url = _url(endpoint_for(session, address.arn.region), address)
            if self.kind == "bearer":
                return routed(session, self._with_token(url, address))
            return routed(session, self._signed(session, url, address, expires))

    def client(self, session: "Session", region: str, **options: Any) -> Any:
        """botocore's client for the service's other calls. `options` are those of its Config."""
        options |= {"proxies": {}, "use_fips_endpoint": False} if self.local_endpoint else {}
        client = aws_client(session, SERVICE, region, self.kind != "bearer", self.local_endpoint, **options)

        def add_token(request: Any, **_: object) -> None:
            request.headers["Authorization"] = f"Bearer {self.read_token()}"

        if self.kind == "bearer":
            client.meta.events.register("before-send", add_token)
        return client

    def secrets(self) -> list[str]:
        """Those that `redact` can't find in the environment."""
        return [self.read_token()] if self.kind == "bearer" else []

    def read_token(self) -> str:
        text = self.token or ""
        if self.token_file:
            try:
                text = Path(self.token_file).read_text("utf-8-sig")
            except (OSError, UnicodeError) as error:
                reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise UsageError(f"The token file {self.token_file} can't be read: {reason}.") from None
        token = re.sub(r"(?i)^bearer\s+", "", text.strip().strip("\"'").strip())
        if not re.fullmatch(r"[!-~]+", token):
            source = self.token_file or "AGENTCORE_BEARER_TOKEN"
            raise UsageError(f"{source} must hold one bearer token, on one line and nothing else.")
        return token

    def _with_token(self, url: str, address: Address) -> Upgrade:
        token = self.read_token()
        encoded = base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")
        headers = {SESSION_HEADER: address.session_id}
        protocols: tuple[str, ...] = (f"{BEARER_PROTOCOL}.{encoded}", BEARER_PROTOCOL)
        if len(protocols[0]) > MAX_BEARER_PROTOCOL:
            headers["Authorization"], protocols = f"Bearer {token}", ()
        return Upgrade(_to_websocket(url), self.kind, headers, protocols, (token, encoded))

    def _signed(self, session: "Session", url: str, address: Address, expires: int) -> Upgrade:
        from botocore.auth import SigV4Auth, SigV4QueryAuth
        from botocore.awsrequest import AWSRequest

        login = login_of(session)
        was_kept = login.is_kept
        credentials, region = signing_keys(session), address.arn.region
        if self.kind == "presigned":
            request = AWSRequest("GET", f"{url}&{SESSION_HEADER}={quote(address.session_id, safe='')}")
            SigV4QueryAuth(credentials, SERVICE, region, expires).add_auth(request)
        else:
            request = AWSRequest("GET", url, {SESSION_HEADER: address.session_id})
            SigV4Auth(credentials, SERVICE, region).add_auth(request)
        secrets = (credentials.token or "", quote(credentials.token or "", safe=""))
        url = _to_websocket(request.url or url)
        return Upgrade(
            url, self.kind, dict(request.headers), (), secrets, was_kept, login.forget, credentials
        )


def address_in_url(url: str) -> Address:
    """The shell that a presigned URL opens."""
    parts = urlsplit(check_endpoint(url))
    query = {name.lower(): values[0] for name, values in parse_qs(parts.query).items()}
    path = re.search(r"/runtimes/(.+)/ws/shells$", parts.path)
    session_id, shell_id = query.get(SESSION_HEADER.lower()), query.get("shellid")
    if not (path and session_id and shell_id):
        raise UsageError(
            "The presigned URL must name a target, a session and a shell. "
            "Make one with `agentcore-kernel presign`, and quote it in the shell."
        )
    return Address(Arn.parse(unquote(path[1])), session_id, shell_id, query.get("qualifier"))


def _url(endpoint: str, address: Address) -> str:
    query = {"shellId": address.shell_id}
    if address.qualifier:
        query["qualifier"] = address.qualifier
    return f"{re.sub('^ws', 'http', endpoint)}{address.arn.path}/ws/shells?{urlencode(query)}"


def _to_websocket(url: str) -> str:
    return re.sub("^http", "ws", url)
