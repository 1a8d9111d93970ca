"""The binary messages of a shell connection."""

import json
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

# The service allows 64 KB, but a sibling API documents 32 KB.
MAX_PAYLOAD = 32_000 - 1
MAX_SIDE = 1000
# Columns and rows.
DEFAULT_SIZE = (120, 30)


class Channel(IntEnum):
    STDIN = 0x00
    STDOUT = 0x01
    STDERR = 0x02
    STATUS = 0x03
    RESIZE = 0x04
    HEARTBEAT = 0x05
    CLOSE = 0xFF


@dataclass(frozen=True)
class Connected:
    reconnected: bool | None
    bytes_dropped: int


@dataclass(frozen=True)
class Exited:
    code: int | None
    signal: str | None = None

    def __str__(self) -> str:
        if self.signal:
            return f"was killed by signal {self.signal}"
        return "ended" if self.code is None else f"exited with code {self.code}"


@dataclass(frozen=True)
class Fault:
    message: str


@dataclass(frozen=True)
class Diagnostic:
    text: str


@dataclass(frozen=True)
class Heartbeat:
    pass


@dataclass(frozen=True)
class Closing:
    pass


Frame = bytes | Connected | Exited | Fault | Diagnostic | Heartbeat | Closing


def encode(channel: Channel, payload: bytes = b"") -> bytes:
    return bytes([channel]) + payload


def resize_payload(columns: int, rows: int) -> bytes:
    size = {"width": min(max(columns, 1), MAX_SIDE), "height": min(max(rows, 1), MAX_SIDE)}
    return json.dumps(size).encode()


def decode(message: bytes | str) -> Frame | None:
    """Terminal output comes back as bytes, and anything to ignore as None."""
    if isinstance(message, str) or not message:
        return None
    match message[0]:
        case Channel.STDOUT:
            return message[1:] or None
        case Channel.STDERR:
            return Diagnostic(message[1:].decode(errors="replace"))
        case Channel.STATUS:
            try:
                return _decode_status(json.loads(message[1:]))
            except (ValueError, RecursionError):
                return None
        case Channel.HEARTBEAT:
            return Heartbeat()
        case Channel.CLOSE:
            return Closing()
    return None


def _decode_status(status: Any) -> Frame | None:
    match status:
        case {"status": "Success", "metadata": dict(metadata)} if metadata.keys() & {
            "shellId",
            "reconnected",
            "bytesDropped",
        }:
            reconnected, dropped = metadata.get("reconnected"), str(metadata.get("bytesDropped"))
            return Connected(
                reconnected if isinstance(reconnected, bool) else None,
                int(dropped) if dropped.isdecimal() else 0,
            )
        case {"status": "Success"}:
            return Exited(0)
        case {"status": "Failure", "details": {"causes": list(causes)}} if (
            status.get("reason") != "InternalError"
        ):
            found = {
                str(cause.get("reason")): str(cause.get("message"))
                for cause in causes
                if isinstance(cause, dict)
            }
            code = found.get("ExitCode", "")
            return Exited(int(code) if code.isdecimal() else None, found.get("Signal"))
        case {"status": "Failure", "reason": "NonZeroExitCode"}:
            return Exited(None)
        case {"status": "Failure"}:
            return Fault(str(status.get("message", "no details")))
    return None
