"""AG-UI's events."""

import re
from typing import Any

from agentcore_kernel.agent.framing import CUT_SHORT
from agentcore_kernel.agent.readers.content import Block, Content, text_in
from agentcore_kernel.agent.readers.reader import (
    WAITS_FOR_TOOL,
    Reader,
    as_text,
    at,
    failed,
    items,
    unfinished,
    waits_for,
)
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError

_TYPE = re.compile(
    r"(RUN|STEP|SUBAGENT)_(STARTED|FINISHED|ERROR)|(STATE|MESSAGES|ACTIVITY)_(SNAPSHOT|DELTA)"
    r"|(TEXT_MESSAGE|TOOL_CALL|REASONING|THINKING)_[A-Z_]+|RAW|CUSTOM"
)
_REASONING = ("REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_CHUNK", "THINKING_TEXT_MESSAGE_CONTENT")


class AgUi(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._content = Content(transcript)
        self._is_running = False
        # An adapter may tell of an interrupt or a limit in an event of its own, and then finish as usual.
        self._failure: AgentError | None = None
        self._not_the_agents = set[str]()
        # A chunk may leave out its message's id.
        self._voice = ""
        # The last snapshots, unless something has outdated them.
        self._messages: list[Any] = []
        self._state: Any = None

    def take(self, event: Any) -> bool:
        if not (isinstance(kind := at(event, "type"), str) and _TYPE.fullmatch(kind)):
            return False
        # A subagent's work comes back as the result of the tool that started it.
        if not event.get("subagentRunId") or kind == "CUSTOM":
            self._take(event)
        return True

    def finish(self) -> None:
        if self._failure or self._is_running:
            raise self._failure or AgentError(CUT_SHORT)

    def _take(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK"}:
                self._take_text(event)
            case {"type": "TEXT_MESSAGE_END"}:
                self.transcript.end_message(str(event.get("messageId")))
            case {"type": "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK"}:
                self._content.call(event.get("toolCallId"), event.get("toolCallName"), event.get("delta"))
            case {"type": "TOOL_CALL_RESULT"}:
                self._content.result(event.get("toolCallId"), event.get("content"))
            case {"type": kind, "delta": str(text)} if kind in _REASONING:
                self._content.reason(text)
            case {"type": "MESSAGES_SNAPSHOT"}:
                self._messages = items(event.get("messages"))
            case {"type": "STATE_SNAPSHOT"}:
                self._state = event.get("snapshot")
            case {"type": "STATE_DELTA"}:
                self._state = None
                self.transcript.fold("Change of state", as_text(event.get("delta")))
            case {"type": "CUSTOM"}:
                self._take_custom(str(event.get("name")), event.get("value"))
            case {"type": "RUN_STARTED"}:
                self._is_running = True
            case {"type": "RUN_ERROR"}:
                code = f" ({code})" if (code := event.get("code")) else ""
                raise failed(f"{event.get('message')}{code}")
            case {"type": "RUN_FINISHED"}:
                self._is_running = False
                self._take_answer(event)
                self._check_outcome(event.get("outcome"), event)

    def _take_text(self, event: dict[str, Any]) -> None:
        voice = str(event.get("messageId") or self._voice)
        if event["type"] == "TEXT_MESSAGE_CHUNK" and voice != self._voice:
            self.transcript.end_message(self._voice)
        self._voice, self._is_running, self._messages = voice, True, []
        if event.get("role") not in (None, "assistant"):
            self._not_the_agents.add(voice)
        if voice not in self._not_the_agents:
            self._content.say(text_in(event.get("delta")), voice)

    def _take_custom(self, name: str, value: Any) -> None:
        match name, value:
            case "on_interrupt", _:
                self._failure = waits_for(value, {"forwardedProps": {"command": {"resume": "ANSWER"}}})
            case "AgentStopped", {"stop_reason": str(reason)}:
                self._failure = unfinished(reason)
            case ("MultiAgentNodeStatus", {"status": "failed"}) | ("MultiAgentNodeCancel", _):
                self._failure = failed(value)
            case _:
                self.transcript.fold(f"Event: {name}", as_text(value))

    def _take_answer(self, finished: dict[str, Any]) -> None:
        """An answer that was not streamed is in the run's messages, its result or its state."""
        for usage in items(finished.get("usage")):
            self.transcript.count(usage)
        asked = [number for number, each in enumerate(self._messages) if at(each, "role") == "user"]
        turn = self._messages[max(asked, default=-1) + 1 :]
        said = [text for each in turn if at(each, "role") == "assistant" and (text := text_in(each))]
        for text in said[-1:] if self.transcript.has_text else said:
            self.transcript.say_whole(text)
        result = finished.get("result")
        if isinstance(result, str) and not self.transcript.has_text:
            self._content.say(result)
        elif not isinstance(result, str | None):
            self.transcript.show(result)
        elif self._state and not self.transcript.has_text:
            self.transcript.show(self._state)

    def _check_outcome(self, outcome: Any, finished: dict[str, Any]) -> None:
        kind = at(outcome, "type") or outcome
        if interrupts := items(at(outcome, "interrupts")):
            answers = [
                {"interruptId": at(each, "id"), "status": "resolved", "payload": "ANSWER"}
                for each in interrupts
            ]
            raise waits_for(interrupts, {"resume": answers})
        if kind not in (None, "success"):
            raise unfinished(as_text(kind), finished.get("interrupt"))
        if at(outcome, "pendingToolCallIds") or (not kind and self._content.last is Block.CALL):
            self._failure = self._failure or unfinished(WAITS_FOR_TOOL)
