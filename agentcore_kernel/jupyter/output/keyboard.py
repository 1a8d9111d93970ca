"""Jupyter's input box, without blocking: the command may end before the user answers."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import zmq

from agentcore_kernel.base import loop

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Box:
    """`id` is that of its request, and `page` that of the client which shows it."""

    id: str
    page: str
    text: str
    masked: bool
    open: bool = True


class Boxes:
    """Tells JupyterLab's plugin of the newest box. It removes a stale one, and stands in for a lost one."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._newest: Box | None = None
        # An answer that came through the plugin, with its box's id.
        self.relayed: deque[tuple[str, str]] = deque(maxlen=1)

    def announce(self, box: Box | None = None) -> None:
        """For the loop thread. It uses no comm, since a page can't open one while Python is busy."""
        self._newest = box or self._newest
        if self._newest:
            self._kernel.session.send(self._kernel.iopub_socket, "agentcore_box", asdict(self._newest))


class Keyboard:
    def __init__(self, kernel: Any, boxes: Boxes) -> None:
        self._session, self._socket, self._boxes = kernel.session, kernel.stdin_socket, boxes
        self._parent, self._ident = kernel.get_parent("shell"), kernel._parent_ident["shell"]
        self._box: Box | None = None

    @property
    def has_asked(self) -> bool:
        return self._box is not None

    def ask(self, prompt: str, masked: bool, default: str = "") -> None:
        """JupyterLab's plugin puts `default` into the box. Other front ends show it only in the prompt."""
        prompt += f"[{default}] " if default else ""
        while self._socket.poll(0):
            self._socket.recv_multipart()
        content = {"prompt": prompt, "password": masked}
        message = self._session.send(
            self._socket,
            "input_request",
            content,
            self._parent,
            ident=self._ident,
            metadata={"agentcore_default": default},
        )
        self._publish(Box(message["header"]["msg_id"], self._parent["header"]["session"], prompt, masked))

    def answer(self) -> str | None:
        """The answer to the newest box, once it has come."""
        if self._box and (text := self._receive(self._box.id)) is not None:
            self.withdraw()
            return text
        return None

    def ask_secret(self, prompt: str, is_wanted: Callable[[], object]) -> str | None:
        """Blocks until the answer comes, or is no longer wanted."""
        self.ask(prompt, masked=True)
        try:
            while (answer := self.answer()) is None and is_wanted():
                time.sleep(POLL_SECONDS)
        finally:
            self.withdraw()
        return answer

    def withdraw(self) -> None:
        if self._box and self._box.open:
            self._publish(replace(self._box, open=False))

    def _receive(self, asked: str) -> str | None:
        while self._socket.poll(0):
            _, reply = self._session.recv(self._socket, zmq.NOBLOCK)
            parent = reply["parent_header"] if reply else {}
            if reply and (parent.get("msg_type") != "input_request" or parent["msg_id"] == asked):
                return str(reply["content"].get("value", ""))
        box, text = self._boxes.relayed.pop() if self._boxes.relayed else ("", "")
        return text if box == asked else None

    def _publish(self, box: Box) -> None:
        self._box = box
        loop.soon(self._boxes.announce, box)
