"""`%agentcore invoke`: prompts the agent, and shows its reply."""

import html
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from agentcore_kernel.agent.plain_view import PlainView
from agentcore_kernel.agent.reply import Reply
from agentcore_kernel.agent.transcript import Kind, Part, Transcript
from agentcore_kernel.base.errors import OutputCarryingError
from agentcore_kernel.base.events import Event
from agentcore_kernel.base.sequences import SEQUENCE
from agentcore_kernel.client.invoking import invoke
from agentcore_kernel.client.job import Batch
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output import rich
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.overflow import Limits

# A part is sent whole each time that it grows, so a long one is sent less often.
BYTES_A_SECOND = 100_000
LONGEST_TITLE = 200


def prompt_agent(notebook: Notebook, frontend: Frontend, prompt: str, timeout: str | None) -> Reply:
    transcript, limits = Transcript(), Limits.of(notebook.choice.settings.output_limit)
    view = ReplyView(frontend, transcript, limits) if frontend.can_update_displays else PlainView(transcript)

    def draw(batch: Batch) -> list[Event]:
        # What is said of the shell comes before the reply.
        if not batch.events:
            view.tick()
        return batch.events

    try:
        with transcript:
            notebook.runner.follow(
                frontend, lambda client, _: invoke(client, prompt, transcript, timeout), draw
            )
    except OutputCarryingError as error:
        error._is_output_shown = True
        raise
    finally:
        view.finish()
    return transcript.reply()


@dataclass
class _Shown:
    display_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    kind: Kind | None = None
    size: int = 0


class ReplyView:
    """Shows the reply in a cell as it grows. Each part is a display, so an opened fold stays open."""

    def __init__(self, frontend: Frontend, transcript: Transcript, limits: Limits) -> None:
        self._frontend, self._transcript, self._limits = frontend, transcript, limits
        self._shown: dict[Part, _Shown] = {}
        self._room, self._next_draw = limits.size, 0.0

    def tick(self) -> None:
        if time.monotonic() >= self._next_draw:
            self._next_draw = self._draw() / BYTES_A_SECOND + time.monotonic()

    def finish(self) -> None:
        self._draw()
        whole = sum(len(part.data) for part in self._transcript.parts)
        if left_out := whole - (self._limits.size - self._room):
            self._frontend.notify(
                f"{left_out:,} bytes of the reply are left out. `--output-limit 0` shows all of a reply."
            )
        if self._transcript.has_begun:
            line = self._transcript.last_line()
            self._frontend.show(
                {"text/plain": line, "text/html": f'<small style="opacity: 0.7">{line}</small>'}
            )

    def _draw(self) -> int:
        """Returns how many bytes it sent."""
        sent = 0
        for part in self._transcript.parts[: self._limits.displays]:
            shown, kind = self._shown.get(part) or _Shown(), part.kind
            size = min(len(part.data), shown.size + self._room)
            if (size, kind) != (shown.size, shown.kind) and (self._room or shown.kind):
                # The limit may fall inside a character, and JSON can hold half of one.
                text = part.data[:size].decode(errors="replace")
                self._frontend.show(_bundle(part, text), shown.display_id, update=part in self._shown)
                self._room, sent = self._room - (size - shown.size), sent + size
                self._shown[part] = _Shown(shown.display_id, kind, size)
        return sent


def _bundle(part: Part, text: str) -> rich.Bundle:
    text = _printable(text)
    if part.kind is Kind.TEXT:
        return rich.bundle("text/markdown", text.encode())
    if part.kind is Kind.JSON:
        with suppress(ValueError, RecursionError):
            return rich.bundle("application/json", text.encode())
        return {"text/plain": text}
    title = _printable(part.title[:LONGEST_TITLE])
    fold = f"<summary>{html.escape(title)}</summary><pre>{html.escape(text)}</pre>"
    return {
        "text/plain": f"[{title}]\n{text}",
        "text/html": f'<details class="mathjax_ignore">{fold}</details>',
    }


def _printable(text: str) -> str:
    # JSON can hold half of a character, and UTF-8 can't.
    return SEQUENCE.sub("", text).encode(errors="replace").decode()
