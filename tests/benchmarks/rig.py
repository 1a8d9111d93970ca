"""What the benchmarks share."""

import base64
import os
import re
import shlex
import statistics
import subprocess
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from websockets.sync.client import connect

from agentcore_kernel.wire.address import SESSION_HEADER
from support.kernels import Kernel

ROUND_TRIP = 0.1
FRAME, FRAMES_PER_SECOND = 31_999, 240


@contextmanager
def emulator(*switches):
    """In a process of its own. Yields the variables that lead to it."""
    with subprocess.Popen(["agentcore-kernel", "emulator", *switches], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            lines = Path(process.stdout.readline().split()[1].decode()).read_text().splitlines()
            yield dict(shlex.split(line)[1].split("=", 1) for line in lines)
        finally:
            process.terminate()


def kernel(name="agentcore-bash", **options):
    return closing(Kernel(name, stderr=subprocess.DEVNULL, **options))


def medians(rounds, *works):
    """Each work's median time. They take turns, so that noise falls on all alike."""
    times = [[timed(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report(work, ours, theirs, most=None, least=None):
    ratio = ours / theirs if most else theirs / ours
    target, met = (f"<= {most}", ratio <= most) if most else (f">= {least}", ratio >= least)
    times = f"{ours * 1000:.1f} ms against {theirs * 1000:.1f} ms"
    print(f"{work:52} {ratio:6.2f}x  {target:8} {'met' if met else 'MISSED':7} {times}", flush=True)


def report_growth(work, megabytes):
    print(f"{work:52} {megabytes:4.0f} MB  < 50     {'met' if megabytes < 50 else 'MISSED'}", flush=True)


@contextmanager
def peak_growth():
    """Yields a function that gives, after the block, how many megabytes this process's peak grew in it."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    # This makes the peak start again from the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    yield lambda: after - before
    after = peak()


class BareLink:
    """A WebSocket to a shell, with nothing of ours on top."""

    def __init__(self):
        env = os.environ
        path = f"/runtimes/{quote(env['AGENTCORE_TARGET'], safe='')}/ws/shells"
        headers = {
            "Authorization": f"Bearer {env['EMULATOR_BEARER_TOKEN']}",
            SESSION_HEADER: str(uuid.uuid4()),
        }
        url = env["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"].replace("http", "ws") + path
        self.socket = connect(url, additional_headers=headers, compression=None)
        self.run("cd; stty -echo")

    def run(self, command, keep=lambda frame: None):
        self.start(command)
        self.drain(keep)

    def upload(self, data, path):
        encoded = base64.encodebytes(data) + b"\x04"
        self.start(f"base64 -d >{path}")
        began = time.monotonic() + 0.1
        for count, start in enumerate(range(0, len(encoded), FRAME)):
            time.sleep(max(began + count / FRAMES_PER_SECOND - time.monotonic(), 0))
            self.socket.send(b"\0" + encoded[start : start + FRAME])
        self.drain()

    def download(self, path):
        frames = []
        self.run(f"printf '<'; base64 -w0 {path}", frames.append)
        return base64.b64decode(b"".join(frames).rpartition(b"<")[2].partition(b"@")[0])

    def start(self, command):
        self.socket.send(b"\0" + command.encode() + b"; echo @$((6 * 7))@\n")

    def drain(self, keep=lambda frame: None):
        tail = b""
        while b"@42@" not in tail:
            keep(frame := self.socket.recv()[1:])
            tail = tail[-4:] + frame[-200:]
