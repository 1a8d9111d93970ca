"""One bash on a PTY, with the buffer that a reconnect replays."""

import asyncio
import fcntl
import os
import struct
import subprocess
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from agentcore_kernel.emulator.behaviour import Behaviour

READ_SIZE = 32 * 1024


class Viewer(Protocol):
    def show(self, output: bytes) -> None: ...
    def exited(self, code: int) -> None: ...
    def drop(self, how: str) -> None: ...


class PtyShell:
    def __init__(
        self,
        start: Callable[[int], subprocess.Popen[bytes]],
        behaviour: Behaviour,
        on_exit: Callable[[], object],
    ) -> None:
        """`start` starts the bash on the terminal that it is given."""
        self.viewer: Viewer | None = None
        self.total_dropped = 0
        self._behaviour, self._on_exit = behaviour, on_exit
        self._loop = asyncio.get_running_loop()
        self._recent, self._input = bytearray(), bytearray()
        self._unseen = 0
        self._master, slave = os.openpty()
        try:
            self.process = start(slave)
        except Exception:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        os.set_blocking(self._master, False)
        self.set_flowing(True)
        threading.Thread(target=self._await_exit, daemon=True).start()

    def take_replay(self) -> tuple[bytes, int]:
        """The replay, and how many bytes made while detached it lacks."""
        room, unseen, self._unseen = self._behaviour.replay_bytes, self._unseen, 0
        size = room if self._behaviour.replay == "transcript" else min(room, unseen)
        dropped = max(unseen - room, 0)
        self.total_dropped += dropped
        return bytes(self._recent[max(len(self._recent) - size, 0) :]), dropped

    def set_flowing(self, flowing: bool) -> None:
        if self._master >= 0 and flowing:
            self._loop.add_reader(self._master, self._read)
        elif self._master >= 0:
            self._loop.remove_reader(self._master)

    def write(self, data: bytes = b"") -> None:
        if self._master < 0:
            return
        self._input += data
        with suppress(OSError):
            while self._input:
                del self._input[: os.write(self._master, self._input[:READ_SIZE])]
        if self._input:
            self._loop.add_writer(self._master, self.write)
        else:
            self._loop.remove_writer(self._master)

    def resize(self, columns: int, rows: int) -> None:
        if self._master >= 0:
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def kill(self) -> None:
        self.viewer = None
        self._hang_up()
        self._loop.call_later(0.5, self.process.kill)

    def _hang_up(self) -> None:
        if self._master >= 0:
            self._loop.remove_reader(self._master)
            self._loop.remove_writer(self._master)
            os.close(self._master)
            self._master = -1
            self._on_exit()

    def _read(self) -> None:
        output = b""
        try:
            while len(output) < READ_SIZE and (more := os.read(self._master, READ_SIZE)):
                output += more
        except BlockingIOError:
            pass
        except OSError:
            self.set_flowing(False)
        self._recent += output
        del self._recent[: max(len(self._recent) - self._behaviour.replay_bytes, 0)]
        if not self.viewer:
            self._unseen += len(output)
        elif output:
            self.viewer.show(output)

    def _await_exit(self) -> None:
        code = self.process.wait()
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._finish, code)

    def _finish(self, code: int) -> None:
        for _ in range(4):
            if self._master >= 0:
                self._read()
        self._hang_up()
        if self.viewer:
            self.viewer.exited(code)
