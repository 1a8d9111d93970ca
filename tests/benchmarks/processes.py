"""Processes on a 100 ms link that carries what the service's limits allow."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from agentcore_kernel import Shell
from benchmarks.rig import ROUND_TRIP, BareLink, emulator, medians, peak_growth, report, report_growth

# 250 frames of 32 KB a second.
BANDWIDTH = 8_000_000


@contextmanager
def slow_link(*switches):
    with (
        emulator("--latency", str(ROUND_TRIP), "--bandwidth", str(BANDWIDTH), *switches) as service,
        mock.patch.dict(os.environ, service),
        Shell() as shell,
    ):
        shell.exec("true")
        yield shell


def round_trips():
    with slow_link() as shell:
        report(
            "exec of echo hi, in round trips", *medians(30, lambda: shell.exec("echo hi")), ROUND_TRIP, 1.3
        )
        cat = shell.start("cat")
        echoes = cat.stream()

        def echo():
            cat.send("hi\n")
            next(echoes)

        report("An echo through cat, in round trips", *medians(30, echo), ROUND_TRIP, 1.2)


def throughput():
    data = os.urandom(100_000_000)
    Path("data").write_bytes(data)
    path = Path("data").resolve()
    with slow_link() as shell:
        bare = BareLink()
        with bare.socket:
            times = medians(
                1,
                lambda: shell.exec("cat >/dev/null", input=data, check=True),
                lambda: bare.upload(data, "/dev/null"),
            )
            report("100 MB into a process, against base64 on the bare link", *times, most=1.3)
            times = medians(1, lambda: shell.exec(f"cat {path}", text=False), lambda: bare.download(path))
            report("100 MB out of one", *times, most=1.3)


def memory():
    with Shell() as shell:
        shell.exec("true")
        with peak_growth() as growth:
            size = sum(map(len, shell.start("head -c 2GB /dev/zero", text=False).stream()))
    assert size == 2_000_000_000
    report_growth("Growth of peak memory while streaming 2 GB", growth())
