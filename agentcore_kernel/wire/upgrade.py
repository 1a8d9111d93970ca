"""The HTTP request that opens a shell's WebSocket."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agentcore_kernel.base.waiting import ignore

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
    # Whether its keys were kept from an earlier request, and how to have new ones loaded for the next.
    has_old_keys: bool = False
    forget_keys: Callable[[], None] = ignore
    keys: object = None
    proxy: str | None = None
    ca_bundle: str | None = None
