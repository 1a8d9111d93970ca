"""How long a cell takes."""

import os
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.rig import emulator, kernel, medians, report


def echo():
    subprocess.run([sys.executable, "-m", "bash_kernel.install", "--user"], check=True, capture_output=True)
    with kernel() as ours, kernel("python3") as python, kernel("bash") as peer:
        works = (lambda: ours.out("echo hi"), lambda: python.out("print(1)"), lambda: peer.out("echo hi"))
        mine, pythons = medians(300, *works[:2])
        report("echo hi, against the Python kernel's print(1)", mine, pythons, most=1.5)
        report("echo hi, times faster than bash_kernel", mine, *medians(50, works[2]), least=12)


def slow_link():
    with emulator("--latency", "0.1") as service, kernel(env=os.environ | service) as ours:
        report(
            "A cell on a 100 ms link, in round trips",
            *medians(30, lambda: ours.out("echo hi")),
            0.1,
            most=1.25,
        )


def large_cell():
    code = "wc -c <<'EOF'\n" + ("x" * 79 + "\n") * 12_500 + "EOF"
    with kernel() as ours, kernel("python3") as python:
        times = medians(7, lambda: ours.out(code), lambda: python.out(f"%%bash\n{code}"))
    report("A 1 MB cell, against %%bash", *times, most=0.5)


def start():
    with ExitStack() as running:

        def first_output(name, code):
            return lambda: running.enter_context(kernel(name)).out(code)

        times = medians(5, first_output("agentcore-bash", "echo hi"), first_output("python3", "print(1)"))
    report("Start to first output, against the Python kernel", *times, most=1.6)
