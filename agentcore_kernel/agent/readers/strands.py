"""Strands: the events of an agent, a graph or a swarm, and their results.

AWS's SDK sends an event that JSON can't hold as Python's `repr` of it. A run's verdict is such an event.
"""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from agentcore_kernel.agent.framing import CUT_SHORT
from agentcore_kernel.agent.readers.content import arguments_of_schema
from agentcore_kernel.agent.readers.converse import Converse, Turn
from agentcore_kernel.agent.readers.reader import (
    FINISHED,
    WAITS_FOR_TOOL,
    WAITS_FOR_USER,
    Reader,
    as_text,
    at,
    failed,
    unfinished,
)
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import AgentError

LONGEST_LITERAL = 1_000_000
MOST_NODES, LONGEST_PATH = 10_000, 1000

_QUIET = {"init_event_loop", "start", "start_event_loop", "event_loop_throttled_delay", "tool_cancel_event"}
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_REPR = re.compile(r"\{'\w+': ")
_IN_NODE = re.compile(rf"\{{'type': 'multiagent_node_stream', 'node_id': ({_STRING}), 'event': ")
_DELTA = re.compile(rf"\{{'(data|reasoningText)': ({_STRING}), 'delta': ")
_TOOL = re.compile(r"\{'type': '(tool_use_stream|tool_stream)', ")
_RESULT = re.compile(
    r"\{(?:'type': 'multiagent_result', )?'\w+': "
    r"(?:AgentResult\(stop_reason='(?P<reason>\w+)'|\w+Result\(status=<Status\.\w+: '(?P<status>\w+)')"
)
_AFTER_MESSAGE = ", metrics=EventLoopMetrics("
# What `str` makes of a result that waits for the user.
_INTERRUPTS = re.compile(r"\[\{'id': 'v1:\w+:[^']*', 'name': .*, 'response': None\}\]", re.DOTALL)


