"""What an app's author made up: text, or JSON with the answer under a usual key. The rest is shown whole."""

import re
from collections.abc import Callable
from typing import Any

from agentcore_kernel.agent.readers.content import Content, is_content
from agentcore_kernel.agent.readers.reader import Reader, as_text, at, check_stop, failed, snake_case
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError
from agentcore_kernel.base.json_text import readable

_ANSWER_KEYS = ("text", "result", "response", "output", "message", "content", "data", "delta", "chunk")
_PIECE_KEYS = ("text", "content", "data", "delta", "chunk")
_STEP = re.compile(r"(?:^|[._])(?:tool|function_call|thinking|thought|reasoning)(?:$|[._])")
_ERROR_KEY = re.compile(r"error(?:_?[mM]essage)?|[a-z]\w*(?:Exception|ClientError)")
_BAD_STATUS = re.compile(
    r"(?:\w+_)?(?:error(?:ed)?|fail(?:ed|ure)?|timeout)|exception|timed_out|cancell?ed|aborted|incomplete"
    r"|rejected|refused|denied|blocked|interrupted|\w+_(?:required|exceeded)|(?:requires|needs|awaiting)_\w+"
    r"|(?:pending|waiting_for)_(?:approval|input)|[45]\d\d"
)


class Plain(Reader):
    def __init__(self, transcript: Transcript, take_known: Callable[[Any], bool]) -> None:
        """`take_known` offers a value to the frameworks' readers, for an app that wraps their output."""
        super().__init__(transcript)
        self._take_known, self._content = take_known, Content(transcript)
        self._stop_reason = ""
        # The key under which text last came.
        self._key: str | None = None
        # A tool's error fails the run only if the agent says nothing after it.
        self._tool_failure: AgentError | None = None

    def take(self, event: Any, is_whole_reply: bool = False) -> bool:
        match event:
            case "[DONE]" if not is_whole_reply:
                pass
            case dict():
                self._take_object(event, is_whole_reply)
            case _ if not self._take_answer(event, ""):
                self.transcript.show(event)
        return True

    def finish(self) -> None:
        if self._tool_failure:
            raise self._tool_failure
        check_stop(self._stop_reason)

    def _take_object(self, event: dict[str, Any], is_whole_reply: bool) -> None:
        failure, kind = _failure_in(event), event.get("type") or event.get("event")
        is_step = isinstance(kind, str) and _STEP.search(snake_case(kind))
        is_tools = any(map(event.get, ("tool", "tool_name", "tool_use_id", "toolUseId", "tool_call_id")))
        if not is_whole_reply and (is_step or (failure and is_tools)):
            self.transcript.fold(f"Step: {kind or 'a tool'}", readable(event))
            self._tool_failure = failure
            return
        if isinstance(inner := event.get("event"), dict) and not failure:
            if not self._take_known(inner):
                self._take_object(inner, is_whole_reply)
            return
        # Beside an error, a message is its description.
        keys = (key for key in _ANSWER_KEYS if key in event and not (failure and key == "message"))
        key = next((key for key in keys if self._take_answer(event[key], key)), None)
        if failure:
            raise failure
        self._take_facts(event)
        rest = {name: value for name, value in event.items() if name != key}
        if not key or (rest and is_whole_reply):
            self.transcript.show(rest)

    def _take_answer(self, value: Any, key: str) -> bool:
        if key and self._take_known(value):
            self._tool_failure = None
            return True
        match value:
            case str(text) | {"text": str(text)} if text or key in ("", *_PIECE_KEYS):
                self._say(text, key)
                self._take_facts(value)
            case [_, *_] if is_content(value):
                self._content.take(value)
            case [dict(first), *rest] if self._take_known(first):
                for event in rest:
                    _ = self._take_known(event) or self.take(event)
            case {"message": dict(message)} if self._take_known(message):
                self._take_facts(value)
            case _:
                return False
        return True

    def _say(self, text: str, key: str) -> None:
        # An app that streams its answer may then send it whole, under another key.
        if key == self._key or key in ("", *_PIECE_KEYS) or not self.transcript.has_text:
            self._key = key
            self.transcript.say(text)
        else:
            self.transcript.say_whole(text)
        self._tool_failure = None

    def _take_facts(self, holder: Any) -> None:
        reasons = (at(holder, key) for key in ("stopReason", "stop_reason", "finishReason", "finish_reason"))
        self._stop_reason = str(next(filter(None, reasons), self._stop_reason))
        if isinstance(usage := at(holder, "usage"), dict):
            self.transcript.count(usage)


def _failure_in(event: dict[str, Any]) -> AgentError | None:
    """By the object's own keys. Deeper down, an error is something that the answer speaks of."""
    statuses = (event[key] for key in ("status", "statusCode", "status_code") if key in event)
    has_failed = (
        any(value and _ERROR_KEY.fullmatch(key) for key, value in event.items())
        or any(
            isinstance(each, str | int) and _BAD_STATUS.fullmatch(snake_case(str(each))) for each in statuses
        )
        or "error" in (event.get("type"), event.get("event"))
        or any(event.get(key) is False for key in ("success", "ok"))
        or any(event.get(key) is True for key in ("is_error", "isError"))
        or [key for key, value in event.items() if value] == ["errors"]
    )
    match event:
        case _ if not has_failed:
            return None
        case {"error": {"message": str(reason)} | str(reason)} if reason:
            return failed(reason + (f" ({kind})" if (kind := event.get("error_type")) else ""))
    return failed(as_text(event))
