"""The user's own terminal, as a source of raw keys. It lives on the loop thread."""

import asyncio
import os
import signal
import termios
import tty
from collections.abc import Callable
from contextlib import suppress

STDIN = 0


class Keyboard:
    def __init__(self, on_keys: Callable[[bytes], None]) -> None:
        self.is_taken = False
        self._on_keys, self._modes = on_keys, termios.tcgetattr(STDIN)

    def take(self) -> None:
        self.is_taken = True
        tty.setraw(STDIN, termios.TCSANOW)
        asyncio.get_running_loop().add_reader(STDIN, self._read)

    def take_again(self) -> None:
        """While we were suspended, the local shell has put its own modes back."""
        if self.is_taken:
            self.take()

    def give_back(self) -> None:
        with suppress(termios.error):
            if self.is_taken:
                self.is_taken = False
                asyncio.get_running_loop().remove_reader(STDIN)
                termios.tcsetattr(STDIN, termios.TCSANOW, self._modes)
            # Keys that were meant for the VM must not reach the local shell.
            termios.tcflush(STDIN, termios.TCIFLUSH)

    def _read(self) -> None:
        with suppress(OSError):
            if keys := os.read(STDIN, 65536):
                return self._on_keys(keys)
        # The window has gone, and only its foreground's leader is sure to be told.
        self.give_back()
        os.kill(os.getpid(), signal.SIGHUP)
