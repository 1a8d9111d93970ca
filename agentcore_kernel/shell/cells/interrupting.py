"""Stopping what a shell runs, by ever stronger means."""

import asyncio
import time
from contextlib import suppress

from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.protocol.states import InterruptState

# How long a launch that has not started gets to be proven void, which needs no Ctrl-C.
VOID_SECONDS = 1
# How long Ctrl-C waits for the shell to be warned. Unwarned, bash goes on if a command exits politely.
WARNING_SECONDS = 1
# Each step: the seconds to wait before it, and the signal that it sends to the running command.
# Every step also ends the rest of the cell, in case the shell missed or ignores its SIGINT.
ESCALATION = ((0.1, ""), (2.4, "TERM"), (1.0, "KILL"), (0.7, "KILL"))
LAST_WAIT = 1.5
# More output than this in the last wait may be a backlog with the cell's end behind it, for so long.
TRICKLE_BYTES = 8192
DRAIN_SECONDS = 30


class Interrupter:
    """Time counts only while we are connected, so an interrupt made offline arrives on reconnect."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._link, self._protocol = driver, driver.link, driver.protocol
        self._warning: asyncio.Task[None] | None = None

    async def run(self) -> None:
        """Returns when the interrupt that the protocol has is settled. Raises if the shell is lost."""
        driver, protocol = self._driver, self._protocol
        if protocol.is_typed and not protocol.is_started:
            await driver.until(lambda: driver.is_online or self._has_stopped())
            await driver.until(lambda: protocol.is_started or self._has_stopped(), VOID_SECONDS)
        try:
            await self._escalate()
            # A signal still on its way must not hit the next cell.
            if self._warning:
                await self._warning
        finally:
            if self._warning:
                self._warning.cancel()

    def _has_stopped(self) -> bool:
        return self._protocol.interrupt_state is InterruptState.NONE

    async def _escalate(self) -> None:
        driver = self._driver
        for wait, signal in ESCALATION:
            if await self._stops_within(wait):
                return
            with suppress(NoAnswerError):
                await driver.helper.stop(driver.output.identity, signal, unless=self._has_stopped)
            if not self._has_stopped():
                driver.ask_if_idle()
        # Its end may lie in output that we have yet to catch up with.
        while not await self._stops_within(0.1):
            if driver.is_online and await self._is_stuck():
                driver.vm.free(self._link, "The command could not be stopped, so its shell was ended.")

    async def _is_stuck(self) -> bool:
        deadline = float("inf")
        while True:
            received = self._link.bytes_received
            if not await self._link.waits_in_vain(self._has_stopped, LAST_WAIT):
                return False
            if self._link.bytes_received - received < TRICKLE_BYTES or time.monotonic() > deadline:
                return True
            deadline = min(deadline, time.monotonic() + DRAIN_SECONDS)

    async def _stops_within(self, seconds: float) -> bool:
        driver, link = self._driver, self._link
        while await driver.until(lambda: link.connected or self._has_stopped()) and not self._has_stopped():
            if self._protocol.interrupt_state is InterruptState.WANTED:
                await self._press_ctrl_c()
            if not await driver.until(
                lambda: self._protocol.interrupt_state is not InterruptState.TYPED or not link.connected,
                seconds,
            ):
                return False
        return True

    async def _press_ctrl_c(self) -> None:
        driver, due = self._driver, time.monotonic() + WARNING_SECONDS

        async def warn() -> None:
            with suppress(NoAnswerError):
                await driver.helper.warn(
                    driver.output.identity, unless=lambda: self._has_stopped() or time.monotonic() > due
                )

        self._link.discard_unsent_input()
        self._warning = driver.vm.tasks.start(warn())
        await asyncio.wait([self._warning], timeout=WARNING_SECONDS)
        if self._link.connected and self._protocol.interrupt_state is InterruptState.WANTED:
            self._link.send(self._protocol.ctrl_c())
            self._link.changes.notify()
