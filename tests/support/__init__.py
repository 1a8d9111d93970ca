"""What the tests and the benchmarks share."""

import base64
import os
import random
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from agentcore_kernel import Shell
from support import forks

ROOT = Path(__file__).parents[2]
# Emulated VMs share /proc, where tests that run side by side would find each other's named shells.
SESSION = f"session-{os.getpid():025}"
IMAGES = {
    "full": {},
    "bare": {"bare_image": True},
    "busybox": {"busybox": "busybox"},
    "busybox-python": {"busybox": "busybox", "extra_tools": ["python3"]},
    "user": {"unprivileged": True},
    "user-no-journal": {"unprivileged": True},
} | {f"bash-{path.parents[1].name}": {"bash": str(path)} for path in sorted(ROOT.glob(".bashes/*/bin/bash"))}


def eventually(condition, seconds=30):
    """Waits for a condition to hold, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def noise(length):
    """Text that no compression makes small."""
    return base64.b64encode(random.Random(0).randbytes(length))[:length].decode()


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def works(**settings):
    with Shell(**settings) as shell:
        return shell.run("echo $((6 * 7))").output == "42\n"


def hurried(shell, **timing):
    shell._client.timing = replace(shell._client.timing, **timing)
    return shell


def cli(*arguments, exit_code=0):
    """Runs the command in a process of its own, and returns all that it said."""
    code, said = forks.run(arguments)
    assert code == exit_code, said
    return said


def program(code, **options):
    """A script of a user's, in a process group of its own. Its last line need not be indented."""
    *body, last = code.split("\n")
    lines = ["import os; from agentcore_kernel import *", textwrap.dedent("\n".join(body)), last.strip()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", "\n".join(lines)], start_new_session=True, **pipes | options
    )


def watchdogs(pid):
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            found += [child] * "".join(child.cmdline()).endswith("watchdog_process.py")
    return found
