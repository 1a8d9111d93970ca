"""What an app's author made up: text, or JSON with the answer under a usual key. The rest is shown whole."""

import re
from collections.abc import Callable
from typing import Any

from agentcore_kernel.agent.framing import json_in
from agentcore_kernel.agent.readers.content import Content, is_content
from agentcore_kernel.agent.readers.reader import (
    NOT_THE_AGENT,
    Reader,
    as_text,
    at,
    check_stop,
    failed,
    snake_case,
    stop_reason_in,
)
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError

_ANSWER_KEYS = ("text", "result", "response", "output", "message", "content", "data", "delta", "chunk")
_PIECE_KEYS = ("text", "content", "data", "delta", "chunk")
_STEP = re.compile(r"(?:^|[._])(?:tool|function_call|thinking|thought|reasoning)(?:$|[._])")
_TOOL_KEYS = ("tool_name", "tool_use_id", "toolUseId", "tool_call_id")
_ERROR_KEY = re.compile(r"error(?:_?[mM]essage)?|[a-z]\w*(?:Exception|ClientError)")
_BAD_TYPE = re.compile(r"(?:\w+[._])?(?:error|failed)|interrupt|abort")
_BAD_STATUS = re.compile(
    r"(?!(?:\w+_)?not?_)(?:(?:\w+_)?(?:error(?:ed)?|fail(?:ed|ure)?|timeout)|exception|timed_out|cancell?ed"
    r"|aborted|incomplete|rejected|refused|denied|blocked|interrupted|\w+_(?:required|exceeded)"
    r"|(?:requires|needs|awaiting)_\w+|(?:pending|waiting_for)_(?:approval|input)|[45]\d\d)"
)


class Plain(Reader):
    def __init__(self, transcript: Transcript, take_known: Callable[[Any], bool]) -> None:
        """`take_known` offers a value to the frameworks' readers, for an app that wraps their output."""
        super().__init__(transcript)
        self._take_known, self._content = take_known, Content(transcript)
        self._stop_reason = self._name = ""
        # How our last text came: its event's name and key, and the transcript's count of sayings after it.
        self._last_saying: tuple[str, str, int] | None = None
        # It fails the run only if nothing follows it, as with a tool's error.
        self._doubt: AgentError | None = None
        self._progress_at_doubt = (0, 0)

    def take(self, event: Any, name: str = "", is_whole_reply: bool = False) -> bool:
        """`name` is that of a server-sent event."""
        names = (at(event, "type"), at(event, "event"), name)
        self._name = snake_case(next(each for each in names if isinstance(each, str))[:100])
        failure = failure_in(event)
        is_tools = any(at(event, key) for key in _TOOL_KEYS) or (failure and at(event, "tool"))
        if not is_whole_reply and (is_tools or _STEP.search(self._name)):
            self.transcript.fold(f"Step: {self._name or 'a tool'}", as_text(event))
            self._doubt_with(failure)
        elif isinstance(event, dict):
            self._take_object(event, failure, is_whole_reply)
        elif isinstance(event, str) and not is_whole_reply:
            self._take_piece(event)
        elif not self._take_answer(event, ""):
            self.transcript.show(event)
        return True

    def finish(self) -> None:
        if self._doubt and self._progress_at_doubt == self._progress():
            raise self._doubt
        check_stop(self._stop_reason)

    def _take_piece(self, text: str) -> None:
        # An app that yields `json.dumps(event)` has it encoded twice.
        inner = json_in(text) if text.startswith("{") and text.rstrip().endswith("}") else None
        if text != "[DONE]" and not (isinstance(inner, dict) and self._take_known(inner)):
            self._say(text, "")
            self._doubt_with(failure_in(inner))

    def _take_object(self, event: dict[str, Any], failure: AgentError | None, is_whole_reply: bool) -> None:
        if isinstance(inner := event.get("event"), dict) and not failure:
            return self._take_any(inner)
        match event:
            case _ if self._take_message(event):
                key = "content"
            case {"role": role} if role in NOT_THE_AGENT:
                key = ""
            case _:
                # Beside an error, a message is its description.
                keys = (key for key in _ANSWER_KEYS if key in event and not (failure and key == "message"))
                key = next((key for key in keys if self._take_answer(event[key], key)), "")
        if failure:
            raise failure
        self._take_facts(event)
        rest = {name: value for name, value in event.items() if not key or name not in (key, "role")}
        if not key or (rest and is_whole_reply):
            self.transcript.show(rest)

    def _take_any(self, event: Any) -> None:
        if not self._take_known(event):
            self.take(event)

    def _take_answer(self, value: Any, key: str) -> bool:
        if key and self._take_known(value):
            return True
        match value:
            case {"role": role} if role in NOT_THE_AGENT:
                return False
            case str(text) | {"text": str(text)} | {"role": _, "content": str(text)} if (
                value != "" or key in ("", *_PIECE_KEYS)
            ):
                self._say(text, key)
            case _ if self._take_message(value):
                pass
            case [_, *_] if is_content(value):
                (self._content.take if key in _PIECE_KEYS else self._content.take_whole)(value)
            case [dict(first), *rest] if self._take_known(first):
                for event in rest:
                    self._take_any(event)
            case {"message": dict(message)} if self._take_answer(message, key):
                pass
            case _:
                return False
        self._take_facts(value)
        return True

    def _take_message(self, holder: Any) -> bool:
        """One of Bedrock's, to which the app has added keys of its own."""
        match holder:
            case {"role": role, "content": list(blocks)}:
                return self._take_known({"role": role, "content": blocks})
        return False

    def _say(self, text: str, key: str) -> None:
        """An app may send text again in another way: whole after its pieces, or beside a framework's."""
        transcript = self.transcript
        if self._last_saying != (self._name, key, transcript.sayings):
            if transcript.has_text and transcript.ends_with(text):
                return
            if key not in ("", *_PIECE_KEYS):
                transcript.end_message()
        transcript.say(text)
        self._last_saying = self._name, key, transcript.sayings

    def _take_facts(self, holder: Any) -> None:
        self._stop_reason = stop_reason_in(holder) or self._stop_reason
        self.transcript.count(at(holder, "usage"))

    def _doubt_with(self, failure: AgentError | None) -> None:
        self._doubt, self._progress_at_doubt = failure, self._progress()

    def _progress(self) -> tuple[int, int]:
        return self.transcript.sayings, len(self.transcript.parts)


def failure_in(event: Any) -> AgentError | None:
    """By the object's own keys. Deeper down, an error is something that the answer speaks of."""

    def says(pattern: re.Pattern[str], *keys: str) -> bool:
        words = (word for key in keys if isinstance(word := event.get(key), str | int))
        return any(pattern.fullmatch(snake_case(str(word)[:100])) for word in words)

    has_failed = isinstance(event, dict) and (
        any(value and _ERROR_KEY.fullmatch(key) for key, value in event.items())
        or says(_BAD_STATUS, "status", "statusCode", "status_code")
        or says(_BAD_TYPE, "type", "event")
        or any(event.get(key) is False for key in ("success", "ok"))
        or any(event.get(key) is True for key in ("is_error", "isError"))
        or [key for key, value in event.items() if value] == ["errors"]
    )
    match event:
        case _ if not has_failed:
            return None
        case {"error": {"message": str(reason)} | {"error": str(reason)} | str(reason)} if reason:
            return failed(reason + (f" ({kind})" if (kind := event.get("error_type")) else ""))
    return failed(event)
