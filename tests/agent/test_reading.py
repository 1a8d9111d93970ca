"""Replies in the shapes that agents give them, however their bytes are split."""

import gc
import json
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.agent.plain_view import PlainView
from agentcore_kernel.agent.reading import read_reply
from agentcore_kernel.agent.transcript import Kind, Transcript
from agentcore_kernel.base.errors import AgentError

SSE, JSON = "text/event-stream; charset=utf-8", "application/json"
# Each has its source. The expected values are model-labelled.
SAMPLES = json.loads(Path(__file__).with_name("replies.json").read_text())


def events(*values):
    return "".join(f"data: {json.dumps(value)}\n\n" for value in values)


def delta(**content):
    return {"event": {"contentBlockDelta": {"contentBlockIndex": 0, "delta": content}}}


def stop(reason):
    return {"event": {"messageStop": {"stopReason": reason}}}


START = {"event": {"messageStart": {"role": "assistant"}}}
SAID = {"message": {"role": "assistant", "content": [{"text": "Hé"}]}}
RESULT = {"message": {"role": "user", "content": [{"toolResult": {"content": [{"text": "out"}]}}]}}


def read(content_type, body, size):
    data = body.encode()
    with Transcript() as transcript:
        read_reply(content_type, (data[at : at + size] for at in range(0, len(data), size)), transcript)
    return transcript


@pytest.mark.parametrize(
    ("content_type", "body", "text", "others"),
    [
        ("text/plain", "\ufeffHé\n", "Hé\n", []),
        (JSON, '"Hé"', "Hé", []),
        (JSON, "Hé", "Hé", []),
        (JSON, '{"result": "Hé", "score": 1}', "Hé", [{"score": 1}]),
        (JSON, json.dumps({"result": SAID["message"]}), "Hé", []),
        (JSON, '{"sum": 3, "error": null}', '{"sum": 3, "error": null}', [{"sum": 3, "error": None}]),
        ("application/x-ndjson", '{"text": "H"}\n{"text": "é"}\n', "Hé", []),
        (SSE, events("H", {"data": "é"}, {"step": 1}, {"delta": {"text": "!"}}), "Hé!", [{"step": 1}]),
        (SSE, ": ping\r\n\r\nid: 1\r\ndata: a\r\ndata:  b\r\n\r\ndata:42\r\rdata: [DONE]", "a\n b42", []),
        (SSE, events("Hé").rstrip(), "Hé", []),
        (SSE, "event: reasoning\ndata: hm\n\nevent: token\ndata: Hé\n\n", "Hé", ["hm"]),
        (
            SSE,
            events(START, delta(text="Hé"), "{'data': 'Hé'}", stop("end_turn"), SAID, RESULT),
            "Hé",
            ["out"],
        ),
        (SSE, events(delta(reasoningContent={"text": "hm"}), delta(text="Hé")), "Hé", ["hm"]),
    ],
)
def test_text_is_joined_and_shows_once(content_type, body, text, others):
    for size in (1, 3, 1000):
        transcript = read(content_type, body, size)
        shown = [(part.kind, part.text()) for part in transcript.parts if part.kind is not Kind.TEXT]
        assert transcript.reply().text == text
        assert [json.loads(each) if kind is Kind.JSON else each for kind, each in shown] == others


