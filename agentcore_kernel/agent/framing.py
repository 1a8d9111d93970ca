"""Splits a reply's body into events, by its content type. It does no I/O."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from botocore.eventstream import EventStreamBuffer, ParserError

from agentcore_kernel.base.errors import AgentError

CUT_SHORT = "The reply was cut short."

_LINE_END = re.compile(r"\r\n|\r|\n")
_JSON_STARTS = ("{", "[", '"')


class Format(Enum):
    """Each is known by a part of its content type."""

    AWS_EVENTS = "eventstream"
    SERVER_SENT = "event-stream"
    JSON_LINES = "ndjson|jsonl"
    JSON = "json"
    TEXT = ""

    @classmethod
    def of(cls, content_type: str) -> "Format":
        return next(each for each in cls if re.search(each.value, content_type.lower()))


class Unparsed(str):
    """Text where JSON was announced."""

    def check_not_cut(self) -> None:
        if self.lstrip().startswith(_JSON_STARTS):
            raise AgentError("The reply is not whole JSON. It may have been cut short.")


class Named(NamedTuple):
    """A server-sent event that has a name."""

    name: str
    data: Any


def events(content_type: str, chunks: Iterable[bytes]) -> Iterator[Any]:
    match Format.of(content_type):
        case Format.AWS_EVENTS:
            return event_stream(chunks)
        case Format.SERVER_SENT:
            return server_sent_events(chunks)
        case Format.JSON_LINES:
            return json_lines(text(chunks))
        case Format.JSON:
            return json_values("".join(text(chunks)))
        case Format.TEXT:
            return filter(None, ["".join(text(chunks))])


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


def json_values(source: str) -> Iterator[Any]:
    """One value, or one on each line."""
    try:
        return iter([json.loads(source)])
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and source.lstrip().startswith(_JSON_STARTS):
            return json_lines(source[start : start + 65_536] for start in range(0, len(source), 65_536))
    except ValueError:
        pass
    return filter(None, [Unparsed(source)])


def json_lines(texts: Iterable[str]) -> Iterator[Any]:
    for line in filter(str.strip, _lines(texts)):
        try:
            yield json.loads(line)
        except ValueError:
            yield Unparsed(line)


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
    yield from _event(name, data)
    # Without its line's end, only JSON shows that it is whole.
    is_whole = line.endswith("\n") if data else True
    if not (is_whole or data == ["[DONE]"] or json_in("\n".join(data)) is not None):
        raise AgentError(CUT_SHORT)


def json_in(source: str) -> Any:
    """An object, a list or a string, or else None."""
    with suppress(ValueError, RecursionError):
        return json.loads(source) if source.lstrip().startswith(_JSON_STARTS) else None
    return None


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
    value = source if (parsed := json_in(source)) is None else parsed
    if name == "error":
        return [{"error": value or "no reason was given"}]
    return [Named(name, value) if name else value] if data else []
