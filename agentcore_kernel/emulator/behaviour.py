"""The emulator's switches: one for each limit, variant and fault of the service."""

from dataclasses import dataclass, field
from typing import Any

from agentcore_kernel.base.settings import PROTOCOLS

ACCOUNT = "arn:aws:bedrock-agentcore:us-east-1:000000000000"
LOCAL_ARN = f"{ACCOUNT}:runtime/local-0000000000"
HARNESS_ARN = f"{ACCOUNT}:harness/local_harness-0000000000"

# One emulator serves all of a user's clients, so each says where its own app is.
AGENT_URL_HEADER = "X-Emulator-Agent-Url"
# In a shell: the port of this VM's agent.
AGENT_PORT_VARIABLE = "EMULATOR_AGENT_PORT"

REFUSALS = {
    "invalid": (400, "ValidationException", "The request is not valid"),
    "unauthorized": (401, "UnauthorizedException", "The bearer token is missing or has expired"),
    "quota": (402, "ServiceQuotaExceededException", "The account's quota is exceeded"),
    "denied": (403, "AccessDeniedException", "Not authorized to perform this action"),
    "expired": (403, "ExpiredTokenException", "The security token included in the request is expired"),
    "skewed": (403, "InvalidSignatureException", "Signature expired: it is too old, or not yet current"),
    "wrong-auth": (403, "AccessDeniedException", "Authorization method mismatch"),
    "unimplemented": (400, "UnknownOperationException", "The emulator does not implement this call"),
    "no-capacity": (424, "RuntimeClientError", "Insufficient capacity to start the runtime"),
    "unknown": (404, "ResourceNotFoundException", "No such runtime"),
    "conflict": (409, "RetryableConflictException", "The session is starting"),
    "unreachable": (424, "RuntimeClientError", "The runtime is unreachable"),
    "bad-shell-id": (424, "RuntimeClientError", "Invalid shellId"),
    "runtime-full": (424, "RuntimeClientError", "Maximum number of shells reached"),
    "harness-full": (429, "ServiceQuotaExceededException", "Too many active shells"),
    "throttled": (429, "ThrottlingException", "Rate exceeded"),
    "internal": (500, "InternalServerException", "Internal error"),
    "timed-out": (504, "GatewayTimeoutException", "The request timed out"),
}
AGENT_ENDINGS = ("end_turn", "max_tokens", "timeout_exceeded", "error", "cut", "early")
# An upgrade that is accepted, and never answered.
UNANSWERED = "unanswered"


class Refusal(Exception):  # noqa: N818
    def __init__(self, name: str, message: str = "") -> None:
        self.status, self.kind, usual = REFUSALS[name]
        super().__init__(message or usual)


def _switch(default: Any, meaning: str, *choices: str) -> Any:
    metadata = {"help": meaning, "choices": choices or None}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass
class Behaviour:
    """Can be changed while the emulator runs. Times are seconds."""

    replay: str = _switch("transcript", "what a reconnect replays", "transcript", "detached")
    replay_bytes: int = _switch(256 * 1024, "size of the replay buffer")
    status: str = _switch("first", "the connected STATUS", "first", "late", "twice", "missing")
    deny_reconnected: bool = _switch(False, "say reconnected=false on a reattach")
    cumulative_drops: bool = _switch(False, "count bytesDropped over the shell's life")
    max_frame: int = _switch(64 * 1024, "largest frame, in bytes")
    frame_rate: int = _switch(250, "most frames in any second")
    max_shells: int = _switch(10, "most shells")
    quota_scope: str = _switch("session", "over what a runtime's shells are counted", "session", "runtime")
    connection_limit: float = _switch(3600.0, "life of a connection")
    quiet_limit: float = _switch(60.0, "life of a connection that carries nothing")
    slow_reader_limit: float = _switch(10.0, "how long a client may leave output unread")
    vm_idle_limit: float = _switch(900.0, "life of a VM with no connection")
    vm_limit: float = _switch(8 * 3600.0, "life of a VM")
    latency: float = _switch(0.0, "round trip to add")
    bandwidth: int = _switch(0, "bytes a second each way, behind a proxy that buffers; 0 for no limit")
    start_delay: float = _switch(0.0, "time that a new VM takes to start")
    container_delay: float = _switch(0.0, "time that its container then takes, after the upgrade")
    while_starting: str = _switch(
        "ignore", "what becomes of frames meanwhile; echo answers only heartbeats", "ignore", "echo", "queue"
    )
    profile_delay: float = _switch(0.0, "time that each shell's login profile takes")
    cut_every: float = _switch(0.0, "drop each connection after this long")
    cut_with: str = _switch(
        "1006", "how it is dropped", "1001", "1006", "1008", "1011", "fault", "evict", "silence", "stall"
    )
    stall_for: float = _switch(3.0, "how long a stalled connection carries nothing before it goes on")
    stop_with: str = _switch(
        "evict", "what clients get when their VM ends", "evict", "1000", "1006", "killed", "silence"
    )
    refuse: list[str] = _switch([], "refuse the next upgrades like this", *REFUSALS, UNANSWERED)
    refuse_stops: str = _switch("", "refuse every stop like this", *REFUSALS)
    refuse_invokes: str = _switch("", "refuse every call to the agent like this", *REFUSALS)
    agent_ending: str = _switch(
        "end_turn", "how the agent's replies end; early is a clean end before the last event", *AGENT_ENDINGS
    )
    protocol: str = _switch("http", "what the runtimes say that they speak", *PROTOCOLS)
    agent_url: str = _switch("", "pass runtimes' prompts to the app at this URL on loopback")
    banner: str = _switch("", "a platform diagnostic to send on each connection")
    bare_image: bool = _switch(False, "offer only the tools that AWS promises")
    busybox: str = _switch("", "offer only the tools of this busybox program")
    extra_tools: list[str] = _switch([], "programs to offer beside those")
    unprivileged: bool = _switch(False, "run shells as a user who isn't root and may not open their terminal")
    start_at_home: bool = _switch(False, "start shells in their home folder, and not in /")
    bash: str = _switch("bash", "the bash to run")
    targets: list[str] = _switch([LOCAL_ARN, HARNESS_ARN], "ARNs that exist")
    unlistable: list[str] = _switch([], "kinds that may not be listed or described", "runtime", "harness")
    page_size: int = _switch(100, "targets in a page of a listing")
