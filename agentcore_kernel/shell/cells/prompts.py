"""Noticing that a command waits for the terminal, and answering it."""

import asyncio
import time
from contextlib import suppress

from agentcore_kernel.errors import UsageError
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import Echo, Reader
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.events import Prompt, Sink

# How long output must pause before we look: briefly after an unfinished line, else longer.
PAUSE_AFTER_PROMPT = 0.2
PAUSE_OTHERWISE = 1.2
LONGEST_PAUSE = 2
ECHO_SECONDS = 5
MAX_LINE = 4095
END_OF_FILE = b"\x04"


class Prompter:
    def __init__(self, driver: Driver, sink: Sink) -> None:
        self._driver, self._sink = driver, sink
        self._line = b""
        self._last_activity = time.monotonic()
        self._prompt: Prompt | None = None
        self._reader: Reader | None = None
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
            if now - max(activity, looked) >= pause and self._may_look():
                looked, pause = now, min(pause * 1.5, LONGEST_PAUSE)
                with suppress(NoAnswerError):
                    reader = await self._find_reader()
                    if reader and not self._prompt:
                        # The helper has a link of its own, and may be ahead of the prompt's text.
                        await self._driver.link.round_trip()
                    if activity == self._last_activity and self._may_look():
                        self._note(reader)

    async def answer(self, prompt: Prompt | None, text: str | None) -> bool:
        """Sends a line, or end of file for None. Fails if `prompt` is given and no longer open."""
        driver, reader = self._driver, self._reader
        is_hidden = bool(prompt and reader and reader.echo is Echo.OFF)
        # If the wait has just timed out, the terminal would echo a password.
        if is_hidden and driver.is_online and not await self._is_echo_off():
            self._prompt = None
        if (prompt and prompt is not self._prompt) or not driver.is_online:
            self._prompt = None if prompt is self._prompt else self._prompt
            return False
        data = (text or "").rstrip("\r\n").encode(errors="replace")
        if len(data) > MAX_LINE and (not reader or reader.takes_lines):
            self._prompt = None
            raise UsageError(f"A terminal takes at most {MAX_LINE} bytes in a line. Use `%agentcore env`.")
        # A program that wants one key would take the newline as its next.
        one_key = prompt and len(text or "") == 1 and reader and reader.is_in_read and not reader.takes_lines
        driver.type(END_OF_FILE if text is None else data + (b"" if one_key else b"\n"))
        if data and not is_hidden:
            self._echo = data + (b"" if one_key else b"\r\n")
        self._line, self._prompt, self._last_activity = b"", None, time.monotonic()
        self._hide_until = 0 if prompt else self._last_activity + ECHO_SECONDS
        return True

    def _may_look(self) -> bool:
        driver = self._driver
        return driver.is_online and driver.protocol.is_started and not driver.link.is_held

    async def _find_reader(self) -> Reader | None:
        driver = self._driver
        return await driver.host.helper.find_reader(
            driver.output.identity, unless=lambda: not self._may_look()
        )

    async def _is_echo_off(self) -> bool:
        with suppress(NoAnswerError):
            reader = await self._find_reader()
            return bool(reader and reader.echo is Echo.OFF)
        return False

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

    def _note(self, reader: Reader | None) -> None:
        if not (reader and self._reader and reader.process == self._reader.process):
            self._prompt = None
        self._reader = reader
        if reader and not self._prompt:
            self._prompt = Prompt(self._line.decode(errors="replace"), masked=reader.echo is not Echo.ON)
            self._sink(self._prompt)
