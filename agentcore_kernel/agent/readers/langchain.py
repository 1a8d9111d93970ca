"""LangChain's messages, and LangGraph's states and streams of them."""

import re
from typing import Any

from agentcore_kernel.agent.readers.content import Block, Content, output_text, text_in
from agentcore_kernel.agent.readers.plain import Plain, failure_in
from agentcore_kernel.agent.readers.reader import (
    STOP_KEYS,
    WAITS_FOR_TOOL,
    WAITS_FOR_USER,
    Reader,
    as_text,
    at,
    camel_case_keys,
    check_stop,
    failed,
    items,
    snake_case,
    stop_reason_in,
    unfinished,
)
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError

_INTERRUPT = "__interrupt__"
# The start of the namespace of a graph that a tool runs.
_IN_TOOL = "tools:"
_MODES = ("messages", "updates", "values")
_ROLES = {"assistant": "ai", "user": "human"} | {
    name: name for name in ("ai", "human", "tool", "system", "remove")
}
# LangChain ends a run that reaches a limit with words of its own, in the model's place.
_GIVING_UP = re.compile(
    r"Sorry, need more steps to process this request\."
    r"|Agent stopped due to (iteration limit|max iterations).*"
    r"|Model call (limits exceeded: \w+ limit \(|failed after \d+ attempts? with )(?s:.*)"
    r"|(Tool|'[^']*' tool) call limit reached: .*"
)
# AWS's SDK sends what JSON can't hold as Python's `repr` of it.
_INTERRUPTED_REPR = re.compile(r"(GraphOutput\(|\{').*(interrupts=|'__interrupt__': )[(\[]Interrupt\(")
_REASON_IN_REPR = re.compile(rf"'(?:{'|'.join(STOP_KEYS)})': '(\w+)'")


