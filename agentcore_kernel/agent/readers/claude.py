"""The Claude Agent SDK: its Python dataclasses, the JSON of its TypeScript twin, and Anthropic's deltas."""

from typing import Any

from agentcore_kernel.agent.framing import CUT_SHORT
from agentcore_kernel.agent.readers.content import Block, Content, text_in
from agentcore_kernel.agent.readers.reader import (
    WAITS_FOR_TOOL,
    WAITS_FOR_USER,
    Reader,
    as_text,
    at,
    camel_case_keys,
    check_stop,
    failed,
    unfinished,
)
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError

_QUIET_DELTAS = ("content_block_start", "content_block_delta", "content_block_stop")


class Claude(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._content = Content(transcript)
        self._has_deltas = self._is_mid_message = False
        # How the run has failed if it ends here. The SDK may yet retry, and only its result is final.
        self._failure: AgentError | None = None
        self._stop_reason = ""

    def take(self, event: Any) -> bool:
        match event:
            case {"subtype": str(), "is_error": bool()} | {"type": "result", "subtype": str()}:
                self._take_result(event)
            case {"subtype": str(kind)} if event.get("type", "system") == "system" and (
                event.keys() & {"type", "data"}
            ):
                self._failure = AgentError(CUT_SHORT) if kind == "init" else self._failure
            case {"rate_limit_info": _} | {"new_conversation_id": _}:
                pass
            case {"parent_tool_use_id": str()}:
                # A subagent's work comes back as the result of the tool that started it.
                pass
            case {"event": dict(inner), "uuid": _, "session_id": _}:
                self._take_delta(inner)
            case {"type": "assistant", "message": {"content": content}} | {
                "content": content,
                "model": _,
                "parent_tool_use_id": _,
            }:
                self._take_assistant(event, content)
            case {"type": "user", "message": {"content": content}} | {
                "content": content,
                "parent_tool_use_id": _,
            }:
                self._content.take(content, without=(Block.TEXT, Block.OTHER))
            case {"type": "message", "role": "assistant", "content": content}:
                self._take_assistant(event, content)
            case _:
                return self._take_delta(event)
        return True

    def finish(self) -> None:
        if self._failure or self._is_mid_message:
            raise self._failure or AgentError(CUT_SHORT)
        check_stop(self._stop_reason)

    def _take_delta(self, event: Any) -> bool:
        match event:
            case {"type": "content_block_delta", "delta": {"text": str(text)}}:
                self._has_deltas = True
                self._content.say(text)
            case {"type": "message_start", "message": dict()}:
                self._is_mid_message = True
                self.transcript.end_message()
            case {"type": "message_stop"}:
                self._is_mid_message = False
            case {"type": "message_delta", "delta": dict(delta)}:
                self._stop_reason = str(delta.get("stop_reason"))
            case _:
                return at(event, "type") in _QUIET_DELTAS
        return True

    def _take_assistant(self, event: Any, content: Any) -> None:
        if error := event.get("error"):
            self._failure = failed(f"{text_in(content)} ({error})")
            return
        self._content.take_whole(content, without=(Block.TEXT,) if self._has_deltas else ())
        reason = event.get("stop_reason") or at(event, "message", "stop_reason")
        self._stop_reason = str(reason or (WAITS_FOR_TOOL if self._content.last is Block.CALL else ""))

    def _take_result(self, result: Any) -> None:
        if isinstance(usage := result.get("usage"), dict):
            self.transcript.count(camel_case_keys(usage))
        if call := result.get("deferred_tool_use"):
            raise unfinished(WAITS_FOR_USER, call)
        if result["subtype"] != "success":
            raise unfinished(result["subtype"].removeprefix("error_"), result.get("errors"))
        if result.get("is_error"):
            status = f" (HTTP {code})" if (code := result.get("api_error_status")) else ""
            raise failed(
                as_text(result.get("result") or result.get("errors") or "it gave no reason") + status
            )
        if isinstance(text := result.get("result"), str):
            self.transcript.say_whole(text)
        self._failure, self._is_mid_message, self._stop_reason = None, False, str(result.get("stop_reason"))
        if (output := result.get("structured_output")) is not None:
            self._stop_reason = ""
            self.transcript.say_whole(as_text(output))
        if (ending := result.get("terminal_reason")) not in (None, "completed"):
            raise unfinished(str(ending))
