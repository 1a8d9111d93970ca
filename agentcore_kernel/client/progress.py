"""A transfer's progress, on a terminal."""

import sys
from typing import Any

from agentcore_kernel.base.events import Progress

# A transfer that is quicker than this gets no bar.
PATIENCE_SECONDS = 0.25


class TerminalBar:
    """It shows nothing unless stderr is a terminal."""

    def __init__(self, is_wanted: bool = True) -> None:
        self._is_wanted = is_wanted
        self._bar: Any = None

    def show(self, progress: Progress) -> None:
        if not (self._is_wanted and sys.stderr and sys.stderr.isatty()):
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(unit="B", unit_scale=True, delay=PATIENCE_SECONDS)
        self._bar.total = max(progress.total, progress.done)
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
