"""Much output."""

import os
import re
from functools import partial
from pathlib import Path

from benchmarks.rig import BareLink, kernel, medians, report, report_growth, timed


def seq():
    bare = BareLink()
    with kernel() as ours, kernel(env=os.environ | {"AGENTCORE_JOURNAL": "off"}) as lean, bare.socket:
        works = (partial(work, "seq 1000000") for work in (ours.out, lean.out, bare.run))
        usual, without_journal, theirs = medians(9, *works)
    report("seq 1000000, against the bare WebSocket", usual, theirs, most=1.3)
    report("  with the journal off", without_journal, theirs, most=1.3)


def memory():
    with kernel() as ours:
        status = Path(f"/proc/{ours.manager.provisioner.pid}/status")

        def peak():
            return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024

        def flood(size):
            reply = ours.start(f"yes {'x' * 999} | head -c {size}")
            ours.until(reply, lambda: reply.content and reply.idle, 3600)
            assert reply.status == "ok"

        ours.out("echo hi")
        before, times = peak(), []
        for size in ("200MB", "2GB"):
            times.append(timed(lambda: flood(size)))
            report_growth(f"Growth of peak memory over {size} of output", peak() - before)
    report("Time for 2GB, against ten times that for 200MB", times[1], times[0] * 10, most=1.2)
