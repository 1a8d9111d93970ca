"""The kernel's process ends cleanly."""

import os

from support.kernels import Reply

SLOW_CONTROL_THREAD = """
import time
from ipykernel.kernelbase import Kernel

answer = Kernel.shutdown_request

async def answer_and_linger(*arguments):
    await answer(*arguments)
    time.sleep(1)

Kernel.shutdown_request = answer_and_linger
"""


def test_a_shutdown_is_answered_in_full_before_the_sockets_close(start_kernel, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_CONTROL_THREAD)
    kernel = start_kernel(env=os.environ | {"PYTHONPATH": str(tmp_path)})
    process = kernel.manager.provisioner.process
    kernel.out("true")
    reply = Reply(kernel.client.shutdown())
    kernel.until(reply, lambda: reply.idle, seconds=30)
    assert process.wait(60) == 0
