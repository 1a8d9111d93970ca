"""One bash on a PTY, with the buffer that a reconnect replays."""

import asyncio
import fcntl
import os
import signal
import struct
import subprocess
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from pwd import struct_passwd
from typing import Protocol

from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.processes import Mark

READ_SIZE = 32 * 1024


class Viewer(Protocol):
    def show(self, output: bytes) -> None: ...
    def exited(self, code: int) -> None: ...
    def drop(self, how: str) -> None: ...


class PtyShell:
    def __init__(
        self,
        bash: str,
        env: dict[str, str],
        user: struct_passwd | None,
        behaviour: Behaviour,
        mark: Mark,
        on_exit: Callable[[], object],
    ) -> None:
        self.viewer: Viewer | None = None
        self.total_dropped = 0
        self._behaviour, self._on_exit = behaviour, on_exit
        self._loop = asyncio.get_running_loop()
        self._recent, self._input = bytearray(), bytearray()
        self._unseen = 0
        self._master, slave = os.openpty()
        if behaviour.unprivileged and not user:
            # Only root can give a terminal away, and this has the same effect.
            os.fchmod(slave, 0)
        try:
            self.process = subprocess.Popen(
                [bash, "--login"],
                stdin=slave,
                stdout=slave,
                stderr=slave,
                cwd=env["HOME"] if behaviour.start_at_home else "/",
                env=env,
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=[] if user else None,
                start_new_session=True,
                preexec_fn=lambda: _take_terminal(mark),
            )
        except OSError:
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

    def _read(self) -> bool:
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
        return bool(output)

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


def _take_terminal(mark: Mark) -> None:
    mark.put_on()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # Whoever started the emulator may ignore these, and bash could not undo that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
