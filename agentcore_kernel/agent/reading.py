"""Makes sense of a reply's events. It does no I/O.

A harness sends the events of Bedrock's Converse API. A runtime sends whatever its author chose: often
those same events under the key `event`, or text, or text under a key such as `result`.
"""

import json
import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from agentcore_kernel.agent import framing
from agentcore_kernel.agent.reply import Kind, Part, Transcript
from agentcore_kernel.base.errors import AgentError
from agentcore_kernel.base.json_text import readable

_TEXT_KEYS = ("text", "result", "response", "output", "message", "content", "data", "delta", "chunk")
_CONVERSE = re.compile(r"message(Start|Stop)|contentBlock(Start|Delta|Stop)|hookEvent")
# What AWS's SDK makes of an event that JSON can't hold.
_PYTHON_DICT = re.compile(r"\{'\w+': ")
_FINISHED = ("end_turn", "stop_sequence")
_UNFINISHED = {
    "tool_use": "it waits for a tool's result, or the reply was cut short",
    "tool_result": "the reply was cut short after a tool's result",
    "max_tokens": "it reached its limit of tokens",
    "max_output_tokens_exceeded": "it reached its limit of tokens",
    "model_context_window_exceeded": "the conversation is too long for the model",
    "max_iterations_exceeded": "it reached its limit of steps",
    "timeout_exceeded": "it reached its limit of time",
    "malformed_tool_use": "the model's call of a tool made no sense",
    "malformed_model_output": "the model's output made no sense",
    "content_filtered": "a filter blocked its reply",
    "guardrail_intervened": "a guardrail blocked its reply",
}
LONGEST_REASON = 2000


def read_reply(content_type: str, chunks: Iterable[bytes], transcript: Transcript) -> None:
    """Adds to the transcript as the chunks come. Raises AgentError unless the agent finished."""
    reading, kind = _Reading(transcript), content_type.lower()
    if "eventstream" in kind:
        reading.take_all(framing.event_stream(chunks), _Turn.OPEN)
    elif "event-stream" in kind:
        reading.take_all(framing.server_sent_events(chunks))
    elif "json" in kind:
        reading.take_document(framing.text(chunks))
    else:
        for text in framing.text(chunks):
            transcript.events.append(text)
            transcript.add_text(text)


class _Turn(Enum):
    UNMARKED = auto()  # the agent doesn't say where its messages start and stop
    OPEN = auto()
    STOPPED = auto()


