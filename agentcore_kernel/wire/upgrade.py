"""The HTTP request that opens a shell's WebSocket."""

from dataclasses import dataclass, field

SERVICE = "bedrock-agentcore"
BEARER_PROTOCOL = "base64UrlBearerAuthorization"
MAX_BEARER_PROTOCOL = 4096
MAX_PRESIGN_SECONDS = 300


@dataclass(frozen=True, repr=False)
class Upgrade:
    """`auth` is its kind: sigv4, presigned, bearer or url. No message may show its `secrets`."""

    url: str
    auth: str
    headers: dict[str, str] = field(default_factory=dict)
    subprotocols: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    ca_bundle: str | None = None
    use_proxy: bool = True
