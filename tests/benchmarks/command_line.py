"""`agentcore-kernel exec` on a VM that is running."""

import os
import subprocess
import sys
from contextlib import closing
from unittest import mock

from benchmarks.rig import ROUND_TRIP, emulator, medians, report
from support.console import Console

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


def key_echo():
    with (
        emulator("--latency", str(ROUND_TRIP)) as service,
        mock.patch.dict(os.environ, service),
        closing(Console("agentcore-kernel", "shell")) as console,
    ):
        console.run("true")
        console.until(lambda: console.bytes.endswith((b"# ", b"$ ")))

        def press():
            console.bytes.clear()
            console.type("z")
            console.expect("z")

        report("Key echo in `shell`, in round trips", *medians(40, press), ROUND_TRIP, 1.1)
        console.type("\x15exit\r")
        console.wait()
