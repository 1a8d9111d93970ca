"""The process behind the `local` target. It exits when it has had no VM for a while."""

import asyncio
import json
import os
import signal

from agentcore_kernel.base.private_files import write_private
from agentcore_kernel.emulator.behaviour import LOCAL_ARN, Behaviour
from agentcore_kernel.emulator.local import connection_file, life_lock
from agentcore_kernel.emulator.server import Emulator
from agentcore_kernel.emulator.signatures import Keys

IDLE_SECONDS = 60


async def serve_until_idle() -> None:
    emulator = Emulator(Behaviour(targets=[LOCAL_ARN], start_at_home=True), Keys())
    found_at = {"endpoint": emulator.endpoint, "pid": os.getpid(), "token": emulator.keys.token}
    write_private(connection_file(), json.dumps(found_at))
    serving = asyncio.create_task(emulator.serve())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    os.dup2(2, 1)
    was_idle = False
    while not serving.done():
        await asyncio.wait([serving], timeout=IDLE_SECONDS / 2)
        if was_idle and not emulator.vms:
            serving.cancel()
        was_idle = not emulator.vms


# The starter waits for this first process, and so leaves no zombie.
if os.fork():
    os._exit(0)
os.chdir("/")
with life_lock().acquire(timeout=5):
    try:
        asyncio.run(serve_until_idle())
    finally:
        connection_file().unlink(missing_ok=True)
