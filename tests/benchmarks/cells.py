"""How long a cell takes."""

import os
import re
import statistics
import subprocess
import sys
import time

from benchmarks.rig import ROUND_TRIP, emulator, kernel, medians, report
from support import ROOT, noise


def echo():
    subprocess.run([sys.executable, "-m", "bash_kernel.install", "--user"], check=True, capture_output=True)
    with kernel() as ours, kernel("python3") as python, kernel("bash") as peer:
        works = (lambda: ours.out("echo hi"), lambda: python.out("print(1)"), lambda: peer.out("echo hi"))
        mine, pythons = medians(300, *works[:2])
        report("echo hi, against the Python kernel's print(1)", mine, pythons, most=1.5)
        times = medians(300, lambda: ours.out("a=1\nb=2\necho $a$b"), works[1])
        report("Three lines, against the same", *times, most=2)
        report("echo hi, times faster than bash_kernel", mine, *medians(50, works[2]), least=12)


def slow_link():
    with emulator("--latency", str(ROUND_TRIP)) as service, kernel(env=os.environ | service) as ours:
        report(
            "A cell on a 100 ms link, in round trips",
            *medians(30, lambda: ours.out("echo hi")),
            ROUND_TRIP,
            most=1.1,
        )


def box():
    with emulator("--latency", str(ROUND_TRIP)) as service, kernel(env=os.environ | service) as ours:
        delays = []
        for lap in range(15):
            # The pause moves the wait's start about between the feeder's looks.
            reply = ours.start(f"sleep 0.{100 + lap * 7}; echo $EPOCHREALTIME Password:; read -s")
            ours.until(reply, lambda: reply.prompts)
            came = time.time()
            delays.append(came - float(ours.finish(reply, ["x"]).stdout.split()[0]))
    report("The slowest input box, against 0.3 s and a round trip", max(delays), 0.3 + ROUND_TRIP, most=1)


def large_cell():
    source = "".join(path.read_text() for path in sorted((ROOT / "agentcore_kernel").rglob("*.py")))
    texts = {
        "one line repeated": ("x" * 79 + "\n") * 12_500,
        "source code": (source * 2)[:1_000_000],
        "random text": re.sub("(.{79})", "\\1\n", noise(987_500)),
    }
    with kernel() as ours, kernel("python3") as python:
        for name, text in texts.items():
            code = f"wc -c <<'END_OF_TEXT'\n{text}\nEND_OF_TEXT"
            times = medians(7, lambda: ours.out(code), lambda: python.out(f"%%bash\n{code}"))
            report(f"A 1 MB cell of {name}, against %%bash", *times, most=0.5)


def start():
    def first_output(name, code):
        began = time.perf_counter()
        with kernel(name) as started:
            started.out(code)
            return time.perf_counter() - began

    pairs = [
        (first_output("agentcore-bash", "echo hi"), first_output("python3", "print(1)")) for _ in range(15)
    ]
    times = map(statistics.median, zip(*pairs, strict=True))
    report("Start to first output, against the Python kernel", *times, most=1.3)
