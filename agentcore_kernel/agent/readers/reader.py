"""What every reader is, and the words in which they tell how a run has ended."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any

from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError

LONGEST_REASON = 2000

NOT_THE_AGENT = ("user", "system", "developer", "tool")
STOP_KEYS = ("stopReason", "stop_reason", "finishReason", "finish_reason", "done_reason")
FINISHED = ("end_turn", "stop_sequence")
WAITS_FOR_TOOL = "tool_use"
WAITS_FOR_USER = "interrupt"

# The reasons to stop of Bedrock, Strands, Anthropic, OpenAI and Google.
_UNFINISHED = {
    "tool_use tool_calls": "it waits for a tool's result or for approval, or it reached a limit of steps",
    "tool_result": "the reply was cut short after a tool's result",
    "interrupt interrupted": "it waits for an approval or an answer",
    "max_tokens length max_output_tokens max_output_tokens_exceeded limit_output_tokens limit_total_tokens": (
        "it reached its limit of tokens"
    ),
    "max_iterations_exceeded max_turns limit_turns limit_structured_output_attempts": (
        "it reached its limit of steps"
    ),
    "model_context_window_exceeded": "the conversation is too long for the model",
    "timeout_exceeded": "it reached its limit of time",
    "malformed_tool_use malformed_function_call": "the model's call of a tool made no sense",
    "malformed_model_output": "the model's output made no sense",
    "content_filtered content_filter safety recitation prohibited_content": "a filter blocked its reply",
    "guardrail_intervened": "a guardrail blocked its reply",
    "refusal rejected": "it refused",
    "cancelled canceled hook_stopped": "it was stopped",
    "checkpoint pause_turn partial_turn": "it paused",
}
_MEANINGS = {reason: meaning for reasons, meaning in _UNFINISHED.items() for reason in reasons.split()}


class Reader(ABC):
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript

    @abstractmethod
    def take(self, event: Any) -> bool:
        """Returns whether the event is of this format. Raises AgentError if it ends the run badly."""

    @abstractmethod
    def finish(self) -> None:
        """After the last event. Raises AgentError unless the run is complete."""


def failed(reason: Any) -> AgentError:
    return AgentError(f"The agent failed: {as_text(reason)[:LONGEST_REASON]}")


def unfinished(reason: str, detail: Any = None) -> AgentError:
    why = _MEANINGS.get(snake_case(reason), "it stopped early")
    said = f" {as_text(detail)[:LONGEST_REASON]}" if detail else ""
    return AgentError(f"The agent did not finish: {why} ({reason[:100]}).{said}")


def waits_for(question: Any, answer: dict[str, Any]) -> AgentError:
    """Plain text is never sent as an approval, since an agent may take any for a yes."""
    how = (
        f"To answer, send this as the prompt, with your words for ANSWER: {as_text(answer)[:LONGEST_REASON]}"
    )
    return AgentError(f"{unfinished(WAITS_FOR_USER, question)}\n{how}")


def check_stop(reason: str) -> None:
    """For a format whose reasons are an open set, in which an unknown one may well be good."""
    if snake_case(reason) in _MEANINGS:
        raise unfinished(reason)


def stop_reason_in(holder: Any) -> str:
    return str(next(filter(None, (at(holder, key) for key in STOP_KEYS)), ""))


def snake_case(word: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", word.strip()).lower()


def camel_case_keys(usage: dict[str, Any]) -> dict[str, Any]:
    return {re.sub(r"_(\w)", lambda found: found[1].upper(), name): count for name, count in usage.items()}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def at(value: Any, *keys: str) -> Any:
    """None if the path leads nowhere."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
