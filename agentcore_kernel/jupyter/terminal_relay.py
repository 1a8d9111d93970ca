"""Between a terminal and the page that shows it, be that a cell's widget or JupyterLab's panel.

It lives on the loop thread. Only `obey` may be called from another.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from agentcore_kernel.base import loop
from agentcore_kernel.base.waiting import Observable, ignore
from agentcore_kernel.jupyter.link_view import is_news, link_view
from agentcore_kernel.shell.terminal.screen import Screen
from agentcore_kernel.wire.link_state import LinkState


class TerminalLike(Protocol):
    screen: Screen
    state: Observable[LinkState]

    def type(self, data: bytes) -> None: ...
    def resize(self, columns: int, rows: int) -> None: ...
    def redraw(self) -> None: ...
    def reconnect(self) -> None: ...
    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Page:
    show_output: Callable[[bytes], None]
    show_link: Callable[[dict[str, Any]], None]


class TerminalRelay:
    def __init__(self, terminal: TerminalLike, patience: float, on_abandoned: Callable[[], object]) -> None:
        """`on_abandoned` is called when a page has been awaited for `patience` seconds."""
        self._terminal, self._patience, self._on_abandoned = terminal, patience, on_abandoned
        self._page: Page | None = None
        self._shown: LinkState | None = None
        self._unwatch: Callable[[], None] = ignore
        self._timer: asyncio.TimerHandle | None = None

    def obey(self, message: object) -> None:
        """Takes keys as bytes, or a message from the page."""
        match message:
            case bytes():
                loop.soon(self._terminal.type, message)
            case {"type": "resize", "columns": int(columns), "rows": int(rows)}:
                loop.soon(self._terminal.resize, columns, rows)
            case {"type": "reconnect"}:
                loop.soon(self._terminal.reconnect)
            case {"type": "close"}:
                loop.soon(self._terminal.close)

    def attach(self, page: Page) -> None:
        """The page should start blank, since the history comes first. It replaces any other."""
        self._reset()
        self._page, self._unwatch = page, self._terminal.state.watch(self._show_link)
        self._shown = None
        self._show_link(self._terminal.state.value)
        self._terminal.screen.attach(page.show_output)
        self._terminal.redraw()

    def leave(self, page: Page) -> None:
        if page is self._page:
            self._reset()
            self._terminal.screen.attach(None)
            self.await_page()

    def await_page(self) -> None:
        """The terminal is abandoned unless a page attaches in time."""
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._patience, self._on_abandoned)

    def _show_link(self, state: LinkState) -> None:
        if self._page and (not self._shown or is_news(self._shown, state)):
            self._shown = state
            self._page.show_link(link_view(state))

    def _reset(self) -> None:
        self._unwatch()
        if self._timer:
            self._timer.cancel()
        self._page, self._unwatch, self._timer = None, ignore, None
