"""Replies in the shapes that agents give them, however their bytes are split."""

import json

import pytest

from agentcore_kernel.agent.reading import read_reply
from agentcore_kernel.agent.reply import Kind, Transcript
from agentcore_kernel.base.errors import AgentError

SSE, JSON = "text/event-stream; charset=utf-8", "application/json"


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
        shown = [(part.kind, "".join(part.pieces)) for part in transcript.parts if part.kind is not Kind.TEXT]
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
        ("application/vnd.amazon.eventstream", "no frames are here", "", "damaged"),
    ],
)
def test_a_failure_keeps_what_came(content_type, body, kept, reason):
    for size in (1, 1000):
        with pytest.raises(AgentError, match=reason) as failure:
            read(content_type, body, size)
        assert failure.value.output == failure.value.reply.text == kept
