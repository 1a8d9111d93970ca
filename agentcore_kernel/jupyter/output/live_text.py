"""A display that is rewritten in place."""

import time
import uuid

from agentcore_kernel.jupyter.output.frontend import Frontend

TICK_SECONDS = 0.25


class LiveText:
    def __init__(self, frontend: Frontend) -> None:
        self._frontend, self._id, self._text = frontend, "", ""
        self._shown_at = time.monotonic()

    def set(self, text: str, patience: float = TICK_SECONDS) -> None:
        """Does nothing until `patience` seconds after the last change."""
        if text != self._text and time.monotonic() - self._shown_at >= patience:
            update, self._id = bool(self._id), self._id or uuid.uuid4().hex
            self._frontend.show({"text/plain": text}, self._id, update)
            self._text, self._shown_at = text, time.monotonic()

    def clear(self) -> None:
        self.set("", 0)
