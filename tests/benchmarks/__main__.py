"""Runs us beside our peers against the emulator, and prints ratios."""

import logging
import multiprocessing
import os
import sys
import tempfile

from benchmarks import agent, cells, command_line, files, keys, ports, processes, volume
from benchmarks.rig import emulator
from support.isolation import isolated_environment

BENCHMARKS = {
    "echo": cells.echo,
    "link": cells.slow_link,
    "box": cells.box,
    "cell": cells.large_cell,
    "start": cells.start,
    "seq": volume.seq,
    "memory": volume.memory,
    "trees": files.trees,
    "scale": files.scale,
    "loop": files.loop_scale,
    "forks": files.forks,
    "log": files.log,
    "sidebar": files.sidebar,
    "exec": processes.round_trips,
    "command": command_line.round_trips,
    "imports": command_line.imports,
    "pipes": processes.throughput,
    "stream": processes.memory,
    "requests": ports.requests,
    "bulk": ports.throughput,
    "keys": keys.echo,
    "terminal": command_line.key_echo,
    "agent": agent.prompts,
}

# Each would say that it has started a VM.
logging.getLogger("agentcore_kernel").setLevel(logging.ERROR)
if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"There is no benchmark {min(unknown)!r}. There are: {', '.join(BENCHMARKS)}.")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    environment = isolated_environment(folder)
    os.environ.clear()
    os.environ.update(environment)
    with emulator() as service:
        os.environ.update(service)
        for name in sys.argv[1:] or BENCHMARKS:
            # In one process, the memory that a benchmark freed would hide the next one's growth.
            benchmark = multiprocessing.get_context("fork").Process(target=BENCHMARKS[name])
            benchmark.start()
            benchmark.join()
            if benchmark.exitcode:
                sys.exit(f"The benchmark {name} failed.")
