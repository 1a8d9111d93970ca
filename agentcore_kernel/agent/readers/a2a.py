"""A2A 0.3 and 1.0. A task's artifacts are its answer, and its messages tell how the work goes."""

from typing import Any

from agentcore_kernel.agent.readers.reader import (
    WAITS_FOR_USER,
    Reader,
    as_text,
    at,
    failed,
    items,
    snake_case,
    unfinished,
    waits_for,
)
from agentcore_kernel.agent.transcript import Part, Transcript
from agentcore_kernel.base.errors import AgentError

WAITING = ("input_required", "auth_required")
_WORKING = ("submitted", "working")


def update_in(event: Any) -> dict[str, Any] | None:
    """The task, message or update, without what JSON-RPC and version 1.0 put round it."""
    result = event.get("result") if at(event, "jsonrpc") else event
    for key in ("task", "message", "statusUpdate", "artifactUpdate"):
        if at(result, key) and len(result) == 1:
            result = result[key]
    match result:
        case {"status": {"state": str()}} | {"artifact": {"parts": list()}} | {"role": _, "parts": list()}:
            is_marked = at(event, "jsonrpc") or result.keys() & {"kind", "contextId", "messageId"}
            return dict(result) if is_marked else None
    return None


def state_of(update: Any) -> str:
    return snake_case(str(at(update, "status", "state") or "")).removeprefix("task_state_")


class A2a(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._state, self._has_artifacts = "", False
        self._closing_words: Any = None
        self._progress: Part | None = None
        self._last_in_history: Any = None

    def take(self, event: Any) -> bool:
        if at(event, "jsonrpc") and (error := event.get("error")):
            detail = f" {as_text(data)}" if (data := at(error, "data")) else ""
            raise failed(f"{at(error, 'message') or error} (JSON-RPC error {at(error, 'code')}){detail}")
        if not (update := update_in(event)):
            return False
        if "parts" in update:
            self._take_parts(update, "")
            self.transcript.end_message()
        for artifact in filter(None, [*items(update.get("artifacts")), update.get("artifact")]):
            self._take_artifact(artifact, is_addition=bool(update.get("append")))
            self._state = self._state or _WORKING[-1]
        if state := state_of(update):
            self._state, self._closing_words = state, at(update, "status", "message")
            self._last_in_history = [self._last_in_history, *items(update.get("history"))][-1]
        if state in _WORKING and (text := _text_of(self._closing_words)):
            self._progress = self._progress or self.transcript.fold("Progress")
            self._progress.add(text)
        return True

    def finish(self) -> None:
        words = _text_of(self._closing_words)
        if self._state in _WORKING:
            raise AgentError(f"The agent did not finish: its task is still {self._state}.")
        if self._state in WAITING:
            self._take_parts(self._closing_words, "")
            raise self._explain_wait()
        if self._state == "failed":
            raise failed(words or "its task has failed, and it gave no reason.")
        if self._state not in ("", "completed"):
            raise unfinished(self._state, words)
        if self._has_artifacts and not self.transcript.ends_with(words):
            self.transcript.fold("Status", words)
        elif not (self._has_artifacts or self.transcript.has_text):
            self._take_answer_in_messages()

    def _explain_wait(self) -> AgentError:
        # Strands takes an answer only in a form of its own.
        asked = (
            each
            for part in items(at(self._closing_words, "parts"))
            for each in items(at(part, "data", "interrupts"))
        )
        answers = [{"interruptId": at(each, "interruptId"), "response": "ANSWER"} for each in asked]
        if parts := [{"kind": "data", "data": {"interruptResponse": each}} for each in answers]:
            return waits_for(None, {"parts": parts})
        return unfinished(WAITS_FOR_USER, f"Its task is {self._state}, and your next prompt goes to it.")

    def _take_answer_in_messages(self) -> None:
        if self._closing_words:
            self._take_parts(self._closing_words, "")
        elif self._progress:
            self.transcript.say(self._progress.text())
        elif at(self._last_in_history, "role") in ("agent", "ROLE_AGENT"):
            self._take_parts(self._last_in_history, "")

    def _take_artifact(self, artifact: Any, is_addition: bool) -> None:
        voice = f"artifact {at(artifact, 'artifactId')}"
        self._has_artifacts |= any(at(part, "text") != "" for part in items(at(artifact, "parts")))
        if not is_addition and (earlier := self.transcript.said_by(voice)):
            if earlier == _text_of(artifact):
                return
            if at(artifact, "artifactId"):
                self.transcript.withdraw_message(voice)
            self.transcript.end_message(voice)
        self._take_parts(artifact, voice)

    def _take_parts(self, holder: Any, voice: str) -> None:
        for part in items(at(holder, "parts")):
            # Google's ADK marks its reasoning, and its calls of tools.
            if at(part, "metadata", "adk_thought"):
                self.transcript.fold("Reasoning", as_text(at(part, "text")))
            elif step := at(part, "metadata", "adk_type"):
                self.transcript.fold(f"Step: {step}", as_text(at(part, "data")))
            elif isinstance(text := at(part, "text"), str):
                self.transcript.say(text, voice)
            else:
                self.transcript.show(at(part, "data") or part)


def _text_of(holder: Any) -> str:
    parts = (part for part in items(at(holder, "parts")) if not at(part, "metadata", "adk_thought"))
    return "".join(text for part in parts if isinstance(text := at(part, "text"), str))
