"""All that a cell has shown, so that it can be shown again without its last lines."""

from dataclasses import dataclass

from agentcore_kernel.jupyter.output.rich import Bundle

MOST_CHARACTERS = 3_000_000
MOST_RETRACTIONS = 20


@dataclass
class Text:
    stream: str
    parts: list[str]


@dataclass
class Shown:
    data: Bundle
    display_id: str | None


class History:
    def __init__(self) -> None:
        self.outputs: list[Text | Shown] = []
        self._characters = self._retractions = 0

    @property
    def is_spent(self) -> bool:
        """Showing it again would cost too much."""
        return self._characters > MOST_CHARACTERS or self._retractions >= MOST_RETRACTIONS

    def add_text(self, stream: str, text: str) -> None:
        self._characters += len(text)
        match self.outputs[-1:]:
            case [Text() as last] if last.stream == stream:
                last.parts.append(text)
            case _:
                self.outputs.append(Text(stream, [text]))

    def add_display(self, data: Bundle, display_id: str | None) -> None:
        for output in reversed(self.outputs if display_id else []):
            if isinstance(output, Shown) and output.display_id == display_id:
                output.data = data
                return
        self._characters += len(str(data))
        self.outputs.append(Shown(data, display_id))

    def retract(self, stream: str, lines: int) -> None:
        """Drops the stream's unfinished line, and that many before it."""
        self._retractions += 1
        for output in reversed(self.outputs):
            if isinstance(output, Text) and output.stream == stream:
                kept, *dropped = "".join(output.parts).rsplit("\n", lines + 1)
                if len(dropped) > lines:
                    output.parts = [kept, "\n"]
                    return
                output.parts, lines = [], lines - len(dropped)