class LangChain(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._content = Content(transcript)
        # A graph sends a message in chunks, in an update, and then in each later state.
        self._seen = set[int]()
        self._stop_reason = self._node = ""
        self._failure: AgentError | None = None
        self._last_result: dict[str, Any] = {}
        self._rest_of_state: dict[str, Any] = {}

    def take(self, event: Any) -> bool:
        match event:
            case str():
                if _INTERRUPTED_REPR.match(event):
                    self._failure = unfinished(WAITS_FOR_USER)
                if event.startswith("GraphOutput("):
                    self._stop_reason = ["", *_REASON_IN_REPR.findall(event)][-1]
                return event.startswith("{'event': 'on_")
            case {"node": str(node), "content": str() | list() as content} if len(event) == 2:
                self._take_from_template(node, content)
            case {"type": str(), "ns": [str(inner), *_]} | [[str(inner), *_], _, *_] if inner.startswith(
                _IN_TOOL
            ):
                pass
            case {"type": str(), "ns": list(), "data": data}:
                if interrupts := event.get("interrupts"):
                    self._failure = unfinished(WAITS_FOR_USER, interrupts)
                return self.take(data)
            case {"event": str(kind), "data": dict(data)} if kind.startswith("on_"):
                self._take_run_event(kind, data, event)
            case [chunk, {"langgraph_node": _} as origin] if message := _message_in(chunk):
                self._take_streamed(message, origin, at(origin, "langgraph_checkpoint_ns"))
            case [mode, data] | [list(), mode, data] if mode in _MODES:
                return self.take(data)
            case [list(), data]:
                return self.take(data)
            case [_, *_] if all(map(_message_in, event)):
                self._take_messages(event)
            case dict() if message := _message_in(event):
                self._take_message(message)
            case dict():
                return self._take_state(event) or self._take_update(event)
            case _:
                return False
        return True

    def finish(self) -> None:
        structured = self._rest_of_state.pop("structured_response", None)
        if structured is not None:
            self.transcript.say_whole(as_text(structured))
        elif self._content.last is Block.RESULT and not self._failure:
            # A tool with `return_direct` has the last word.
            output = output_text(self._last_result.get("content", ""))
            if self._last_result.get("status") == "error":
                raise failed(output)
            self.transcript.say_whole(output)
        if self._rest_of_state:
            (plain := Plain(self.transcript, lambda _: False)).take(self._rest_of_state, is_whole_reply=True)
            plain.finish()
        if self._failure:
            raise self._failure
        if _GIVING_UP.fullmatch(words := self.transcript.last_message):
            raise failed(words)
        if self._content.last is Block.CALL and structured is None:
            raise unfinished(WAITS_FOR_TOOL)
        if snake_case(self._stop_reason) not in (WAITS_FOR_TOOL, "tool_calls"):
            check_stop(self._stop_reason)

    def _take_from_template(self, node: str, content: Any) -> None:
        """AWS's template sends the blocks of each chunk, with the name of the graph's node."""
        if node != self._node:
            self._node = node
            self.transcript.end_message()
        if node == "tools":
            self._last_result = {"content": content}
            self._content.result(None, content)
        else:
            self._content.take(content)

    def _take_run_event(self, kind: str, data: dict[str, Any], event: Any) -> None:
        value = data.get("chunk", data.get("output"))
        if kind.startswith(("on_chat_model_", "on_tool_")) and (message := _message_in(value)):
            message["is_chunk"] &= kind.endswith("_stream")
            self._take_streamed(message, event.get("metadata"), event.get("run_id"))
        elif kind.startswith("on_chain_") and not event.get("parent_ids") and not isinstance(value, str):
            self.take(value)

    def _take_streamed(self, message: dict[str, Any], origin: Any, voice: Any) -> None:
        # A model that a tool or a middleware calls doesn't speak to the user.
        node = str(at(origin, "langgraph_node"))
        place = str(at(origin, "langgraph_checkpoint_ns"))
        is_inside = (place.startswith(_IN_TOOL) and "|" in place) or (
            node == "tools" and message["role"] == "ai"
        )
        if not (is_inside or (message["is_chunk"] and "Middleware." in node)):
            self._take_message(message, str(voice))

    def _take_state(self, state: Any) -> bool:
        given = at(state, "messages")
        messages = [given] if isinstance(given, dict) else items(given)
        is_ours = bool(messages) and all(_message_in(each, may_be_bare=True) for each in messages)
        if is_ours:
            self._take_messages(messages)
            self._rest_of_state |= {key: state[key] for key in state if key not in ("messages", _INTERRUPT)}
        if at(state, _INTERRUPT) or state == {_INTERRUPT: []}:
            self._failure = unfinished(WAITS_FOR_USER, state[_INTERRUPT])
            return is_ours or len(state) == 1
        return is_ours

    def _take_update(self, update: dict[str, Any]) -> bool:
        """It has the changes of a node under the node's name."""
        if len(update) != 1:
            return False
        ((node, changes),) = update.items()
        if self._take_state(changes) or "Middleware." in node:
            return True
        if is_ours := bool(self._seen) and isinstance(changes, dict | None) and not failure_in(update):
            self._rest_of_state |= changes or {}
        return is_ours

    def _take_messages(self, given: list[Any]) -> None:
        messages = [message for each in given if (message := _message_in(each, may_be_bare=True))]
        # What comes before the user's last message is an earlier turn.
        asked = max((number for number, each in enumerate(messages) if each["role"] == "human"), default=-1)
        for message in messages[asked + 1 :]:
            self._take_message(message)

    def _take_message(self, message: dict[str, Any], voice: str = "") -> None:
        key = hash(str(message.get("id") or (message["content"], message.get("tool_call_id"))))
        is_new = message["is_chunk"] or key not in self._seen
        self._seen.add(key)
        if is_new and message["role"] == "tool":
            self._last_result, is_error = message, message.get("status") == "error"
            self._content.result(message.get("tool_call_id"), message["content"], is_error)
        elif is_new and message["role"] == "ai":
            self._take_from_model(message, voice)

    def _take_from_model(self, message: dict[str, Any], voice: str) -> None:
        self._content.reason(text_in(at(message, "additional_kwargs", "reasoning_content")), voice)
        # Its calls are also among its blocks, as the provider spells them.
        take = self._content.take if message["is_chunk"] else self._content.take_whole
        take(message["content"], voice, without=(Block.CALL,))
        keys = ["tool_call_chunks"] if message["is_chunk"] else ["tool_calls", "invalid_tool_calls"]
        for call in (call for key in keys for call in items(message.get(key))):
            self._content.call(at(call, "id"), at(call, "name"), at(call, "args"), voice)
        if isinstance(usage := message.get("usage_metadata"), dict):
            self.transcript.count(camel_case_keys(usage))
        reason = _stop_reason_in(message)
        if reason or not message["is_chunk"]:
            self._stop_reason = reason
        if reason or not message["is_chunk"] or message.get("chunk_position") == "last":
            self.transcript.end_message(voice)


def _message_in(value: Any, may_be_bare: bool = False) -> dict[str, Any] | None:
    """Its fields, with `role` and `is_chunk`. A bare message has just a role or a type, and its content."""
    match value:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": {"content": _} as fields}:
            pass
        case {"type": str(kind), "data": {"content": _, "additional_kwargs": _} as fields}:
            pass
        case {"type": str(kind), "content": _} as fields:
            pass
        case {"role": str(kind), "content": _} as fields if may_be_bare:
            pass
        case _:
            return None
    is_marked = fields is not value or kind == "AIMessageChunk" or fields.keys() & {"additional_kwargs", "id"}
    role = _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"))
    # A supervisor's workers report as humans with names.
    role = "ai" if role == "human" and fields.get("name") else role
    is_message = role and (is_marked or may_be_bare)
    return dict(fields) | {"role": role, "is_chunk": kind.endswith("Chunk")} if is_message else None


def _stop_reason_in(message: dict[str, Any]) -> str:
    facts = message.get("response_metadata")
    reasons = [
        at(message, "additional_kwargs", "refusal") and "refusal",
        stop_reason_in(facts),
        at(facts, "incomplete_details", "reason"),
    ]
    return str(next(filter(None, reasons), ""))
