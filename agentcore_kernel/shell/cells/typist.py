"""Typing into a cell's terminal, with an eye on what it shows and on who reads it."""

import re
import time

from agentcore_kernel.base.sequences import SEQUENCE, plain
from agentcore_kernel.base.waiting import Changes
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.cells.echoes import LINE_END, Echoes
from agentcore_kernel.shell.cells.readers import NoReader, Reader

# How long a reader may be awake, and still come back to its wait.
AWAKE_SECONDS = 0.35
ECHO_SECONDS = 5
# Each key that is typed by itself costs a round trip. Bash's `read -n` is the likeliest to count them.
KEYS_ONE_BY_ONE, KEYS_FOR_BASH = 16, 128
KEPT_BYTES = 4096
END_OF_FILE, ERASE_LINE, UNDO = "\x04", "\x15", "\x1f"
# What readline writes when a line ends at the right margin, or when a wide character would cross it.
_MARGIN = re.compile(r" \r\Z| \x1b\[K(?=[^\x00-\x7f])")


class Typist:
    def __init__(self, driver: Driver) -> None:
        self.echoes, self.changes = Echoes(), Changes()
        self.reader: Reader | NoReader = NoReader()
        # The wait that has had keys, and may not show that yet.
        self.answered: Reader | NoReader | None = None
        # The count of output bytes, that count when the last exchange ended, and the last of them.
        self.place, self.acted_at, self.recent = 0, 0, b""
        self.last_activity = time.monotonic()
        self._driver = driver
        # While it is set, it takes what a line editor draws for keys of our own.
        self._drawn: bytearray | None = None

    @property
    def fresh_output(self) -> str:
        """Since the last exchange."""
        count = self.place - self.acted_at
        return self.recent[-count:].decode(errors="replace") if count else ""

    @property
    def line(self) -> str:
        return plain(_MARGIN.sub("", self.fresh_output.rpartition("\n")[2]))

    def filter(self, data: bytes) -> bytes:
        """Takes the command's output, and returns it without the echo of what we typed."""
        if self._drawn is not None and len(self._drawn) < KEPT_BYTES:
            self._drawn += data
            return b""
        data = self.echoes.remove_from(data)
        self.place += len(data)
        self.recent = (self.recent + data[-KEPT_BYTES:])[-KEPT_BYTES:]
        self.last_activity = time.monotonic()
        return data

    async def edit(self, keys: str, reader: Reader) -> tuple[Reader | None, str, str]:
        """Types keys of our own into a line editor, which is returned if it still waits.

        With it come the end of the line that it drew again, and any other text that came meanwhile.
        """
        drawn = self._drawn = bytearray()
        try:
            self._driver.type(keys.encode())
            after = await self._await_reading(reader)
        finally:
            self._drawn = None
        text, line = _MARGIN.sub("", drawn.decode(errors="replace")), self.line
        # It erases before it draws.
        last = plain(text.rpartition("\x1b[K")[2])
        redrawn = next(line[start:] for start in range(len(line) + 1) if last.endswith(line[start:]))
        other = SEQUENCE.sub("", text).removesuffix(redrawn)
        waiting = after if isinstance(after, Reader) and after.waits_as(reader) else None
        return waiting, redrawn, "" if other.strip() in line else other

    async def answer(self, text: str, reader: Reader) -> None:
        """A reader may want only so many keys, as `read -n1` does, and the rest would go to the next."""
        if reader.modes.is_line_editors and text != END_OF_FILE:
            # After text, that key would only delete.
            text = text.removesuffix(END_OF_FILE)
        for key in text.removesuffix(END_OF_FILE)[: _count_single_keys(reader)]:
            data, text = key.encode(errors="replace"), text[1:]
            self._type(data, echo=data if _echoes(reader) else b"")
            after = await self._await_reading(reader)
            if isinstance(after, NoReader) or not self._wants_more(reader, after):
                return
            if after.read == reader.read:
                break
            reader = after
        self.type_line(text, reader)

    def type_line(self, text: str, reader: Reader | None) -> None:
        data, wait = text.removesuffix(END_OF_FILE).encode(errors="replace"), 0 if reader else ECHO_SECONDS
        echo = data if not reader or _echoes(reader) else b""
        if text.endswith(END_OF_FILE):
            # After text, the first only ends that.
            self._type(data + END_OF_FILE.encode() * (1 + bool(data)), echo, wait)
        else:
            self._type(data + (reader.modes.enter_key if reader else b"\n"), echo and echo + LINE_END, wait)

    async def _await_reading(self, reader: Reader) -> Reader | NoReader:
        """What waits once `reader` has taken the keys that were just typed."""

        def has_read() -> bool:
            after = self.reader
            return isinstance(after, Reader) and (after.read != reader.read or not after.waits_as(reader))

        await self._driver.link.round_trip(unless=has_read)
        await self.changes.until(has_read, AWAKE_SECONDS)
        return self.reader

    def _wants_more(self, before: Reader, after: Reader) -> bool:
        # Some programs answer each key of a password with a star.
        is_quiet = after.written == before.written or not SEQUENCE.sub("", self.fresh_output).strip("*•● ")
        return after.waits_as(before) and is_quiet

    def _type(self, data: bytes, echo: bytes, seconds: float = 0) -> None:
        self.echoes.expect(echo, seconds)
        self.acted_at, self.last_activity, self.answered = self.place, time.monotonic(), self.reader
        self._driver.type(data)


def _count_single_keys(reader: Reader) -> int:
    if reader.modes.takes_lines or reader.wait == "poll" or reader.is_relay:
        return 0
    return 1 if reader.modes.is_line_editors else KEYS_FOR_BASH if reader.is_bash else KEYS_ONE_BY_ONE


def _echoes(reader: Reader) -> bool:
    """Whether an echo may come, from the terminal or from the program."""
    return reader.modes.is_line_editors or not reader.modes.hides_typing
