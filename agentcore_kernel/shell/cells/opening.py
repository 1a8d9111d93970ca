"""Getting from a connection to a shell that runs cells, whatever is on the other end."""

import random
import time

from agentcore_kernel.bash_text import call, loading_lines, spell_mark
from agentcore_kernel.errors import LinkError
from agentcore_kernel.shell.cells.driver import Gate

SCRIPTS = (
    "gate",
    "cell",
    "traps",
    "interrupts",
    "revive",
    "journal",
    "display",
    "files",
    "completion",
    "start",
)
BOOT_SECONDS = 10
BOOT_TRIES = 6
SETTLE_SECONDS = 0.4
END_OF_LINE = b"\x05"


class OccupiedError(LinkError):
    def __init__(self) -> None:
        super().__init__(
            "This shell is in use as a terminal and is running something, so nothing was typed "
            "into it. Wait for its prompt, or choose another --shell-id."
        )


async def open_shell(gate: Gate, *, may_exist: bool, journal: bool) -> bool:
    """Returns whether the shell had state already."""
    began = time.monotonic()
    gate.link.start()
    await gate.until(lambda: gate.link.connected)
    if may_exist and await _is_ours(gate):
        _join(gate)
        return True
    is_new = not may_exist or await _is_new(gate, began)
    if not is_new:
        gate.link.send(END_OF_LINE)
    # Starting a journal replaces the bash, and a person's jobs would not come along.
    if await _boot(gate, journal and is_new):
        gate.greeting = None
    else:
        _join(gate)
    return not is_new


def _join(gate: Gate) -> None:
    gate.greeting, gate.idle, gate.dirty = None, None, True
    gate.feed.join()
    gate.ask_if_idle()


async def _boot(gate: Gate, journal: bool) -> bool:
    """Returns whether it went through at the first try."""
    tries = silences = 0
    while not gate.feed.identity:
        await gate.until(lambda: gate.link.connected)
        generation, tries = gate.link.generation, tries + 1
        gate.link.send(
            loading_lines(
                "agentcore_kernel.shell", SCRIPTS, call("boot", gate.token, "journal" if journal else "no")
            )
        )
        if tries > 1:
            gate.ask_if_idle()
        if not await gate.until(
            lambda: gate.feed.identity or gate.link.generation != generation, BOOT_SECONDS
        ):
            silences += gate.link.connected
        if silences == BOOT_TRIES:
            gate.give_up("The shell never became ready. Check that its profile ends at a bash 4.4 or later.")
    return tries == 1 and gate.link.generation == generation


async def _is_ours(gate: Gate) -> bool:
    found = await gate.control.ask("locate", gate.token)
    if found is not None:
        gate.feed.identity, gate.feed.journal, *_ = *found.split(), "", ""
        return bool(found)
    gate.ask_if_idle()
    opening = spell_mark(gate.token, "")[:-1]
    return await gate.until(lambda: opening in (gate.greeting or b""), SETTLE_SECONDS + _round_trip(gate))


async def _is_new(gate: Gate, began: float) -> bool:
    """Raises if it is someone's busy terminal. The service's `reconnected` can't be relied on."""
    usual, telltale = gate.link.size, (random.randrange(200, 1000), random.randrange(200, 1000))
    heard = len(gate.greeting or b"")
    gate.link.resize(*telltale)
    try:
        # Readline draws its prompt again after a resize, and a command in the shell does not.
        redrawn = await gate.until(
            lambda: len(gate.greeting or b"") > heard, SETTLE_SECONDS + _round_trip(gate)
        )
        facts = (await gate.control.ask("describe_terminal", *telltale) or "").split()
    finally:
        gate.link.resize(*usual)
    try:
        is_new = float(facts[0]) <= time.monotonic() - began
    except (IndexError, ValueError):
        is_new = not gate.link.reconnected
    if not is_new and not (redrawn and "own" in facts):
        raise OccupiedError
    return is_new


def _round_trip(gate: Gate) -> float:
    return gate.link.state.value.round_trip or 0
