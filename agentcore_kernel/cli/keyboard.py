"""The user's own terminal, as a source of raw keys. It lives on the loop thread."""

import asyncio
import os
import termios
import tty
from collections.abc import Callable
from contextlib import suppress

STDIN = 0


class Keyboard:
    def __init__(self, on_keys: Callable[[bytes], None]) -> None:
        """No keys at all mean that the terminal has gone."""
        self.is_taken = False
        self._on_keys, self._modes = on_keys, termios.tcgetattr(STDIN)

    def take(self) -> None:
        self.is_taken = True
        tty.setraw(STDIN, termios.TCSANOW)
        asyncio.get_running_loop().add_reader(STDIN, self._read)

    def give_back(self) -> None:
        if self.is_taken:
            self.is_taken = False
            asyncio.get_running_loop().remove_reader(STDIN)
            with suppress(termios.error):
                termios.tcsetattr(STDIN, termios.TCSANOW, self._modes)
                # Keys that were meant for the VM must not reach the local shell.
                termios.tcflush(STDIN, termios.TCIFLUSH)

    def _read(self) -> None:
        keys = b""
        with suppress(OSError):
            keys = os.read(STDIN, 65536)
        if not keys:
            self.give_back()
        self._on_keys(keys)
