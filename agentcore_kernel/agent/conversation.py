"""How a conversation stands after a reply, and the note that carries it to the session's next client."""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentcore_kernel.agent.readers.a2a import WAITING, state_of, update_in
from agentcore_kernel.agent.readers.content import text_in
from agentcore_kernel.agent.readers.reader import at, items
from agentcore_kernel.agent.request import Conversation, Request

VERSION = 1


def from_note(note: str) -> Conversation:
    with suppress(ValueError, TypeError):
        if at(facts := json.loads(note), "version") == VERSION:
            return Conversation(**{name: fact for name, fact in facts.items() if name != "version"})
    return Conversation()


def merged_note(before: Conversation, now: Conversation, note: str) -> str:
    """Another prompt may have added its turn to the note meanwhile."""
    known = {str(at(message, "id")) for message in before.messages + now.messages}
    others = [message for message in from_note(note).messages if str(at(message, "id")) not in known]
    return json.dumps({"version": VERSION} | vars(replace(now, messages=now.messages + others)))


def after(before: Conversation, request: Request, events: Iterable[Any]) -> Conversation:
    """For a request in A2A or AG-UI."""
    if request.settings.protocol == "a2a":
        return _after_a2a(before, events)
    if at(sent := json.loads(request.body), "threadId") == request.address.session_id:
        asked = items(sent.get("messages"))
        messages = (history := _History(asked, sent.get("state"))).after(events)
        # A prompt that got nothing would be asked again with the next.
        return replace(
            before, messages=messages if messages != asked else before.messages, state=history.state
        )
    return before


def _after_a2a(conversation: Conversation, events: Iterable[Any]) -> Conversation:
    # A task has had its answer, unless it says that it still waits.
    conversation = replace(conversation, task_id=None)
    for event in events:
        update = update_in(event) or {}
        if isinstance(context_id := update.get("contextId"), str):
            conversation = replace(conversation, context_id=context_id)
        if "artifact" not in update and update:
            task_id = update.get("taskId") or update.get("id") if state_of(update) in WAITING else None
            conversation = replace(conversation, task_id=task_id if isinstance(task_id, str) else None)
    return conversation


class _History:
    """AG-UI's messages and state, as its events build them."""

    def __init__(self, messages: list[Any], state: Any) -> None:
        self.state = state
        self._start_from(messages)

    def after(self, events: Iterable[Any]) -> list[Any]:
        for event in events:
            if isinstance(event, dict) and not event.get("subagentRunId"):
                self._take(event)
        for holder, key, text in self._growing.values():
            holder[key] = text_in(holder.get(key)) + text.getvalue()
        return _without_open_calls(list(self._messages.values()))

    def _start_from(self, messages: list[Any]) -> None:
        self._messages = {str(each.get("id")): dict(each) for each in messages if isinstance(each, dict)}
        # Each text or call's arguments by its id: where it belongs, and what has come of it.
        self._growing: dict[str, tuple[dict[str, Any], str, io.StringIO]] = {}
        self._last_id = ""

    def _take(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "MESSAGES_SNAPSHOT", "messages": list(messages)}:
                self._start_from(messages)
            case {"type": "STATE_SNAPSHOT", "snapshot": state}:
                self.state = state
            case {"type": "STATE_DELTA", "delta": list(patch)}:
                self.state = _patched(self.state, patch)
            case {"type": "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK"}:
                self._last_id = str(event.get("messageId") or self._last_id)
                self._grow(self._message(self._last_id, event.get("role")), "content", event)
            case {
                "type": "TOOL_CALL_START" | "TOOL_CALL_CHUNK",
                "toolCallId": str(call_id),
                "toolCallName": name,
            }:
                self._last_id, function = call_id, {"name": name, "arguments": ""}
                message = self._message(str(event.get("parentMessageId") or call_id))
                call = {"id": call_id, "type": "function", "function": function}
                message["toolCalls"] = [*items(message.get("toolCalls")), call]
                self._grow(function, "arguments", event)
            case {"type": "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK", "delta": str(text)}:
                if growing := self._growing.get(str(event.get("toolCallId") or self._last_id)):
                    growing[2].write(text)
            case {"type": "TOOL_CALL_RESULT", "toolCallId": call_id, "content": content}:
                message = self._message(str(event.get("messageId") or f"result-{call_id}"), "tool")
                message |= {"toolCallId": call_id, "content": content}

    def _message(self, message_id: str, role: Any = None) -> dict[str, Any]:
        return self._messages.setdefault(
            message_id, {"id": message_id, "role": role or "assistant", "content": ""}
        )

    def _grow(self, holder: dict[str, Any], key: str, event: dict[str, Any]) -> None:
        if self._last_id not in self._growing:
            self._growing[self._last_id] = holder, key, io.StringIO()
        if isinstance(text := event.get("delta"), str):
            self._growing[self._last_id][2].write(text)


def _patched(state: Any, patch: list[Any]) -> Any:
    """A state that can't be followed is better empty than wrong."""
    import jsonpatch

    with suppress(jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError):
        # Each copy could double the state.
        if all(isinstance(step, dict) and step.get("op") != "copy" for step in patch):
            return jsonpatch.apply_patch(state, patch, in_place=True)
    return {}


def _without_open_calls(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A model refuses a conversation in which a call has no result, or a message has nothing."""
    answered = {str(message.get("toolCallId")) for message in messages}
    for message in messages:
        if calls := [
            call for call in items(message.pop("toolCalls", None)) if str(at(call, "id")) in answered
        ]:
            message["toolCalls"] = calls
    return [
        each
        for each in messages
        if each.get("role") != "assistant" or each.get("content") or "toolCalls" in each
    ]
