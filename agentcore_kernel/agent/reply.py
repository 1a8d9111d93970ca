"""A reply, both as it grows and as its caller gets it."""

import time
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.trace import log

MAY_GO_ON = "The agent may go on working, and the prompt was not sent again."
NOT_SENT = "The prompt was not sent."


@dataclass(frozen=True)
class Reply:
    """`events` are as they came, parsed if they are JSON. `usage` has the sums of the counts of tokens."""

    text: str
    events: list[Any] = field(repr=False)
    usage: dict[str, int]


class Kind(Enum):
    TEXT = auto()
    FOLDED = auto()  # a tool's call or result, or reasoning
    JSON = auto()


@dataclass(eq=False)
class Part:
    kind: Kind
    title: str = ""
    pieces: list[str] = field(default_factory=list)


class Transcript:
    """What has come of a reply. One thread only ever appends to it, so others may read it meanwhile.

    An error or an interrupt that leaves its `with` block is given the `reply` so far, and its `output`.
    """

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.texts: list[str] = []
        self.events: list[Any] = []
        self.usage = Counter[str]()
        self.sent_at: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            vars(error).update(reply=(reply := self.reply()), output=reply.text)
        if error and self.sent_at and not isinstance(error, AgentCoreError):
            log.warning("Interrupted. %s", MAY_GO_ON)

    @property
    def consequence(self) -> str:
        """Of giving up now."""
        return MAY_GO_ON if self.sent_at else NOT_SENT

    def add_text(self, text: str) -> None:
        if not text:
            return
        if not (self.parts and self.parts[-1].kind is Kind.TEXT):
            self.parts.append(Part(Kind.TEXT))
        self.parts[-1].pieces.append(text)
        self.texts.append(text)

    def add(self, kind: Kind, title: str, *pieces: str) -> Part:
        self.parts.append(part := Part(kind, title, list(pieces)))
        return part

    def reply(self) -> Reply:
        return Reply("".join(self.texts), list(self.events), dict(self.usage))

    def last_line(self) -> str:
        names = {"inputTokens": "in", "outputTokens": "out", "cacheReadInputTokens": "from the cache"}
        counts = ", ".join(f"{self.usage[key]:,} {name}" for key, name in names.items() if key in self.usage)
        seconds = f"{time.monotonic() - (self.sent_at or time.monotonic()):.1f} s"
        return f"Usage: {counts} (tokens), {seconds}" if counts else f"Took {seconds}"