class _Reading:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._turn, self._stop_reason = transcript, _Turn.UNMARKED, ""
        # This message's folded blocks by their index, and the names of tools by the ids of their calls.
        self._blocks: dict[str, Part] = {}
        self._tools: dict[str, str] = {}
        self._separator = ""

    def take_all(self, events: Iterable[Any], turn: _Turn = _Turn.UNMARKED) -> None:
        self._turn = turn
        for event in events:
            self._transcript.events.append(event)
            self._take(event)
        if self._turn is _Turn.OPEN:
            raise AgentError(framing.CUT_SHORT)
        reason = self._stop_reason
        if reason in _UNFINISHED or (self._turn is _Turn.STOPPED and reason not in _FINISHED):
            why = _UNFINISHED.get(reason, "it stopped early")
            raise AgentError(f"The agent did not finish: {why} ({reason[:100]}).")

    def take_document(self, texts: Iterable[str]) -> None:
        transcript, arrived = self._transcript, list[str]()
        try:
            # One at a time, so that a failure leaves what came before it.
            for text in texts:
                arrived.append(text)
            values = framing.json_values(source := "".join(arrived))
        except (AgentError, ValueError, RecursionError) as error:
            transcript.events.append(source := "".join(arrived))
            transcript.add_text(source)
            if isinstance(error, AgentError):
                raise
            if source.lstrip().startswith(("{", "[", '"')):
                raise AgentError("The reply is not whole JSON. It may have been cut short.") from None
            return
        self.take_all(values)
        match values:
            case [value] if not transcript.texts and value != "":
                transcript.texts.append(source)
            case [dict(value)] if rest := {
                key: each for key, each in value.items() if key != _text_key(value)
            }:
                transcript.add(Kind.JSON, "", readable(rest))

    def _take(self, event: Any) -> None:
        match event:
            case str() if event == "[DONE]" or (
                self._turn is not _Turn.UNMARKED and _PYTHON_DICT.match(event)
            ):
                pass
            case str():
                self._add_text(event)
            case dict() if reason := _failure_in(event):
                raise AgentError(f"The agent failed: {reason[:LONGEST_REASON]}")
            case {"event": dict(inner)}:
                self._take(inner)
            case dict() if len(event) == 1 and _CONVERSE.fullmatch(str(next(iter(event)))):
                self._take_converse(event)
            case {"metadata": {"usage": dict(usage)}} if len(event) == 1:
                self._count(usage)
            case dict():
                self._take_object(event)
            case _:
                self._transcript.add(Kind.JSON, "", readable(event))

    def _take_object(self, event: dict[str, Any]) -> None:
        key = _text_key(event)
        for each in (event, event.get(key)):
            match each:
                case {"stopReason": str(reason)} | {"stop_reason": str(reason)}:
                    self._stop_reason = reason
        if isinstance(usage := event.get("usage"), dict):
            self._count(usage)
        if not key:
            self._transcript.add(Kind.JSON, "", readable(event))
            return
        for block in _blocks_in(event[key]):
            # An agent that streams a message may then repeat it whole. Only the results of tools are new.
            if self._turn is _Turn.UNMARKED or "toolResult" in block:
                self._take_block(block)

    def _take_block(self, block: dict[str, Any]) -> None:
        match block:
            case {"text": str(text)}:
                self._add_text(text)
            case {"toolUse": dict(call)}:
                self._begin_call(call).pieces.append(readable(call.get("input")))
            case {"toolResult": dict(result)}:
                self._begin_result(result).pieces += _result_pieces(result.get("content"))
            case _:
                self._transcript.add(Kind.JSON, "", readable(block))

    def _take_converse(self, event: dict[str, Any]) -> None:
        match event:
            case {"messageStart": _}:
                self._turn, self._blocks = _Turn.OPEN, {}
                self._separator = "\n\n" if self._transcript.texts else ""
            case {"messageStop": dict(stop)}:
                self._turn, self._stop_reason = _Turn.STOPPED, str(stop.get("stopReason", "end_turn"))
            case {"contentBlockStart": {"start": {"toolUse": dict(call)}} as block}:
                self._blocks[_index(block)] = self._begin_call(call)
            case {"contentBlockStart": {"start": {"toolResult": dict(result)}} as block}:
                self._blocks[_index(block)] = self._begin_result(result)
            case {"contentBlockDelta": {"delta": dict(delta)} as block}:
                self._take_delta(_index(block), delta)
            case {"contentBlockStop": dict(block)}:
                self._blocks.pop(_index(block), None)
            case {"hookEvent": dict(hook)}:
                title = f"Hook: {hook.get('name')} {hook.get('decision', '')}"
                self._transcript.add(Kind.FOLDED, title.strip(), readable(hook))

    def _take_delta(self, index: str, delta: dict[str, Any]) -> None:
        match delta:
            case {"text": str(text)}:
                self._add_text(text)
            case {"toolUse": {"input": str(text)}}:
                self._block(index, "Tool call").pieces.append(text)
            case {"toolResult": content}:
                self._block(index, "Tool result").pieces += _result_pieces(content)
            case {"reasoningContent": {"text": str(text)}}:
                self._block(index, "Reasoning").pieces.append(text)

    def _add_text(self, text: str) -> None:
        if text and self._separator:
            self._transcript.add_text(self._separator)
            self._separator = ""
        self._transcript.add_text(text)

    def _block(self, index: str, title: str) -> Part:
        if index not in self._blocks:
            self._blocks[index] = self._transcript.add(Kind.FOLDED, title)
        return self._blocks[index]

    def _begin_call(self, call: dict[str, Any]) -> Part:
        name = self._tools[str(call.get("toolUseId"))] = str(call.get("name"))
        return self._transcript.add(Kind.FOLDED, f"Tool call: {name}")

    def _begin_result(self, result: dict[str, Any]) -> Part:
        name = self._tools.get(str(result.get("toolUseId")), "a tool")
        outcome = "Tool error" if result.get("status") == "error" else "Tool result"
        return self._transcript.add(Kind.FOLDED, f"{outcome}: {name}")

    def _count(self, usage: dict[str, Any]) -> None:
        self._transcript.usage.update({name: count for name, count in usage.items() if type(count) is int})


def _failure_in(event: dict[str, Any]) -> str:
    names = [
        name for name in event if re.fullmatch(r"error|force_stop|[a-z]\w*(Exception|ClientError)", str(name))
    ]
    if not (any(map(event.get, names)) or "error" in (event.get("type"), event.get("status"))):
        return ""
    match event:
        case {"error": {"message": str(reason)} | str(reason)} if reason:
            return reason + (f" ({kind})" if (kind := event.get("error_type")) else "")
    return json.dumps(event, ensure_ascii=False)


def _text_key(event: dict[str, Any]) -> str:
    return next((key for key in _TEXT_KEYS if _blocks_in(event.get(key))), "")


def _blocks_in(value: Any) -> list[dict[str, Any]]:
    """Text or a message, as blocks of Converse's content. Anything else has none."""
    match value:
        case str(text) | {"text": str(text)} | {"role": _, "content": str(text)}:
            return [{"text": text}]
        case {"role": _, "content": list(blocks)} if all(isinstance(block, dict) for block in blocks):
            return blocks
        case {"message": dict(message)}:
            return _blocks_in(message)
    return []


def _result_pieces(content: Any) -> list[str]:
    pieces = []
    for block in content if isinstance(content, list) else [content]:
        match block:
            case {"text": str(text)}:
                pieces.append(text)
            case {"json": value} | value:
                pieces.append(readable(value) + "\n")
    return pieces


def _index(block: Any) -> str:
    return str(block.get("contentBlockIndex"))
