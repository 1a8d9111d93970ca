"""Checks who is calling. It shares no code with the client's signer, so that it can find it wrong."""

import base64
import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote

from tornado.httputil import HTTPServerRequest

from agentcore_kernel.emulator.behaviour import Refusal
from agentcore_kernel.wire.address import SESSION_HEADER
from agentcore_kernel.wire.upgrade import BEARER_PROTOCOL, MAX_BEARER_PROTOCOL, MAX_PRESIGN_SECONDS, SERVICE

SIGV4_PROTOCOL = "v1.command.agentcore.aws.dev"
CLOCK_SKEW = 300


@dataclass(repr=False)
class Keys:
    access_key: str = "EMULATOR"
    secret_key: str = field(default_factory=lambda: secrets.token_hex(20))
    token: str = field(default_factory=lambda: secrets.token_hex(20))


def authenticate(request: HTTPServerRequest, keys: Keys, region: str | None) -> None:
    if "Origin" in request.headers:
        raise Refusal("denied", "Web pages may not use the emulator")
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",")]
    token = _bearer_token(request, offered)
    if token is None:
        try:
            _check_signature(request, keys, region)
        except (KeyError, ValueError):
            raise Refusal("denied", "The request is not signed") from None
    elif SIGV4_PROTOCOL in offered:
        raise Refusal("invalid", "That subprotocol can't go with a bearer token")
    elif not hmac.compare_digest(token.encode(), keys.token.encode()):
        raise Refusal("unauthorized")


def _bearer_token(request: HTTPServerRequest, offered: list[str]) -> str | None:
    for name in offered:
        if name.startswith(f"{BEARER_PROTOCOL}."):
            encoded = name.partition(".")[2]
            well_formed = re.fullmatch(r"[\w-]+", encoded, re.ASCII) and len(encoded) % 4 != 1
            if len(name) > MAX_BEARER_PROTOCOL or BEARER_PROTOCOL not in offered or not well_formed:
                raise Refusal("invalid", "The bearer subprotocols are malformed")
            return base64.urlsafe_b64decode(encoded + "==").decode(errors="replace")
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme == "Bearer" else None


def _check_signature(request: HTTPServerRequest, keys: Keys, region: str | None) -> None:
    query = parse_qsl(request.query, keep_blank_values=True)
    claim = {name.removeprefix("X-Amz-"): value for name, value in query}
    if "Signature" not in claim:
        claim = dict(re.findall(r"(\w+)=([^, ]+)", request.headers["Authorization"]))
        claim |= {"Date": request.headers["X-Amz-Date"], "Expires": str(CLOCK_SKEW)}
    access_key, *scope = claim["Credential"].split("/")
    signed = claim["SignedHeaders"].split(";")
    canonical = [
        request.method or "",
        quote(request.path),
        "&".join(
            f"{quote(name, safe='')}={quote(value, safe='')}"
            for name, value in sorted(query)
            if name != "X-Amz-Signature"
        ),
        *(f"{name}:{' '.join(request.headers[name].split())}" for name in signed),
        "",
        claim["SignedHeaders"],
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{keys.secret_key}".encode()
    for part in (*scope, f"AWS4-HMAC-SHA256\n{claim['Date']}\n{'/'.join(scope)}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    if (
        access_key != keys.access_key
        or scope != [claim["Date"][:8], region or (scope[1:2] and scope[1]), SERVICE, "aws4_request"]
        or "host" not in signed
        or (SESSION_HEADER in request.headers and SESSION_HEADER.lower() not in signed)
        or not hmac.compare_digest(key.hex().encode(), claim["Signature"].encode())
    ):
        raise Refusal("denied", "The signature does not match")
    if int(claim["Expires"]) > MAX_PRESIGN_SECONDS:
        raise Refusal("invalid", "The URL is valid for too long")
    age = datetime.now(UTC) - datetime.strptime(claim["Date"], "%Y%m%dT%H%M%S%z")
    if not -CLOCK_SKEW <= age.total_seconds() <= int(claim["Expires"]):
        raise Refusal("skewed")
