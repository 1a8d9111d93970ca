"""A reply as it grows: the parts that a person is shown."""

import json
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from agentcore_kernel.agent.reply import Body, Reply
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.base.json_text import readable
from agentcore_kernel.base.trace import log

MAY_GO_ON = "The agent may go on working, and the prompt was not sent again."
NOT_SENT = "The prompt was not sent."
BETWEEN_MESSAGES = "\n\n"

# Past the first, JSON values in a row share a part. Past the second, only text is added.
MANY_PARTS, MOST_PARTS = 400, 10_000


class Kind(Enum):
    TEXT = auto()
    FOLDED = auto()  # a tool's call or result, or reasoning
    JSON = auto()


@dataclass(eq=False, slots=True)
class Part:
    kind: Kind
    title: str = ""
    # For text: whether it goes on from the last, and whether it may yet grow though other parts follow.
    is_continuation: bool = False
    is_open: bool = False
    # As strings, small pieces would take many times the room.
    data: bytearray = field(default_factory=bytearray)

    def add(self, text: str) -> None:
        self.data += text.encode(errors="surrogatepass")

    def text(self, start: int = 0, end: int | None = None) -> str:
        """Between two earlier lengths of `data`."""
        return self.data[start:end].decode(errors="surrogatepass")


class Transcript:
    """One thread adds to it, and others may read it meanwhile.

    A *voice* is one of several agents that speak at once. Each has a part of its own for its message.
    An error or an interrupt that leaves the `with` block is given the `reply` so far, and its `output`.
    """

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.parts_left_out = 0
        self.usage = Counter[str]()
        self.sent_at: float | None = None
        self.content_type = ""
        # The text, if the reply turns out to have none and to be one piece of JSON.
        self.source = ""
        self._speaking: dict[str, Part] = {}
        self._texts: list[Part] = []
        # It changes whenever text is added.
        self.sayings = 0
        self._body, self._deflater = bytearray(), zlib.compressobj(1)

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

    @property
    def has_begun(self) -> bool:
        return bool(self._body)

    @property
    def has_text(self) -> bool:
        return bool(self._texts)

    @property
    def last_message(self) -> str:
        return self._texts[-1].text() if self._texts else ""

    @property
    def body(self) -> Body:
        return Body(self.content_type, bytes(self._body))

    def keep(self, chunk: bytes) -> None:
        self._body += self._deflater.compress(chunk) + self._deflater.flush(zlib.Z_SYNC_FLUSH)

    def say(self, text: str, voice: str = "") -> None:
        """Adds to the voice's message."""
        if not text:
            return
        part = self._speaking.get(voice)
        # JSON that comes in the middle of a message shows there.
        if not part or (self.parts[-1].kind is Kind.JSON and len(self._speaking) == 1):
            self.end_message(voice)
            part = self._speaking[voice] = self._begin_text(is_continuation=bool(part))
        part.add(text)
        self.sayings += 1

    def ends_with(self, text: str) -> bool:
        """Whether it repeats what was just said. Frameworks differ in the spaces that they put in."""
        wanted, tail = b"".join(text.encode(errors="surrogatepass").split()), b""
        for part in reversed(self._texts[-100:]):
            if len(tail) < len(wanted):
                tail = b"".join(part.data[-8 * len(wanted) - 100 :].split()) + tail
        return tail.endswith(wanted)

    def say_whole(self, text: str, voice: str = "") -> None:
        """A message of its own, unless it repeats the one that was just streamed."""
        if not self.ends_with(text):
            self.end_message(voice)
            self.say(text, voice)
        self.end_message(voice)

    def said_by(self, voice: str) -> str:
        return part.text() if (part := self._speaking.get(voice)) else ""

    def end_message(self, voice: str = "") -> None:
        if part := self._speaking.pop(voice, None):
            part.is_open = False

    def withdraw_message(self, voice: str = "") -> None:
        """The agent has begun it again, so it is no part of the text."""
        if (part := self._speaking.get(voice)) and len(self.parts) < MOST_PARTS:
            part.kind, part.title = Kind.FOLDED, "Withdrawn"
            self._texts.remove(part)
        self.end_message(voice)

    def fold(self, title: str, text: str = "", voice: str = "") -> Part:
        self.end_message(voice)
        return self._add(Part(Kind.FOLDED, title), text)

    def show(self, value: Any) -> None:
        if len(self.parts) >= MANY_PARTS and self.parts[-1].kind is Kind.JSON:
            self.parts[-1].add("\n" + json.dumps(value, ensure_ascii=False))
        else:
            self._add(Part(Kind.JSON), readable(value))

    def count(self, usage: Any) -> None:
        if isinstance(usage, dict):
            self.usage.update({name: count for name, count in usage.items() if type(count) is int})

    def reply(self) -> Reply:
        text = "".join(
            BETWEEN_MESSAGES * (number > 0 and not part.is_continuation) + part.text()
            for number, part in enumerate(list(self._texts))
        )
        text = text or self.source or "\n".join(part.text() for part in self.parts if part.kind is Kind.JSON)
        return Reply(text, dict(self.usage), self.body)

    def last_line(self) -> str:
        names = {"inputTokens": "in", "outputTokens": "out", "cacheReadInputTokens": "from the cache"}
        counts = ", ".join(f"{self.usage[key]:,} {name}" for key, name in names.items() if key in self.usage)
        seconds = f"{time.monotonic() - (self.sent_at or time.monotonic()):.1f} s"
        line = f"Usage: {counts} (tokens), {seconds}" if counts else f"Took {seconds}"
        return line + f". {self.parts_left_out:,} more steps are not shown" * bool(self.parts_left_out)

    def _begin_text(self, is_continuation: bool) -> Part:
        if len(self.parts) >= MOST_PARTS and self.parts[-1].kind is Kind.TEXT:
            self._texts[-1].add(BETWEEN_MESSAGES * (not is_continuation))
        else:
            self._texts.append(Part(Kind.TEXT, is_continuation=is_continuation, is_open=True))
            self.parts.append(self._texts[-1])
        return self._texts[-1]

    def _add(self, part: Part, text: str) -> Part:
        part.add(text)
        if len(self.parts) < MOST_PARTS:
            self.parts.append(part)
        else:
            self.parts_left_out += 1
        return part
