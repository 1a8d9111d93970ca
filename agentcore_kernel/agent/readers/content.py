"""The blocks that messages are made of, as Bedrock, Anthropic and LangChain spell them."""

from enum import Enum, auto
from typing import Any

from agentcore_kernel.agent.readers.reader import as_text, at, items
from agentcore_kernel.agent.transcript import Kind, Part, Transcript
from agentcore_kernel.base.json_text import readable

MOST_OPEN_CALLS = 500


class Block(Enum):
    TEXT = auto()
    REASONING = auto()
    CALL = auto()
    RESULT = auto()
    OTHER = auto()


_BY_TYPE = {
    Block.TEXT: "text output_text textBlock",
    Block.REASONING: "thinking redacted_thinking reasoning reasoning_content",
    Block.CALL: "tool_use server_tool_use mcp_tool_use tool_call tool_call_chunk invalid_tool_call "
    "server_tool_call server_tool_call_chunk function_call input_json_delta",
    Block.RESULT: "tool_result server_tool_result mcp_tool_result",
}
_TYPES = {name: kind for kind, names in _BY_TYPE.items() for name in names.split()}
# Bedrock's blocks and the Claude Agent SDK's have no type.
_KEYS = {
    "text": Block.TEXT,
    "citationsContent": Block.TEXT,
    "reasoningContent": Block.REASONING,
    "thinking": Block.REASONING,
    "toolUse": Block.CALL,
    "input": Block.CALL,
    "toolResult": Block.RESULT,
    "tool_use_id": Block.RESULT,
}
_TEXT_KEYS = ("text", "thinking", "reasoning", "summary", "content")
_WRAPPERS = ("reasoningContent", "reasoningText", "reasoning_content", "citationsContent")


def kind_of(block: Any) -> Block:
    match block:
        case str():
            return Block.TEXT
        case {"type": "non_standard", "value": inner}:
            return kind_of(inner)
        case {"type": str(name)} if name in _TYPES:
            return _TYPES[name]
        case dict():
            return next((kind for key, kind in _KEYS.items() if key in block), Block.OTHER)
    return Block.OTHER


def is_content(value: Any) -> bool:
    """Whether it is a list of blocks, and not data that happens to have a `text`."""

    def is_block(block: Any) -> bool:
        is_marked = isinstance(block, dict) and (len(block) == 1 or str(block.get("type")) in _TYPES)
        return is_marked and kind_of(block) is not Block.OTHER

    return bool(items(value)) and all(map(is_block, value))


def text_in(value: Any) -> str:
    match value:
        case str():
            return value
        case list():
            return "".join(map(text_in, value))
        case dict():
            return next((text_in(value[key]) for key in (*_TEXT_KEYS, *_WRAPPERS) if value.get(key)), "")
    return ""


class Content:
    """Adds blocks, or pieces of them, to the transcript."""

    def __init__(self, transcript: Transcript) -> None:
        # The last of text, a call and a result, by which to judge where a run has stopped.
        self.last = Block.OTHER
        self._transcript = transcript
        self._calls: dict[str, tuple[str, Part]] = {}
        self._last_call = Part(Kind.FOLDED)
        self._reasoning: Part | None = None

    def take(self, content: Any, voice: str = "", without: tuple[Block, ...] = ()) -> None:
        for block in [content] if isinstance(content, str) else items(content):
            if (kind := kind_of(block)) not in without:
                self._take(kind, block.get("value", block) if isinstance(block, dict) else block, voice)

    def take_whole(self, content: Any, voice: str = "", without: tuple[Block, ...] = ()) -> None:
        """A message of its own, whose text may just have been streamed."""
        blocks = [content] if isinstance(content, str) else items(content)
        text = "".join(text_in(block) for block in blocks if kind_of(block) is Block.TEXT)
        if text and self._transcript.ends_with(text):
            self.last, without = Block.TEXT, (*without, Block.TEXT)
        self._transcript.end_message(voice)
        self.take(content, voice, without)
        self._transcript.end_message(voice)

    def say(self, text: str, voice: str = "") -> None:
        if text:
            self.last, self._reasoning = Block.TEXT if text.strip() else self.last, None
            self._transcript.say(text, voice)

    def reason(self, text: str, voice: str = "") -> None:
        if text:
            self._reasoning = self._reasoning or self._transcript.fold("Reasoning", voice=voice)
            self._reasoning.add(text)

    def call(self, call_id: Any, name: Any, arguments: Any = None, voice: str = "") -> None:
        """With no name, it adds to the arguments of an earlier call: by default, the last."""
        self.last, self._reasoning = Block.CALL, None
        if name:
            self._last_call = self._transcript.fold(f"Tool call: {name}", voice=voice)
            self._calls[str(call_id)] = str(name), self._last_call
        if len(self._calls) > MOST_OPEN_CALLS:
            del self._calls[next(iter(self._calls))]
        _, part = self._calls.get(str(call_id), ("", self._last_call))
        if arguments:
            part.add(arguments if isinstance(arguments, str) else readable(arguments))

    def result(self, call_id: Any, output: Any = None, is_error: bool = False, voice: str = "") -> Part:
        self.last, self._reasoning = Block.RESULT, None
        name, _ = self._calls.pop(str(call_id), ("a tool", None))
        title = f"Tool {'error' if is_error else 'result'}: {name}"
        return self._transcript.fold(title, "" if output is None else output_text(output), voice)

    def _take(self, kind: Block, block: Any, voice: str) -> None:
        match kind:
            case Block.TEXT:
                self.say(text_in(block), voice)
            case Block.REASONING:
                self.reason(text_in(block), voice)
            case Block.CALL:
                call = at(block, "toolUse") or block
                arguments = (at(call, key) for key in ("input", "args", "arguments", "partial_json"))
                call_id = at(call, "toolUseId") or at(call, "id")
                self.call(call_id, at(call, "name"), next(filter(None, arguments), None), voice)
            case Block.RESULT:
                result = at(block, "toolResult") or block
                is_error = bool(at(result, "is_error")) or at(result, "status") == "error"
                call_id = at(result, "toolUseId") or at(result, "tool_use_id")
                self.result(call_id, at(result, "content"), is_error, voice)
            case Block.OTHER:
                self._transcript.show(block)


def output_text(output: Any) -> str:
    """Of a tool."""
    pieces = []
    for block in output if isinstance(output, list) else [output]:
        match block:
            case str(text) | {"text": str(text)}:
                pieces.append(text)
            case {"json": value} | value:
                pieces.append(readable(value) + "\n")
    return "".join(pieces)


def arguments_of_schema(content: Any) -> str:
    """A model gives structured output by calling a tool that is named after the schema's class."""
    match items(content):
        case [*_, {"toolUse": {"name": str(name), "input": value}}] if name[:1].isupper():
            return as_text(value)
    return ""
