"""Bedrock's Converse API, as a harness streams it, and as Strands passes it on."""

from enum import Enum, auto
from typing import Any

from agentcore_kernel.agent.framing import CUT_SHORT
from agentcore_kernel.agent.readers.content import Block, Content, output_text
from agentcore_kernel.agent.readers.reader import FINISHED, NOT_THE_AGENT, Reader, at, snake_case, unfinished
from agentcore_kernel.agent.transcript import Part, Transcript
from agentcore_kernel.base.errors import AgentError
from agentcore_kernel.base.json_text import readable

_MESSAGE_KEYS = {"role", "content", "metadata", "tracking_id"}


class Turn(Enum):
    UNMARKED = auto()  # the agent doesn't say where its messages start and stop
    OPEN = auto()
    STOPPED = auto()


class Converse(Reader):
    """One agent's messages. A message that was streamed may then come again whole."""

    def __init__(self, transcript: Transcript, voice: str = "") -> None:
        super().__init__(transcript)
        self.turn, self.stop_reason = Turn.UNMARKED, ""
        self.content, self.voice = Content(transcript), voice
        self.has_deltas = False
        # This message's calls and results, by their index.
        self._calls: dict[str, Any] = {}
        self._results: dict[str, Part] = {}

    def take(self, event: Any) -> bool:
        match event:
            case {"role": str(role), "content": list(content)} if event.keys() <= _MESSAGE_KEYS:
                self.take_message(role, content, at(event, "metadata", "usage"))
                return True
            case dict() if len(event) == 1:
                return self._take_event(event)
        return False

    def take_message(self, role: str, content: Any, usage: Any) -> None:
        if role in NOT_THE_AGENT:
            self.content.take(content, self.voice, without=(Block.TEXT,))
        elif not self.has_deltas:
            self.content.take_whole(content, self.voice)
            self.transcript.count(usage)
        self.transcript.end_message(self.voice)

    def stop(self, reason: str) -> None:
        self.turn, self.stop_reason = Turn.STOPPED, reason
        self.transcript.end_message(self.voice)

    def finish(self) -> None:
        if self.turn is Turn.OPEN:
            raise AgentError(CUT_SHORT)
        if self.turn is Turn.STOPPED and snake_case(self.stop_reason) not in FINISHED:
            raise unfinished(self.stop_reason)

    def _take_event(self, event: dict[str, Any]) -> bool:
        match event:
            case {"contentBlockDelta": {"delta": dict(delta)} as block}:
                self.has_deltas = True
                self._take_delta(str(at(block, "contentBlockIndex")), delta)
            case {"messageStart": _}:
                # Strands starts again when the model fails in the middle of a message.
                if self.turn is Turn.OPEN:
                    self.transcript.withdraw_message(self.voice)
                self.transcript.end_message(self.voice)
                self.turn, self._calls, self._results = Turn.OPEN, {}, {}
            case {"messageStop": stop}:
                self.stop(str(at(stop, "stopReason") or FINISHED[0]))
            case {"contentBlockStart": {"start": {"toolUse": dict(call)}} as block}:
                self._calls[str(at(block, "contentBlockIndex"))] = call.get("toolUseId")
                self.content.call(call.get("toolUseId"), call.get("name"), voice=self.voice)
            case {"contentBlockStart": {"start": {"toolResult": dict(result)}} as block}:
                is_error = result.get("status") == "error"
                part = self.content.result(result.get("toolUseId"), None, is_error, self.voice)
                self._results[str(at(block, "contentBlockIndex"))] = part
            case {"metadata": {"usage": dict(usage)}}:
                self.transcript.count(usage)
            case {"hookEvent": dict(hook)}:
                title = f"Hook: {hook.get('name')} {hook.get('decision', '')}"
                self.transcript.fold(title.strip(), readable(hook), self.voice)
            case _:
                return not event.keys().isdisjoint(("contentBlockStart", "contentBlockStop", "redactContent"))
        return True

    def _take_delta(self, index: str, delta: dict[str, Any]) -> None:
        match delta:
            case {"text": str(text)}:
                self.content.say(text, self.voice)
            case {"reasoningContent": {"text": str(text)}}:
                self.content.reason(text, self.voice)
            case {"toolUse": {"input": arguments}}:
                self.content.call(self._calls.get(index), None, arguments)
            case {"toolResult": output}:
                if index not in self._results:
                    self._results[index] = self.content.result(None, voice=self.voice)
                self._results[index].add(output_text(output))
