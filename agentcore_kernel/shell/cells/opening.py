"""Getting from a connection to a shell that runs cells, whatever is on the other end."""

import random
import time
from contextlib import suppress
from enum import Enum, auto

from agentcore_kernel.bash_text import call, loading_lines, spell_mark
from agentcore_kernel.errors import LinkError
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import TerminalFacts
from agentcore_kernel.shell.cells.driver import Driver

BOOT_SECONDS = 10
BOOT_TRIES = 6
SETTLE_SECONDS = 0.4
END_OF_LINE = b"\x05"


class Found(Enum):
    NEW_SHELL = auto()
    SHELL_WITH_STATE = auto()


async def open_shell(driver: Driver, *, journal: bool) -> Found:
    """Leaves the protocol booted or attached. Raises LinkError if the shell is someone's busy terminal."""
    began = time.monotonic()
    driver.link.start()
    await driver.until(lambda: driver.link.connected)
    if driver.is_named and await _is_ours(driver):
        driver.attach()
        return Found.SHELL_WITH_STATE
    is_new = not driver.is_named or await _is_new(driver, began)
    if not is_new:
        driver.link.send(END_OF_LINE)
    # Starting a journal replaces the bash, and a person's jobs would not come along.
    await _boot(driver, journal and is_new)
    return Found.NEW_SHELL if is_new else Found.SHELL_WITH_STATE


async def _boot(driver: Driver, journal: bool) -> None:
    link, output = driver.link, driver.output
    script = loading_lines(
        "agentcore_kernel.shell", call("boot", driver.token, "journal" if journal else "no")
    )
    tries = failures = 0
    while not tries or not output.identity:
        await driver.until(lambda: link.connected)
        generation, tries = link.generation, tries + 1
        link.send(script)
        for _ in range(BOOT_SECONDS * 2):
            if tries > 1:
                # An earlier try may have worked, and its answer been lost.
                await link.nudge()
            if await driver.until(lambda: output.identity or link.generation != generation, 0.5):
                break
        # A VM that ends each time before its shell is ready must not be started for ever.
        failures += link.connected and (link.generation == generation or link.reconnected is False)
        if failures >= BOOT_TRIES and not output.identity:
            driver.host.free(
                link, "The shell never became ready. Check that its profile ends at a bash 4.4 or later."
            )
    await driver.until(lambda: link.connected)
    driver.host.confirm(link, output.identity)
    # Only then can the mark that we saw be nothing but the answer to our scripts.
    if tries == link.generation == 1 and (idle := driver.protocol.last_idle) and idle.ticket == 1:
        driver.protocol.boot()
    else:
        driver.attach()


async def _is_ours(driver: Driver) -> bool:
    with suppress(NoAnswerError):
        if found := await driver.host.helper.locate(driver.token):
            driver.output.identity, driver.output.journal = found.identity, found.journal
        return bool(found)
    await driver.until(lambda: driver.link.connected)
    await driver.link.nudge()
    opening = spell_mark(driver.token, "")[:-1]
    await driver.link.waits_in_vain(lambda: opening in driver.greeting, SETTLE_SECONDS)
    return opening in driver.greeting


async def _is_new(driver: Driver, began: float) -> bool:
    """Raises if it is someone's busy terminal. The service's `reconnected` can't be relied on."""
    link = driver.link
    usual, telltale = link.size, (random.randrange(200, 1000), random.randrange(200, 1000))
    heard = len(driver.greeting)
    facts: TerminalFacts | None = None
    link.resize(*telltale)
    try:
        # Readline draws its prompt again after a resize, and a command in the shell does not.
        await link.waits_in_vain(lambda: len(driver.greeting) > heard, SETTLE_SECONDS)
        redrawn = len(driver.greeting) > heard
        with suppress(NoAnswerError):
            facts = await driver.host.helper.describe_terminal(*telltale)
    finally:
        link.resize(*usual)
    await driver.until(lambda: link.connected)
    is_new = facts.age <= time.monotonic() - began if facts else not link.reconnected
    if not is_new and not (redrawn and facts and facts.is_at_prompt):
        link.detach()
        raise LinkError(
            "This shell is in use as a terminal and is running something, so nothing was typed "
            "into it. Wait for its prompt, or choose another --shell-id."
        )
    return is_new
