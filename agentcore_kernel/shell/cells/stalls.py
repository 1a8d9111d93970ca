"""A deadline for the shell while only our own code runs in it. bash/feeder.bash judges it on the VM too."""

from collections.abc import Callable
from contextlib import suppress

from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import ShellGoneError
from agentcore_kernel.shell.cells.driver import STALLED, Driver
from agentcore_kernel.shell.cells.interrupting import TRICKLE_BYTES

PATIENCE_SECONDS = 3
# The slowest that a terminal is taken to read a launch.
BYTES_PER_SECOND = 50_000


async def await_progress(driver: Driver, is_done: Callable[[], object], size: int = 0) -> None:
    """Waits until `is_done`. A shell that owes a mark and does nothing is poked, and then ended.

    `size` is that of the launch, if one is on its way.
    """
    link, protocol, is_poked = driver.link, driver.protocol, False

    def is_moving() -> object:
        return is_done() or not protocol.owes_mark or not driver.is_online or link.is_uploading

    while not await driver.until(is_done, 0.5):
        received = link.bytes_received
        if not await link.waits_in_vain(is_moving, PATIENCE_SECONDS + size / BYTES_PER_SECOND):
            continue
        # The mark may lie behind a job's output.
        if link.bytes_received - received >= TRICKLE_BYTES:
            continue
        if await _is_busy(driver, is_moving):
            # It is then like an earlier cell, which an interrupt stops.
            if protocol.is_submitted and protocol.is_tidying:
                driver.ask_if_idle()
        elif is_moving():
            continue
        elif is_poked:
            driver.vm.free(link, STALLED)
        else:
            is_poked = True
            await link.nudge()
            with suppress(NoAnswerError, ShellGoneError):
                await driver.helper.poke(driver.output.identity, unless=is_moving)


async def _is_busy(driver: Driver, unless: Callable[[], object]) -> bool:
    """A trap of the user's may run between cells, and a large state takes long to see to."""
    with suppress(NoAnswerError):
        return await driver.helper.is_busy(driver.output.identity, unless)
    return False
