"""Splits a reply's body into events, by its content type. It does no I/O."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError

from agentcore_kernel.base.errors import AgentError

CUT_SHORT = "The reply was cut short."

_LINE_END = re.compile(r"\r\n|\r|\n")


def event_stream(chunks: Iterable[bytes]) -> Iterator[Any]:
    """AWS's binary format, as a harness sends it. Each event is `{TYPE: BODY}`."""
    # Its stubs take it for an iterator of numbers.
    buffer: Any = EventStreamBuffer()
    unread = 0
    try:
        for chunk in chunks:
            buffer.add_data(chunk)
            unread += len(chunk)
            for message in buffer:
                unread -= message.prelude.total_length
                headers, body = message.headers, json.loads(message.payload or b"{}")
                if headers.get(":message-type") == "event":
                    yield {headers.get(":event-type"): body}
                else:
                    kind = headers.get(":exception-type") or headers.get(":error-code")
                    yield {"error": body or headers.get(":error-message") or kind, "error_type": kind}
    except (ParserError, ValueError, KeyError):
        raise AgentError("The reply was damaged on its way.") from None
    if unread:
        raise AgentError(CUT_SHORT)


def text(chunks: Iterable[bytes]) -> Iterator[str]:
    return codecs.iterdecode(chunks, "utf-8-sig", "replace")


def json_values(source: str) -> list[Any]:
    """One value, or one on each line. Raises ValueError."""
    try:
        return [json.loads(source)]
    except ValueError:
        return [json.loads(line) for line in source.split("\n") if line.strip()]


def server_sent_events(chunks: Iterable[bytes]) -> Iterator[Any]:
    """Each event's data: a JSON object, list or string if it is one, and otherwise its text."""
    name, data = "", list[str]()
    stray, has_data = "", False
    for line in _lines(text(chunks)):
        field, _, value = line.removesuffix("\n").partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
            has_data = True
        elif field == "event":
            name = value.strip()
        elif line == "\n":
            yield from _event(name, data)
            name, data = "", []
        elif field not in ("", "id", "retry"):
            stray = stray or line.strip()
    if stray and not has_data:
        raise AgentError(f"The reply is not server-sent events: {stray[:200]}")
    yield from (last := _event(name, data))
    # Without its line's end, only JSON shows that it is whole.
    if data and not line.endswith("\n") and last == ["\n".join(data)] != ["[DONE]"]:
        raise AgentError(CUT_SHORT)


def _lines(texts: Iterable[str]) -> Iterator[str]:
    """Each ends in a line feed, if it had any end."""
    begun: list[str] = []
    last = ""
    for part in texts:
        *ended, rest = _LINE_END.split(part.removeprefix("\n") if last == "\r" else part)
        for line in ended:
            yield "".join([*begun, line, "\n"])
            begun = []
        begun.append(rest)
        last = part[-1:]
    if rest := "".join(begun):
        yield rest


def _event(name: str, data: list[str]) -> list[Any]:
    source = "\n".join(data)
    try:
        value = json.loads(source) if source.lstrip().startswith(("{", "[", '"')) else source
    except (ValueError, RecursionError):
        value = source
    if name == "error":
        return [{"error": value or "no reason was given"}]
    return [value] if data else []
