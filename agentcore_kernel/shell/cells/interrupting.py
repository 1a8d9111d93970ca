"""Stopping what a shell runs, by ever stronger means."""

import asyncio
from collections.abc import Callable

from agentcore_kernel.shell.cells.driver import Gate

CTRL_C = b"\x03"
# How long Ctrl-C waits for the shell to be warned. Unwarned, bash goes on if a command exits politely.
WARNING_SECONDS = 1
# Each step: the seconds to wait before it, and the signal that it sends to the running command.
# Every step also ends the rest of the cell, in case the shell missed or ignores its SIGINT.
ESCALATION = ((0.1, ""), (2.4, "TERM"), (1.0, "KILL"), (0.7, "KILL"))
LAST_WAIT = 1.5
# How much longer a helper that is still opening gets.
CONTROL_SECONDS = 4


async def stop_running(gate: Gate, stopped: Callable[[], object]) -> None:
    """Time counts only while we are connected, so an interrupt made offline arrives on reconnect."""
    signals: list[asyncio.Task[str | None]] = []
    generation = 0

    async def press_ctrl_c() -> None:
        nonlocal generation
        gate.link.discard_unsent_input()
        too_late = False
        warning = gate.control.ask("warn", gate.feed.identity, unless=lambda: too_late or stopped())
        signals.append(asyncio.create_task(warning))
        await asyncio.wait(signals[-1:], timeout=WARNING_SECONDS)
        too_late = True
        if gate.link.connected and not stopped():
            generation = gate.link.generation
            gate.type(CTRL_C)
            gate.interrupting = False
            gate.changes.notify()

    async def stops_within(seconds: float) -> bool:
        while await gate.until(lambda: gate.link.connected or stopped()) and not stopped():
            if generation != gate.link.generation:
                await press_ctrl_c()
            if not await gate.until(lambda: stopped() or not gate.link.connected, seconds):
                return False
        return True

    try:
        for wait, name in ESCALATION:
            if await stops_within(wait):
                return
            request = gate.control.ask("stop", gate.feed.identity, name, unless=stopped)
            signals.append(asyncio.create_task(request))
            gate.ask_if_idle()
        for _ in range(CONTROL_SECONDS * 10):
            if not signals[-1].done() and await stops_within(0.1):
                return
        # Its end may lie in output that we have yet to catch up with.
        while not await stops_within(LAST_WAIT):
            if gate.online:
                gate.give_up("The command could not be stopped, so its shell was ended.")
                await gate.until(stopped)
    finally:
        # A signal still on its way must not hit the next cell.
        if signals and stopped():
            await asyncio.wait(signals)
        for signal in signals:
            signal.cancel()
