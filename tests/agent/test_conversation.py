"""What is remembered from one prompt for the next, and what is advised after a failure."""

import json

import pytest

from agentcore_kernel.agent import conversation
from agentcore_kernel.agent.advice import advice_for
from agentcore_kernel.agent.request import Conversation, Request
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.emulator.behaviour import LOCAL_ARN
from agentcore_kernel.wire.address import Address, Arn

ADDRESS = Address(Arn.parse(LOCAL_ARN), "s" * 33, "shell")
# As it is stored.
NOTE = '{"version": 1, "context_id": "c", "task_id": "t", "messages": [], "state": {}}'


def request(protocol, so_far=None):
    return Request.of("Go.", ADDRESS, Settings(protocol=protocol), so_far or Conversation())


def next_body(protocol, *events, before=None):
    after = conversation.after(before := before or Conversation(), request(protocol, before), events)
    return json.loads(
        request(protocol, conversation.from_note(conversation.merged_note(before, after, ""))).body
    )


def test_the_next_prompt_answers_a_task_that_waits_and_no_other():
    def task(state):
        return {
            "jsonrpc": "2.0",
            "result": {"task": {"id": "t", "contextId": "c", "status": {"state": state}}},
        }

    waiting = conversation.from_note(NOTE)
    message = next_body("a2a", task("TASK_STATE_INPUT_REQUIRED"))["params"]["message"]
    assert (message["contextId"], message["taskId"]) == (waiting.context_id, waiting.task_id) == ("c", "t")
    for ending in (task("completed"), {"jsonrpc": "2.0", "error": {"message": "No such task"}}):
        message = next_body("a2a", ending, before=waiting)["params"]["message"]
        assert (message["contextId"], "taskId" in message) == ("c", False)
    assert conversation.from_note("{") == Conversation()


def test_messages_are_built_from_events_where_there_is_no_snapshot():
    asked, said, result, again = next_body(
        "agui",
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "H"},
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "é"},
        {"type": "TOOL_CALL_START", "toolCallId": "t", "toolCallName": "read", "parentMessageId": "m"},
        {"type": "TOOL_CALL_ARGS", "toolCallId": "t", "delta": "{}"},
        {"type": "TOOL_CALL_RESULT", "toolCallId": "t", "messageId": "r", "content": "4"},
        {"type": "TOOL_CALL_START", "toolCallId": "unanswered", "toolCallName": "read"},
    )["messages"]
    call = {"id": "t", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    assert said == {"id": "m", "role": "assistant", "content": "Hé", "toolCalls": [call]}
    assert result == {"id": "r", "role": "tool", "content": "4", "toolCallId": "t"}
    assert asked["content"] == again["content"] == "Go."
    assert len(next_body("agui", {"type": "RUN_ERROR"})["messages"]) == 1


def test_the_state_goes_on_and_two_prompts_at_once_keep_both_turns():
    patch = [{"op": "add", "path": "/todo/-", "value": "b"}]
    events = {"type": "STATE_SNAPSHOT", "snapshot": {"todo": ["a"]}}, {"type": "STATE_DELTA", "delta": patch}
    assert next_body("agui", *events)["state"] == {"todo": ["a", "b"]}
    assert next_body("agui", events[1])["state"] == {}
    note, before = "", Conversation(messages=[{"id": "old"}])
    for name in "ab":
        note = conversation.merged_note(before, Conversation(messages=[{"id": "old"}, {"id": name}]), note)
    assert sorted(each["id"] for each in conversation.from_note(note).messages) == ["a", "b", "old"]


@pytest.mark.parametrize(
    ("error", "minutes", "content_type", "is_named"),
    [
        ("HTTP 500", 15, None, True),
        ("HTTP 500", 1, None, False),
        ("The reply was cut short.", 60, "text/event-stream", True),
        ("The reply was cut short.", 40, "text/event-stream", False),
        ("The agent failed: no luck", 60, "text/event-stream", False),
    ],
)
def test_a_time_limit_is_named_when_it_is_the_likely_cause(error, minutes, content_type, is_named):
    assert (
        "AWS gives an agent" in advice_for(error, request("http"), minutes * 60, content_type)
    ) == is_named
