"""Where one cell's output goes and its answers come from. Usable from a worker thread."""

import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import zmq

from agentcore_kernel.jupyter.output.rich import Bundle

# The server drops what exceeds 3 MB of serialized stream text, or 3000 messages, in any 3 s.
WINDOW_SECONDS = 3.3
WINDOW_COST = 2_400_000
MESSAGE_COST = 1500
MESSAGE_CHARACTERS = 100_000


class Keyboard:
    """Jupyter's input box, without blocking: the command may end before the user answers."""

    def __init__(self, kernel: Any) -> None:
        self._session, self._socket = kernel.session, kernel.stdin_socket
        self._parent, self._ident = kernel.get_parent("shell"), kernel._parent_ident["shell"]
        self._asked = ""

    def ask(self, prompt: str, masked: bool) -> None:
        while self._socket.poll(0):
            self._socket.recv_multipart()
        content = {"prompt": prompt, "password": masked}
        message = self._session.send(self._socket, "input_request", content, self._parent, ident=self._ident)
        self._asked = message["header"]["msg_id"]

    def answer(self) -> str | None:
        while self._socket.poll(0):
            _, reply = self._session.recv(self._socket, zmq.NOBLOCK)
            parent = reply["parent_header"] if reply else {}
            if reply and (parent.get("msg_type") != "input_request" or parent["msg_id"] == self._asked):
                return str(reply["content"].get("value", ""))
        return None


class Frontend(ABC):
    def __init__(self, keyboard: Keyboard | None) -> None:
        self.keyboard, self.paced = keyboard, True
        self._sent: deque[tuple[float, int]] = deque()
        self._cost = 0

    def write(self, name: str, text: str) -> None:
        for start in range(0, len(text), MESSAGE_CHARACTERS):
            part = text[start : start + MESSAGE_CHARACTERS]
            escaped = sum(map(part.count, '\n\r\t\b"\\')) + 5 * part.count("\x1b")
            self._pace(len(part.encode(errors="replace")) + escaped)
            self._write(name, part)

    def show(self, data: Bundle, display_id: str | None = None, update: bool = False) -> None:
        self._pace(0)
        self._show(data, {"display_id": display_id} if display_id else {}, update)

    @abstractmethod
    def _write(self, name: str, text: str) -> None: ...

    @abstractmethod
    def _show(self, data: Bundle, transient: dict[str, str], update: bool) -> None: ...

    def _pace(self, size: int) -> None:
        if self.paced:
            self._cost += size + MESSAGE_COST
            while self._cost > WINDOW_COST:
                sent, cost = self._sent.popleft()
                time.sleep(max(sent + WINDOW_SECONDS - time.monotonic(), 0))
                self._cost -= cost
            self._sent.append((time.monotonic(), size + MESSAGE_COST))


class KernelFrontend(Frontend):
    def __init__(self, kernel: Any, allow_stdin: bool, silent: bool) -> None:
        super().__init__(Keyboard(kernel) if allow_stdin else None)
        self._kernel, self._parent, self._silent = kernel, kernel.get_parent("shell"), silent

    def send(self, kind: str, content: dict[str, Any]) -> None:
        if not self._silent:
            self._kernel.session.send(self._kernel.iopub_socket, kind, content, self._parent)

    def _write(self, name: str, text: str) -> None:
        self.send("stream", {"name": name, "text": text})

    def _show(self, data: Bundle, transient: dict[str, str], update: bool) -> None:
        kind = "update_display_data" if update else "display_data"
        self.send(kind, {"data": data, "metadata": {}, "transient": transient})


class PythonFrontend(Frontend):
    """Goes through IPython, so that %%capture and Output widgets see it."""

    def __init__(self, ipython: Any) -> None:
        kernel = getattr(ipython, "kernel", None)
        super().__init__(Keyboard(kernel) if kernel and kernel._allow_stdin else None)
        self._ipython = ipython

    def _write(self, name: str, text: str) -> None:
        print(text, end="", file=getattr(sys, name), flush=True)

    def _show(self, data: Bundle, transient: dict[str, str], update: bool) -> None:
        self._ipython.display_pub.publish(data, transient=transient, update=update)