@pytest.mark.parametrize(
    ("content_type", "body", "kept", "reason"),
    [
        (SSE, events("Hé", {"error": "no luck", "error_type": "KeyError"}), "Hé", r"no luck \(KeyError\)"),
        (SSE, events("Hé") + "event: error\ndata: no luck\n\n", "Hé", "no luck"),
        (SSE, events("Hé", {"type": "error", "message": "no luck"}), "Hé", "no luck"),
        (SSE, events("Hé", {"event": {"throttlingException": {"message": "slow"}}}), "Hé", "slow"),
        (SSE, events("Hé") + 'data: {"da', 'Hé{"da', "cut short"),
        (SSE, events(START, delta(text="Hé")), "Hé", "cut short"),
        (SSE, events(START, delta(text="Hé"), stop("tool_use")), "Hé", "tool's result"),
        (SSE, events(START, delta(text="Hé"), stop("a_new_reason")), "Hé", "a_new_reason"),
        (JSON, '{"result": "Hé", "stop_reason": "max_tokens"}', "Hé", "limit of tokens"),
        (JSON, '{"error": "no luck"}', "", "no luck"),
        (JSON, '{"error": "no luck", "event": {"id": 1}}', "", "no luck"),
        (JSON, json.dumps({"stopReason": "malformed_tool_use", "output": SAID}), "Hé", "malformed"),
        (JSON, json.dumps({"result": SAID | {"stop_reason": "max_tokens"}}), "Hé", "limit of tokens"),
        (SSE, "Internal error\n", "", "not server-sent events: Internal error"),
        (JSON, '{"result": "H', '{"result": "H', "cut short"),
        ("application/vnd.amazon.eventstream", "", "", "cut short"),
        (SSE, ": ping\n\n", "", "is empty"),
        (JSON, '""', "", "is empty"),
        ("application/vnd.amazon.eventstream", "no frames are here", "", "damaged"),
    ],
)
def test_a_failure_keeps_what_came(content_type, body, kept, reason):
    for size in (1, 1000):
        with pytest.raises(AgentError, match=reason) as failure:
            read(content_type, body, size)
        assert failure.value.output == failure.value.reply.text == kept


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["name"])
def test_the_frameworks_replies(sample):
    for size in (7, 100_000):
        try:
            is_ok, text = True, read(sample["content_type"], sample["body"], size).reply().text
        except AgentError as error:
            is_ok, text = False, error.reply.text
        assert is_ok == sample["ok"]
        assert sample["text"] in (None, text)


def outcome(*values):
    """One value is a JSON body, and several are a stream."""
    content_type, body = (JSON, json.dumps(values[0])) if len(values) == 1 else (SSE, events(*values))
    try:
        return read(content_type, body, 1000).reply().text
    except AgentError as error:
        return f"{error.reply.text} | {error}"


def ui(kind, **fields):
    return {"type": kind, **fields}


def ui_text(text, message="m", **fields):
    return ui("TEXT_MESSAGE_CONTENT", messageId=message, delta=text, **fields)


