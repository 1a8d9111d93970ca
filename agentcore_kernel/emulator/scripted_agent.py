"""What stands in for an agent: a script that runs one command in the VM's home folder."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from agentcore_kernel.emulator.vm import Vm

Event = dict[str, Any]

LOG = "agent.log"
INTRODUCTION = "I am the emulator's **scripted agent**, and no model. "
HOW_TO = "I only follow prompts of the form `run COMMAND`, so I will just list my folder."


async def reply_to(prompt: str, vm: Vm, stop_reason: str) -> AsyncIterator[Event]:
    """Yields the events of Bedrock's Converse API. Its counts of tokens are counts of words."""
    began, asked = time.monotonic(), re.fullmatch(r"(?is)\s*run\s+(.+)", prompt)
    command, opening = (asked[1], "I will run that.") if asked else ("ls", HOW_TO)
    call = {"toolUse": {"toolUseId": "call-1", "name": "shell"}}
    for event in _message(
        "assistant",
        "tool_use",
        ({}, _words(INTRODUCTION + opening)),
        (call, [{"toolUse": {"input": json.dumps({"command": command}, ensure_ascii=False)}}]),
    ):
        yield event
    code, output = await asyncio.to_thread(vm.run, command, LOG)
    result = {"toolResult": {"toolUseId": "call-1", "status": "error" if code else "success"}}
    closing = f"The command ended with exit code {code}. It is in my log, `~/{LOG}`."
    for event in (
        *_message("user", "tool_result", (result, [{"toolResult": [{"text": output or "(no output)"}]}])),
        *_message("assistant", stop_reason, ({}, _words(closing))),
    ):
        yield event
    read, written = len(prompt.split()), len(f"{INTRODUCTION}{opening} {closing}".split())
    usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
    yield {"metadata": {"usage": usage, "metrics": {"latencyMs": round((time.monotonic() - began) * 1000)}}}


def _words(text: str) -> list[Event]:
    return [{"text": word} for word in re.findall(r"\S+\s*", text)]


def _message(role: str, stop_reason: str, *blocks: tuple[Event, list[Event]]) -> Iterator[Event]:
    """A block is its start, which text doesn't have, and its deltas."""
    yield {"messageStart": {"role": role}}
    for index, (start, deltas) in enumerate(blocks):
        if start:
            yield {"contentBlockStart": {"contentBlockIndex": index, "start": start}}
        for delta in deltas:
            yield {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}
        yield {"contentBlockStop": {"contentBlockIndex": index}}
    yield {"messageStop": {"stopReason": stop_reason}}
