"""Noticing that a command waits for the terminal, and answering it."""

import asyncio
import time

from agentcore_kernel.errors import UsageError
from agentcore_kernel.shell.cells.driver import Gate
from agentcore_kernel.shell.events import Prompt, Sink

# How long output must pause before we look: briefly after an unfinished line, else longer.
PAUSE_AFTER_PROMPT = 0.2
PAUSE_OTHERWISE = 1.2
LONGEST_PAUSE = 2
ECHO_SECONDS = 5
MAX_LINE = 4095
END_OF_FILE = b"\x04"


class Prompter:
    def __init__(self, gate: Gate, sink: Sink) -> None:
        self._gate, self._sink = gate, sink
        self._line = b""
        self._last_activity = time.monotonic()
        self._prompt: Prompt | None = None
        self._reader: list[str] = []
        self._echo = self._held = b""
        self._interrupt_echo = b""
        # Until when an echo may come after other output.
        self._hide_until = 0.0

    def filter(self, data: bytes) -> bytes:
        """Takes the command's output, and returns it without the echo of what we typed."""
        self._last_activity = time.monotonic()
        if self._interrupt_echo == b"^C":
            before, found, after = data.partition(b"^C")
            data = before + after.removeprefix(b"\r\n")
            if found:
                self._interrupt_echo = b"" if after else b"\r\n"
        elif self._interrupt_echo:
            data, self._interrupt_echo = data.removeprefix(b"\r\n"), b""
        if self._echo:
            data = self._without_answer(self.flush() + data)
        _, newline, rest = data[-500:].rpartition(b"\n")
        self._line = rest if newline else (self._line + rest)[-500:]
        return data

    def expect_interrupt(self) -> None:
        """The terminal will echo ^C, and bash may end that line."""
        self._interrupt_echo = b"^C"

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held

    async def watch(self) -> None:
        """Runs until cancelled."""
        looked, pause = 0.0, 0.0
        while True:
            await asyncio.sleep(PAUSE_AFTER_PROMPT / 2)
            activity, now = self._last_activity, time.monotonic()
            if activity > looked:
                pause = PAUSE_AFTER_PROMPT if self._line else PAUSE_OTHERWISE
            if now - max(activity, looked) >= pause and self._gate.online:
                looked, pause = now, min(pause * 1.5, LONGEST_PAUSE)
                reply = await self._find_reader()
                if reply is not None and activity == self._last_activity:
                    self._note(reply.split())

    async def answer(self, prompt: Prompt | None, text: str | None) -> bool:
        """Sends a line, or end of file for None. Fails if `prompt` is given and no longer open."""
        is_hidden = bool(prompt) and "-echo" in self._reader
        # If the wait has just timed out, the terminal would echo a password.
        if is_hidden and self._gate.online and "-echo" not in (await self._find_reader() or "").split():
            self._prompt = None
        if (prompt and prompt is not self._prompt) or not self._gate.online:
            self._prompt = None if prompt is self._prompt else self._prompt
            return False
        data = (text or "").rstrip("\r\n").encode(errors="replace")
        if len(data) > MAX_LINE and "-icanon" not in self._reader:
            self._prompt = None
            raise UsageError(f"A terminal takes at most {MAX_LINE} bytes in a line. Use `%agentcore env`.")
        # A program that wants one key would take the newline as its next.
        one_key = prompt and len(text or "") == 1 and {"read", "-icanon"} <= set(self._reader)
        self._gate.type(END_OF_FILE if text is None else data + (b"" if one_key else b"\n"))
        if data and not is_hidden:
            self._echo = data + (b"" if one_key else b"\r\n")
        self._line, self._prompt, self._last_activity = b"", None, time.monotonic()
        self._hide_until = 0 if prompt else self._last_activity + ECHO_SECONDS
        return True

    async def _find_reader(self) -> str | None:
        gate = self._gate
        return await asyncio.shield(
            gate.control.ask("find_reader", gate.feed.identity, unless=lambda: gate.idle)
        )

    def _without_answer(self, data: bytes) -> bytes:
        echo, answer = self._echo, self._echo.removesuffix(b"\r\n")
        is_open = time.monotonic() < self._hide_until
        if data.startswith(echo) or (is_open and echo in data):
            self._echo = b""
            return data.replace(
                echo, (b"" if data.startswith(echo) else b"[hidden]") + echo[len(answer) :], 1
            )
        if echo.startswith(data):
            self._held = data
            return b""
        self._echo = echo if is_open else b""
        return data

    def _note(self, reader: list[str]) -> None:
        if reader[:1] != self._reader[:1]:
            self._prompt = None
        self._reader = reader
        if reader and not self._prompt:
            self._prompt = Prompt(self._line.decode(errors="replace"), masked="echo" not in reader)
            self._sink(self._prompt)
