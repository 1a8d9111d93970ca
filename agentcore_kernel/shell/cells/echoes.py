"""Keeps the terminal's echo of what we type out of a cell's output."""

import time

LINE_END = b"\r\n"


class Echoes:
    def __init__(self) -> None:
        self._expected = self._held = self._of_interrupt = b""
        # Until when the echo may come after other output.
        self._deadline = 0.0

    def expect(self, echo: bytes, seconds: float = 0) -> None:
        """Without `seconds`, only the very next output counts. The echo's line end stays."""
        if not echo:
            return
        now = time.monotonic()
        # An earlier key's echo may still be on its way.
        self._expected = echo if seconds or now < self._deadline else self._expected + echo
        self._deadline = now + seconds

    def expect_interrupt(self) -> None:
        """The terminal will echo ^C, and bash may end that line."""
        self._of_interrupt = b"^C"

    def remove_from(self, data: bytes) -> bytes:
        if self._of_interrupt == b"^C":
            before, found, after = data.partition(b"^C")
            data = before + after.removeprefix(LINE_END)
            if found:
                self._of_interrupt = b"" if after else LINE_END
        elif self._of_interrupt:
            data, self._of_interrupt = data.removeprefix(LINE_END), b""
        return self._without_answer(self.flush() + data) if self._expected else data

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held

    def _without_answer(self, data: bytes) -> bytes:
        echo, answer = self._expected, self._expected.removesuffix(LINE_END)
        may_come_late = time.monotonic() < self._deadline
        if data.startswith(echo) or (may_come_late and echo in data):
            self._expected = b""
            stand_in = b"" if data.startswith(echo) else b"[hidden]"
            return data.replace(echo, stand_in + echo[len(answer) :], 1)
        if echo.startswith(data):
            self._held = data
            return b""
        self._expected = echo if may_come_late else b""
        return data
