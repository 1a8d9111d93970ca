"""A reply as its caller gets it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zlib import decompressobj

from agentcore_kernel.base.errors import AgentError


@dataclass(frozen=True)
class Body:
    """The bytes of a reply, compressed. As objects, its events would take many times the room."""

    content_type: str = ""
    compressed: bytes = b""

    def events(self) -> Iterator[Any]:
        """Those that are whole."""
        from agentcore_kernel.agent import framing

        with suppress(AgentError, RecursionError):
            for event in framing.events(self.content_type, self._chunks()):
                yield event.data if isinstance(event, framing.Named) else event

    def _chunks(self) -> Iterator[bytes]:
        inflater = decompressobj()
        for start in range(0, len(self.compressed), 4096):
            yield inflater.decompress(self.compressed[start : start + 4096])


@dataclass(frozen=True)
class Reply:
    """`usage` has the sums of the counts of tokens."""

    text: str
    usage: dict[str, int]
    _body: Body = field(repr=False)

    @cached_property
    def events(self) -> list[Any]:
        """As they came, parsed if they are JSON."""
        return list(self._body.events())