class Strands(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        # The lone agent is the node with no name.
        self._nodes = {"": Converse(transcript)}
        self._is_recognised = False
        # Of a graph or swarm, as its events or its result last said.
        self._status = ""
        self._interrupts: Any = None
        # Nodes that have given structured output, and those that have given a message.
        self._structured, self._heard = set[str](), set[str]()

    def take(self, event: Any) -> bool:
        is_ours = self._take(event, self._nodes[""])
        self._is_recognised |= is_ours
        return is_ours

    def finish(self) -> None:
        if self._interrupts or _INTERRUPTS.fullmatch(self.transcript.last_message):
            raise unfinished(WAITS_FOR_USER, self._interrupts)
        if self._status == "failed":
            raise failed("its graph or swarm has the status failed, as after an error or at a limit.")
        if self._status not in ("", "completed"):
            raise AgentError(CUT_SHORT) if self._status == "handing over" else unfinished(self._status)
        for node in self._nodes.values():
            # In a swarm, a node may end on the call that hands over.
            is_done = node.voice in self._structured or self._status == "completed"
            if not (is_done and node.turn is Turn.STOPPED and node.stop_reason == WAITS_FOR_TOOL):
                node.finish()

    def _take(self, event: Any, node: Converse) -> bool:
        match event:
            case {"event": dict(inner)} if len(event) == 1:
                return node.take(inner)
            case str():
                return self._take_repr(event, node)
            case {"type": str(kind)} if kind.startswith("multiagent_"):
                self._take_multiagent(event, node)
            case {"message": {"role": str(), "content": list()} as message} if len(event) == 1:
                self._heard.add(node.voice)
                return node.take(message)
            case {"message": {"role": str(), "content": list()} as message, "stop_reason": str(reason)} if (
                event.get("type") == "agent_result" or "metrics" in event
            ):
                self._take_result(node, reason, message, event.get("structured_output"))
                self._interrupts = self._interrupts or event.get("interrupts")
            case {"data": str(text), "delta": dict()}:
                self._take_copy(node, "data", text)
            case {"reasoningText": str(text), "delta": dict()}:
                self._take_copy(node, "reasoningText", text)
            case {"structured_output": output} if len(event) == 1:
                self._take_structured(node, as_text(output))
            case {"force_stop": True}:
                raise failed(event.get("force_stop_reason") or event)
            case {"tool_interrupt_event": {"interrupts": interrupts}}:
                self._interrupts = interrupts
            case {"tool_stream_event": _} | {"current_tool_use": _} | {"reasoning": True, "delta": _}:
                pass
            case dict() if event and event.keys() <= _QUIET:
                return self._is_recognised or "start" not in event
            case _:
                return node.take(event)
        return True

    def _take_multiagent(self, event: dict[str, Any], parent: Converse) -> None:
        match event:
            case {"type": "multiagent_node_stream", "node_id": name, "event": inner}:
                self._take(inner, self._node(parent, name))
            case {"type": "multiagent_node_interrupt"}:
                self._interrupts = event.get("interrupts") or event
            case {"type": "multiagent_node_start"} if not parent.voice:
                self._status = ""
            case {"type": "multiagent_handoff"} if not parent.voice:
                self._status = "handing over"
            case {"type": "multiagent_node_cancel"} if not parent.voice:
                self._status = "cancelled"
            case {"type": "multiagent_result"}:
                self._take_graph(event.get("result", event), parent)

    def _take_graph(self, graph: Any, parent: Converse) -> None:
        counted = self.transcript.usage.copy()
        results = at(graph, "results")
        for name, entry in results.items() if isinstance(results, dict) else ():
            if at(entry, "result", "type") == "exception":
                self.transcript.fold(f"Error: {name}", as_text(at(entry, "result", "message")))
            else:
                self._take(at(entry, "result"), self._node(parent, name))
        if isinstance(usage := at(graph, "accumulated_usage"), dict) and not counted:
            self.transcript.usage.clear()
            self.transcript.count(usage)
        if not parent.voice:
            self._status = str(at(graph, "status") or self._status)
            self._interrupts = self._interrupts or at(graph, "interrupts")

    def _take_result(self, node: Converse, reason: str, message: Any, structured: Any = None) -> None:
        content = at(message, "content")
        if not (node.has_deltas or node.voice in self._heard):
            node.take_message(at(message, "role"), content, at(message, "metadata", "usage"))
            self._heard.add(node.voice)
        if structured is not None:
            self._take_structured(node, as_text(structured))
        elif reason == WAITS_FOR_TOOL and (arguments := arguments_of_schema(content)):
            self._take_structured(node, arguments)
        node.stop(reason)

    def _take_structured(self, node: Converse, text: str) -> None:
        if node.voice not in self._structured:
            self._structured.add(node.voice)
            self.transcript.say_whole(text, node.voice)

    def _take_copy(self, node: Converse, key: str, text: str) -> None:
        """Strands repeats each of the model's deltas in a form of its own. An app may send only those."""
        if not node.has_deltas:
            self._heard.add(node.voice)
            (node.content.say if key == "data" else node.content.reason)(text, node.voice)

    def _take_repr(self, text: str, node: Converse) -> bool:
        if not _REPR.match(text):
            return False
        start = 0
        while len(node.voice) < LONGEST_PATH and (inner := _IN_NODE.match(text, start)):
            node, start = self._node(node, _literal(inner[1])), inner.end()
        if delta := _DELTA.match(text, start):
            if not node.has_deltas:
                self._take_copy(node, delta[1], str(_literal(delta[2]) or ""))
        elif result := _RESULT.match(text, start):
            self._take_result_repr(text, node, result["reason"], result["status"])
            # If nothing could be read from a whole reply, it is shown as it is.
            return self._is_recognised or bool(self.transcript.parts)
        elif _TOOL.match(text, start):
            self.transcript.end_message(node.voice)
        else:
            return self._is_recognised or start > 0
        return True

    def _take_result_repr(self, text: str, node: Converse, reason: str | None, status: str | None) -> None:
        if reason:
            self._take_result(node, reason, _message_in(text))
        elif not node.voice:
            self._status = str(status)
            # A graph's repr has each result several times.
            results = () if self.transcript.has_text else text.split("AgentResult(")[1:MOST_NODES]
            for name, each in enumerate(dict.fromkeys(each.partition(_AFTER_MESSAGE)[0] for each in results)):
                stop = re.match(r"stop_reason='(\w+)'", each)
                self._take_result(self._node(node, name), stop[1] if stop else FINISHED[0], _message_in(each))

    def _node(self, parent: Converse, name: Any) -> Converse:
        voice = f"{parent.voice}/{name if len(self._nodes) < MOST_NODES else ''}"
        if voice not in self._nodes:
            self._nodes[voice] = Converse(self.transcript, voice)
        return self._nodes[voice]


def _message_in(result: str) -> Any:
    return _literal(result.partition(", message=")[2].partition(_AFTER_MESSAGE)[0])


def _literal(source: str) -> Any:
    """Only what JSON could hold."""
    with suppress(ValueError, TypeError, SyntaxError, MemoryError):
        if len(source) <= LONGEST_LITERAL:
            return json.loads(json.dumps(ast.literal_eval(source), default=repr))
    return None
