"""Real apps on AWS's SDK and Strands, with a scripted model. Run it with three listening descriptors.

A prompt names a script. For any other, the model lists the prompts of the conversation so far.
"""

import asyncio
import json
import logging
import os
import socket
import sys
import warnings
from pathlib import Path

import uvicorn
from ag_ui_strands import StrandsAgent
from bedrock_agentcore.runtime import AGUIApp, BedrockAgentCoreApp, build_a2a_app
from pydantic import BaseModel
from strands import Agent, ToolContext, tool
from strands.models import Model
from strands.multiagent import GraphBuilder, Swarm
from strands.multiagent.a2a.executor import StrandsA2AExecutor

# Each turn is its blocks and then its reason to stop. A pair is a tool's call, and a set is reasoning.
ANSWER = ["It is 4.", "end_turn"]
SCRIPTS = {
    "recover": [[{"Hm."}, "Let me look.", ("read", {"path": "a"}), "tool_use"], ANSWER],
    "approve": [["May I?", ("delete", {}), "tool_use"], ANSWER],
    "refuse": [["I won't.", "guardrail_intervened"]],
    "ramble": [["It is", "max_tokens"]],
    "add": [[("Sum", {"total": 4}), "tool_use"]],
    "crash": [],
}


class Sum(BaseModel):
    total: int


@tool
def read(path: str):
    """Reads a file."""
    raise FileNotFoundError(path)


@tool(context=True)
def delete(tool_context: ToolContext):
    """Asks first."""
    return tool_context.interrupt("approval", reason="It deletes files.")


class ScriptedModel(Model):
    def __init__(self, *turns):
        self.turns = list(turns)

    def update_config(self, **config):
        pass

    def get_config(self):
        return {}

    def structured_output(self, *arguments, **options):
        raise NotImplementedError

    def next_turn(self, messages):
        if self.turns:
            return self.turns.pop(0)
        said = [(each["role"], each["content"][0].get("text")) for each in messages]
        asked = [(number, text) for number, (role, text) in enumerate(said) if role == "user" and text]
        number, prompt = asked[-1]
        if prompt not in SCRIPTS:
            return [" ".join(text for _, text in asked), "end_turn"]
        if not SCRIPTS[prompt]:
            raise RuntimeError("The model is down.")
        return SCRIPTS[prompt][(len(messages) - number) // 2]

    async def stream(self, messages, *arguments, **options):
        *blocks, reason = self.next_turn(messages)
        yield {"messageStart": {"role": "assistant"}}
        for block in blocks:
            if isinstance(block, tuple):
                call = {"toolUseId": f"call-{len(messages)}", "name": block[0]}
                yield {"contentBlockStart": {"start": {"toolUse": call}}}
                deltas = [{"toolUse": {"input": json.dumps(block[1])}}]
            elif isinstance(block, set):
                deltas = [{"reasoningContent": {"text": min(block)}}]
            else:
                deltas = [{"text": block[:3]}, {"text": block[3:]}]
            for delta in deltas:
                await asyncio.sleep(0)
                yield {"contentBlockDelta": {"delta": delta}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": reason}}
        usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}


def agent(*turns, **options):
    return Agent(ScriptedModel(*turns), tools=[read, delete], callback_handler=None, **options)


def graph(last_turn, is_chain=True, most_nodes=9):
    builder = GraphBuilder()
    builder.add_node(agent(["Plan: add.", "end_turn"]), "plan")
    builder.add_node(agent(last_turn), "do")
    if is_chain:
        builder.add_edge("plan", "do")
    return builder.set_max_node_executions(most_nodes).build()


def swarm(**limits):
    handoff = [("handoff_to_agent", {"agent_name": "do", "message": "Add."}), "tool_use"]
    return Swarm(
        [agent(handoff, ["Plan: add.", "end_turn"], name="plan"), agent(ANSWER, name="do")], **limits
    )


TEAMS = {
    "graph": lambda: graph(ANSWER),
    "parallel graph": lambda: graph(ANSWER, is_chain=False),
    "graph at its limit": lambda: graph(ANSWER, most_nodes=1),
    "graph that refuses": lambda: graph(*SCRIPTS["refuse"]),
    "graph that asks": lambda: graph(SCRIPTS["approve"][0]),
    "swarm": swarm,
    "swarm at its limit": lambda: swarm(max_handoffs=1, max_iterations=1),
}
http = BedrockAgentCoreApp()


@http.entrypoint
def invoke(payload, context):
    prompt, headers = payload["prompt"], context.request.headers
    match prompt:
        case "headers":
            return dict(headers)
        case "key" | "streamed key" if "X-Amzn-Bedrock-AgentCore-Runtime-User-Id" not in headers:
            return need_user() if prompt == "streamed key" else next(need_user())
        case "wait":
            return wait_for(Path(payload["for"]))
    worker = TEAMS.get(prompt, agent)()
    options = {"structured_output_model": Sum} if prompt == "add" else {}
    options |= {"limits": payload["limits"]} if "limits" in payload else {}
    match payload.get("form"):
        case "dict":
            return worker(prompt, **options).to_dict()
        case "object":
            return {"result": worker(prompt, **options)}
    return stream(worker.stream_async(prompt, **options))


def need_user():
    raise ValueError("Workload access token has not been set.")
    yield


async def wait_for(path):
    yield "Waiting."
    while not path.exists():
        await asyncio.sleep(0.02)
    os._exit(1)


async def stream(events):
    async for event in events:
        yield event


agui, adapter = AGUIApp(), StrandsAgent(agent(), name="scripted")


@agui.entrypoint
async def run(given):
    async for event in adapter.run(given):
        yield event


async def serve():
    a2a = build_a2a_app(StrandsA2AExecutor(agent(name="scripted", description="It follows scripts.")))
    servers = (uvicorn.Server(uvicorn.Config(app, log_level="critical")) for app in (http, a2a, agui))
    listeners = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    await asyncio.gather(*(server.serve([each]) for server, each in zip(servers, listeners, strict=True)))


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    asyncio.run(serve())