def rpc(**result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


def status(state, text=None):
    return {"state": state} | ({"message": {"role": "agent", "parts": [{"text": text}]}} if text else {})


def artifact(*parts, name="a"):
    return {
        "artifactId": name,
        "parts": [each if isinstance(each, dict) else {"text": each} for each in parts],
    }


def claude(*blocks, **fields):
    return {"content": list(blocks), "model": "m", "parent_tool_use_id": None, "error": None} | fields


def claude_result(**fields):
    return {"subtype": "success", "is_error": False, "result": "Hé", "stop_reason": "end_turn"} | fields


def claude_delta(**delta):
    return {"uuid": "u", "session_id": "s", "event": {"type": "content_block_delta", "delta": delta}}


def ai(text, **fields):
    return {"type": "ai", "content": text} | fields


def node(name, event):
    return {"type": "multiagent_node_stream", "node_id": name, "event": event}


RUN, DONE = ui("RUN_STARTED"), ui("RUN_FINISHED")
CALL = ui("TOOL_CALL_START", toolCallId="t", toolCallName="read")
CHUNK = ui("AIMessageChunk", content="Hé", id="a")
INIT = {"subtype": "init", "data": {}}
ASKED = [{"role": "assistant", "content": "Old"}, {"role": "user", "content": "Go"}]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([{"result": "Error: the disk failed", "error": None, "errors": []}], "Error: the disk failed"),
        ([{"result": {"status": "failed"}}], '{"result": {"status": "failed"}}'),
        ([{"errors": ["a typo"], "file": "a"}], '{"errors": ["a typo"], "file": "a"}'),
        ([{"result": [{"text": "a", "score": 1}]}], '{"result": [{"text": "a", "score": 1}]}'),
        ([{"result": ""}], '{"result": ""}'),
        ([None], "null"),
        ([{"result": "Hé", "status": "no_action_required"}], "Hé"),
        ([{"role": "agent", "content": "Hé"}], "Hé"),
        ([SAID | {"stop_reason": "stop"}], "Hé"),
        (
            [{"type": "chart", "subtype": "bar", "data": {}}],
            '{"type": "chart", "subtype": "bar", "data": {}}',
        ),
        ([{"message": "Go"}, *({"response": text} for text in ("Hel", "l", "o", " ", "o"))], "Go\n\nHello o"),
        ([{"message": {"role": "assistant", "content": text}} for text in ("Hel", "l", "o")], "Hello"),
        ([ui("token", content="H"), ui("token", content="é"), ui("done", content="Hé")], "Hé"),
        ([delta(text="H"), {"data": "H"}, delta(text="é"), {"data": "é"}, {"result": "Hé"}], "Hé"),
        ([json.dumps(event) for event in (START, delta(text="Hé"), stop("end_turn"))], "Hé"),
        (["So.", "Hé", SAID], "So.Hé"),
        ([{"tool_name": "add", "result": "4"}, {"text": "Hé"}], "Hé"),
        ([ui("tool_result", status="error"), START, delta(text="Hé"), stop("end_turn")], "Hé"),
        ([ui("AIMessageChunk", content="Hé", id="a"), {"model": {"messages": [ai("Hé", id="b")]}}], "Hé"),
        ([{"event": f"on_chat_model_{when}", "data": {"chunk": CHUNK}} for when in ("stream", "end")], "Hé"),
        ([{"messages": [ai('{"a":1}')], "structured_response": {"a": 1}}], '{"a":1}'),
        ([{"messages": [ui("human", content="Go"), ui("human", content="Hé", name="worker")]}], "Hé"),
        (
            [{"a": {"messages": [ui("remove", content=""), ai("Hé")], "error": "x"}}, {"b": {"error": None}}],
            "Hé",
        ),
        (
            [
                [["tools:1"], {"model": {"messages": [ai("Inner")]}}],
                [[], {"model": {"messages": [ai("Hé")]}}],
            ],
            "Hé",
        ),
        ([rpc(status=status("completed", "Hé"), artifacts=[artifact("")])], "Hé"),
        (
            [
                RUN,
                ui_text("So."),
                ui("MESSAGES_SNAPSHOT", messages=[{"role": "assistant", "content": "Hé"}]),
                DONE,
            ],
            "So.\n\nHé",
        ),
        ([{"a": 1}, [2]], '{\n  "a": 1\n}\n[\n  2\n]'),
        ([{"jsonrpc": "2.0", "result": {"tools": []}}], '{"jsonrpc": "2.0", "result": {"tools": []}}'),
        (["H", "é", {"result": "Hé\n"}], "Hé"),
        ([{"response": "ha"}, {"response": "ha"}], "haha"),
        (
            [{"type": "thinking", "content": "hm"}, {"type": "tool_use", "data": "ls"}, {"content": "Hé"}],
            "Hé",
        ),
        ([{"tool": "read", "status": "error"}, "Hé"], "Hé"),
        ([{"output": SAID, "stopReason": "end_turn"}], "Hé"),
        ([{"messages": [*ASKED, {"role": "assistant", "content": "Hé"}]}], "Hé"),
        ([START, delta(text="H"), START, delta(text="Hé"), stop("end_turn")], "Hé"),
        (["{'data': 'H', 'delta': {}, 'agent': <A>}", {"data": "é", "delta": {}}, SAID], "Hé"),
        (["H", "é", SAID], "Hé"),
        ([node(name, delta(text=text)) for name, text in ("aH", "bO", "aé", "bK")], "Hé\n\nOK"),
        ([RUN, ui_text("H"), ui_text("O", "n"), ui_text("é"), ui_text("K", "n"), DONE], "Hé\n\nOK"),
        ([RUN, ui("REASONING_MESSAGE_CONTENT", delta="hm"), ui_text("x", "s", subagentRunId="s"), DONE], ""),
        (
            [
                RUN,
                ui("TEXT_MESSAGE_CHUNK", messageId="m", delta="H"),
                ui("TEXT_MESSAGE_CHUNK", delta="é"),
                DONE,
            ],
            "Hé",
        ),
        (
            [RUN, ui("MESSAGES_SNAPSHOT", messages=[*ASKED, {"role": "assistant", "content": "Hé"}]), DONE],
            "Hé",
        ),
        ([RUN, ui("SUBAGENT_ERROR", subagentRunId="s", message="no"), DONE | {"result": "Hé"}], "Hé"),
        ([rpc(kind="message", role="agent", parts=[{"kind": "text", "text": "Hé"}])], "Hé"),
        ([rpc(message={"role": "ROLE_AGENT", "parts": [{"text": "Hé"}]})], "Hé"),
        ([rpc(task={"status": status("TASK_STATE_COMPLETED", "Hé")})], "Hé"),
        ([rpc(status=status("completed", "Done."), artifacts=[artifact("Hé")])], "Hé"),
        ([rpc(status=status("completed"), artifacts=[artifact({"data": 4})])], "4"),
        (
            [
                rpc(statusUpdate={"status": status("TASK_STATE_WORKING", "Looking")}),
                rpc(artifactUpdate={"artifact": artifact("Draft")}),
                rpc(
                    artifactUpdate={"artifact": artifact({"text": "hm", "metadata": {"adk_thought": 1}}, "H")}
                ),
                rpc(artifactUpdate={"artifact": artifact("é"), "append": True}),
                rpc(task={"status": status("TASK_STATE_COMPLETED"), "artifacts": [artifact("H", "é")]}),
            ],
            "Hé",
        ),
        (
            [claude_delta(thinking="hm"), claude_delta(text="Hé"), claude({"text": "Hé"}), claude_result()],
            "Hé",
        ),
        ([claude({"text": "x"}, parent_tool_use_id="t"), claude({"thinking": "hm"}), claude_result()], "Hé"),
        ([INIT, claude({"text": "Slow down"}, error="rate_limit"), claude_result()], "Hé"),
        ([claude_result(result="", structured_output={"a": 1}, stop_reason="tool_use")], '{"a": 1}'),
        ([[INIT, claude({"text": "Hé"}), claude_result()]], "Hé"),
        (
            [
                {"type": "assistant", "message": {"content": [{"type": "text", "text": "Hé"}]}},
                claude_result(),
            ],
            "Hé",
        ),
    ],
)
def test_a_success_has_its_answer_once(values, text):
    assert outcome(*values) == text


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ([{"status": "FAILURE", "result": "Hé"}], "Hé | The agent failed"),
        ([{"role": "assistant", "content": "Hé", "error": "No luck"}], "Hé | The agent failed: No luck"),
        ([SAID["message"] | {"stop_reason": "max_tokens"}], "Hé | The agent did not finish"),
        ([SAID | {"stop_reason": "end_turn", "status": "failed"}], "The agent failed"),
        ([{"messages": [ai("Hé")], "stop_reason": "max_tokens"}], "Hé | The agent did not finish"),
        ([{"a": {"messages": [ai("Hé")]}}, {"b": {"error": "No luck"}}], "Hé | The agent failed: No luck"),
        ([{"a": {"messages": [ai("Hé")]}}, {"error": {"message": "No luck"}}], "No luck"),
        (["Hé", ui("AGENT_ERROR", message="No luck")], "No luck"),
        (["Hé", json.dumps({"error": "No luck"})], "| The agent failed: No luck"),
        ([ui("message_start", message={}), ui("content_block_delta", delta={"text": "Hé"})], "cut short"),
        ([{"status": "pending_approval"}], " | The agent failed"),
        ([{"success": False, "message": "No luck"}], "No luck"),
        ([{"statusCode": 500, "body": "No luck"}], "No luck"),
        ([{"errors": ["No luck"], "data": None}], "No luck"),
        (
            [{"result": "Hé", "finish_reason": "length"}],
            "Hé | The agent did not finish: it reached its limit",
        ),
        ([{"result": "Sorry, need more steps to process this request."}], "| The agent failed"),
        (["Hé", {"type": "tool_result", "status": "error"}], "Hé | The agent failed"),
        ([node("a", SAID), {"type": "multiagent_handoff"}], "Hé | The reply was cut short"),
        ([RUN, ui_text("Hé")], "Hé | The reply was cut short"),
        ([RUN, CALL, DONE], "waits for a tool's result"),
        ([RUN, DONE | {"outcome": {"type": "success", "pendingToolCallIds": ["t"]}}], "waits for a tool"),
        ([RUN, DONE | {"outcome": {"type": "cancelled"}}], "it was stopped"),
        ([RUN, ui("CUSTOM", name="on_interrupt", value="May I?"), DONE], "May I?"),
        (
            [{"jsonrpc": "2.0", "error": {"code": -32603, "message": "No luck"}}],
            "No luck (JSON-RPC error -32603)",
        ),
        ([rpc(task={"status": status("TASK_STATE_FAILED", "No luck")})], " | The agent failed: No luck"),
        ([rpc(status=status("rejected"))], "it refused"),
        ([rpc(status=status("TASK_STATE_CANCELED"))], "it was stopped"),
        ([rpc(status=status("input-required", "Which?"))], "Which? | The agent did not finish: it waits"),
        ([rpc(status=status("TASK_STATE_AUTH_REQUIRED"))], "auth_required"),
        ([rpc(status=status("working"), artifacts=[artifact("Hé")])], "Hé | The agent did not finish"),
        ([INIT, claude({"text": "Hé"})], "Hé | The reply was cut short"),
        ([INIT, claude({"text": "No luck"}, error="billing_error")], " | The agent failed: No luck"),
        ([claude_result(subtype="error_max_turns")], "limit of steps"),
        ([claude_result(subtype="error_max_budget_usd")], "max_budget_usd"),
        ([claude_result(stop_reason="refusal")], "Hé | The agent did not finish: it refused"),
        ([claude_result(deferred_tool_use={"name": "Bash"})], "approval"),
        ([claude_result(terminal_reason="aborted_tools")], "aborted_tools"),
    ],
)
def test_a_run_that_did_not_finish_is_a_failure(values, said):
    assert " | " in outcome(*values)
    assert said in outcome(*values)


