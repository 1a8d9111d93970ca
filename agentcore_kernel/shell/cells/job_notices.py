"""Takes bash's "[1]+ Done" lines out of a cell's output. bash/jobs.bash sends the marks."""

import asyncio
import re
from collections.abc import Callable

from agentcore_kernel.base.events import Background
from agentcore_kernel.shell.protocol.marks import NamedMark

# A line that looks like a notice waits this long, with what follows it, for word that no job ended.
HOLD_SECONDS = 0.25
HOLD_BYTES = 4096

_START = re.compile(rb"\[(?:\d+\][-+ ]  [A-Z]|(?:\d+(?:\](?:[-+ ] {0,2})?)?)?\Z)")
# Bash pads the job's state, and prints a compound command on several lines.
_NOTICE = re.compile(
    rb"(\[\d+\][-+ ]  (?!Running|Stopped)[A-Z][\w /-]{22}[^\n]*\n"
    rb"(?:(?:(?: {4}|else\b)[^\n]*\n)++(?:done|fi|esac|\})[^\n]*\n)*"
    rb"(?:\(wd now: [^\n]*\n)?)"
)


class JobNotices:
    def __init__(self, pass_on: Callable[[bytes | Background], None]) -> None:
        self._pass_on = pass_on
        self._held = b""
        self._shell_has_jobs = False
        self._timer: asyncio.TimerHandle | None = None

    def take(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        start = found.start() if (found := _START.search(data)) else len(data)
        if start:
            self.release()
            self._pass_on(data[:start])
        self._held = data[start:]
        if len(self._held) > HOLD_BYTES:
            self.release()
        elif self._held and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(HOLD_SECONDS, self.release, True)

    def take_mark(self, mark: NamedMark) -> None:
        if mark.detail == "changed":
            self.release(has_notices=True)
        else:
            self._shell_has_jobs = True

    def release(self, has_notices: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, b"", None
        for index, part in enumerate(_NOTICE.split(held) if has_notices or self._shell_has_jobs else [held]):
            if part:
                self._pass_on(Background(part) if index % 2 else part)
