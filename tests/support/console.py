"""A user's terminal window, with a command running in it."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time

import pyte


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Console:
    def __init__(self, *command, size=(100, 30)):
        self._ours, self._theirs = os.openpty()
        self.screen = pyte.HistoryScreen(*size, history=100_000)
        self.bytes, self._stream, self._drawn = bytearray(), pyte.ByteStream(self.screen), 0
        self.resize(*size)
        self._first_modes = self.modes
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], self._theirs)
        self.process = subprocess.Popen(command, start_new_session=True, preexec_fn=_take_terminal, **ends)

    @property
    def modes(self):
        return termios.tcgetattr(self._theirs)

    @property
    def text(self):
        """What the window shows now."""
        self._stream.feed(bytes(self.bytes[self._drawn :]))
        self._drawn = len(self.bytes)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    @property
    def has_unread_keys(self):
        return bool(select.select([self._theirs], [], [], 0)[0])

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting, after {bytes(self.bytes[-2000:])}"
            self._read(0.02)

    def expect(self, text):
        self.until(lambda: text.encode() in self.bytes)

    def run(self, command):
        """Types a line at a shell, and waits for it to end."""
        mark = len(self.bytes)
        self.type(f"{command}; echo ended$(({mark}))\r")
        self.expect(f"ended{mark}\r")

    def wait(self):
        """Returns the exit code, having checked that the terminal's modes are as they were."""
        self.until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        assert self.modes == self._first_modes
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def _read(self, seconds):
        if is_ready := select.select([self._ours], [], [], seconds)[0]:
            self.bytes += os.read(self._ours, 65536)
        return is_ready