def test_the_command_prints_agents_that_speak_at_once_in_turn(capsys):
    view = PlainView(transcript := Transcript())
    for voice, text in ("aH", "bO", "aé", "bK"):
        transcript.say(text, voice)
        view.tick()
    view.finish()
    assert capsys.readouterr().out == "Hé\n\nOK\n"


def spoilt(value, data):
    """With one of the values in it replaced."""
    if not (value and isinstance(value, dict | list) and data.draw(st.integers(0, 3))):
        return data.draw(st.sampled_from([None, 1, "", "x", [], [[]], [{}], {}, {"a": []}]))
    key, copy = (
        data.draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value))))),
        value.copy(),
    )
    copy[key] = spoilt(value[key], data)
    return copy


@given(st.sampled_from(SAMPLES), st.data())
def test_a_malformed_event_raises_no_error_but_ours(sample, data):
    transcript = Transcript()
    with suppress(AgentError):
        read_reply(sample["content_type"], [sample["body"].encode()], transcript)
    assert isinstance(outcome(*(spoilt(event, data) for event in transcript.reply().events)), str)


@pytest.mark.parametrize("values", [["a"], [delta(text="a")], [{"a": 1}], ["a", {"a": 1}], [CALL]], ids=str)
def test_many_small_events_take_no_more_room_than_fewer(values, monkeypatch):
    def peak(count):
        # This empties the free lists, whose objects would otherwise go uncounted.
        gc.collect()
        tracemalloc.start()
        read_reply(SSE, [events(*values).encode() * 100] * (count // 100), transcript := Transcript())
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(transcript.reply().events) == count * len(values)
        return size

    monkeypatch.setattr("agentcore_kernel.agent.transcript.MOST_PARTS", 500)
    assert peak(4000) - peak(1000) < 3000 * 20
