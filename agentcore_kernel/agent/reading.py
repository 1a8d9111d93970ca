"""Makes sense of a reply, by giving each event to the reader that knows its shape. It does no I/O."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from agentcore_kernel.agent import framing
from agentcore_kernel.agent.framing import Format, Named, Unparsed
from agentcore_kernel.agent.readers.a2a import A2a
from agentcore_kernel.agent.readers.agui import AgUi
from agentcore_kernel.agent.readers.claude import Claude
from agentcore_kernel.agent.readers.langchain import LangChain
from agentcore_kernel.agent.readers.plain import Plain
from agentcore_kernel.agent.readers.strands import Strands
from agentcore_kernel.agent.transcript import Kind, Transcript
from agentcore_kernel.base.errors import AgentError
from agentcore_kernel.base.json_text import readable

# Events are offered in this order, and what none takes is plain. Strands' reader also reads a harness.
_FRAMEWORKS = (Strands, AgUi, A2a, Claude, LangChain)


def read_reply(content_type: str, chunks: Iterable[bytes], transcript: Transcript) -> None:
    """Adds to the transcript as the chunks come. Raises AgentError unless the agent finished."""
    transcript.content_type, chunks = content_type, _keeping(chunks, transcript)
    reading = _Reading(transcript)
    match Format.of(content_type):
        case Format.TEXT:
            for text in framing.text(chunks):
                transcript.say(text)
        case Format.JSON:
            reading.take_document(framing.text(chunks))
        case stream:
            if stream is Format.AWS_EVENTS:
                # A harness's reply is cut short unless a message ends.
                reading.take({"messageStart": {}})
            for event in framing.events(content_type, chunks):
                reading.take(event)
    reading.finish()


def _keeping(chunks: Iterable[bytes], transcript: Transcript) -> Iterator[bytes]:
    for chunk in chunks:
        transcript.keep(chunk)
        yield chunk


class _Reading:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._frameworks = [reader(transcript) for reader in _FRAMEWORKS]
        self._plain = Plain(transcript, self._take_known)
        self._is_known = False
        # If the reply is one piece of JSON: that, and its text.
        self._document: tuple[Any, str] = "", ""

    def take(self, event: Any) -> None:
        name, event = event if isinstance(event, Named) else ("", event)
        if isinstance(event, Unparsed):
            self._transcript.say(event)
            event.check_not_cut()
        elif not self._take_known(event):
            self._plain.take(event, name)

    def take_document(self, texts: Iterable[str]) -> None:
        transcript, arrived = self._transcript, io.StringIO()
        try:
            arrived.writelines(texts)
        except AgentError:
            transcript.say(arrived.getvalue())
            raise
        values = framing.json_values(source := arrived.getvalue())
        first = list(islice(values, 2))
        if len(first) == 1 and not isinstance(first[0], Unparsed):
            self._document = first[0], source
            if not self._take_known(first[0]):
                self._plain.take(first[0], is_whole_reply=True)
        else:
            for value in chain(first, values):
                self.take(value)

    def finish(self) -> None:
        transcript, (value, source) = self._transcript, self._document
        for reader in (*self._frameworks, self._plain):
            reader.finish()
        if value != "" and not transcript.parts:
            transcript.show(value)
        is_only_json = [part.kind for part in transcript.parts] == [Kind.JSON]
        if source and is_only_json and transcript.parts[0].text() == readable(value):
            transcript.source = source
        # So ends Vercel's SDK when its model fails, and `str` of a result of Strands at a limit.
        if not (transcript.parts or self._is_known):
            raise AgentError("The reply is empty, as when the agent's model fails or a limit is reached.")

    def _take_known(self, event: Any) -> bool:
        is_known = any(reader.take(event) for reader in self._frameworks)
        self._is_known |= is_known
        return is_known
