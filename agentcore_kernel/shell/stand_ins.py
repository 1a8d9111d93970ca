"""Runs on the VM, in place of the `script` and `split` that its image lacks. bash/journal.bash starts it.

It takes their command lines as that file writes them. The VM's Python may be as old as 3.6.
"""

import fcntl
import getopt
import itertools
import os
import select
import signal
import subprocess
import sys
import termios
import tty
from contextlib import suppress

BLOCK = 65536


def script(command: str, log_path: str) -> int:
    """Runs the command on a terminal of its own, and logs all that this shows."""
    log = os.open(log_path, os.O_WRONLY)
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    # We keep the slave open, so that reading the master never fails.
    master, slave = os.openpty()
    os.set_blocking(master, False)

    def copy_size(*_: object) -> None:
        fcntl.ioctl(master, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGWINCH, copy_size)
    copy_size()
    termios.tcsetattr(slave, termios.TCSANOW, termios.tcgetattr(0))
    tty.setraw(0, termios.TCSANOW)
    child = subprocess.Popen(
        [os.environ["SHELL"], "-c", command],
        env=given_environment(),
        stdin=slave,
        stdout=slave,
        stderr=slave,
        close_fds=False,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    keys = b""
    while True:
        has_ended = child.poll() is not None
        readable, writable, _ = select.select(
            [master, woken] if keys else [master, woken, 0],
            [master] if keys else [],
            [],
            0 if has_ended else None,
        )
        if master in readable:
            shown = os.read(master, BLOCK)
            write_all(log, shown)
            write_all(1, shown)
        elif has_ended:
            return child.returncode if child.returncode >= 0 else 128 - child.returncode
        if woken in readable:
            os.read(woken, BLOCK)
        if writable:
            with suppress(BlockingIOError):
                keys = keys[os.write(master, keys) :]
        if 0 in readable:
            keys = os.read(0, BLOCK)
            if not keys:
                return 128 + signal.SIGHUP


def split(*arguments: str) -> int:
    """Pipes each segment of its input to the filter, as the bytes come."""
    pairs, (_, prefix) = getopt.getopt(list(arguments), "b:da:", ["filter="])
    options = dict(pairs)
    for number in itertools.count():
        data, left = os.read(0, BLOCK), int(options["-b"].rstrip("M")) * 2**20
        if not data:
            break
        with subprocess.Popen(
            [os.environ["SHELL"], "-c", options["--filter"]],
            env=dict(given_environment(), FILE=prefix + str(number).zfill(int(options["-a"]))),
            stdin=subprocess.PIPE,
        ) as child:
            assert child.stdin
            while data:
                with suppress(BrokenPipeError):
                    write_all(child.stdin.fileno(), data)
                left -= len(data)
                data = os.read(0, min(left, BLOCK)) if left else b""
    return 0


def given_environment() -> "dict[str, str]":
    """Python adds a locale to os.environ."""
    with open("/proc/self/environ", "rb") as file:
        pairs = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry]
    return {name: value for name, _, value in pairs}


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def take_name(name: str) -> None:
    """The helper knows `script` by its name. And `pkill -f python` must not end the shell."""
    with open("/proc/self/comm", "w") as comm, open("/proc/self/stat") as stat:
        comm.write(name)
        first, end = map(int, stat.read().split()[47:49])
    # Some sandboxes forbid this.
    with suppress(OSError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(first)
        memory.write(name.encode().ljust(end - first, b"\0"))


def main(name: str, *arguments: str) -> int:
    take_name(name)
    if name == "script":
        return script(*arguments[-2:])
    if name == "split":
        return split(*arguments)
    assert name == "trial"
    os.openpty()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
