"""`agentcore-kernel exec` on a VM that is running."""

import os
import subprocess
import sys

from benchmarks.rig import ROUND_TRIP, emulator, medians, report

# What any program needs to sign a request and open a WebSocket.
NEEDED = "import botocore.session, websockets.asyncio.client"


def run(*words, env=None):
    return lambda: subprocess.run(words, env=env, input=b"", capture_output=True, check=True)


def exec_on(name, service):
    run("agentcore-kernel", "start", "--name", name, env=os.environ | service)()
    return run("agentcore-kernel", "exec", "--session-id", name, "--", "echo", "hi", env=os.environ | service)


def round_trips():
    with emulator() as near, emulator("--latency", str(ROUND_TRIP)) as far:
        quick, slow = medians(15, exec_on("near", near), exec_on("far", far))
    report("Round trips that the link adds to the exec command", slow - quick, ROUND_TRIP, 3.5)


def imports():
    ours = "import botocore.session, agentcore_kernel.cli.remote_command"
    times = medians(15, run(sys.executable, "-c", ours), run(sys.executable, "-c", NEEDED))
    report("Its imports, against botocore's and websockets'", *times, most=1.5)
