"""Getting from a connection to a shell that runs cells, whatever is on the other end."""

import re
import time
from contextlib import suppress
from enum import Enum, auto

from agentcore_kernel.base.bash_text import (
    NEEDS_BASH,
    WHICH_BASH,
    WRONG_SHELL,
    is_wrong_shell,
    loading_lines,
)
from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.helper.channel import NoAnswerError
from agentcore_kernel.helper.helper import TerminalFacts
from agentcore_kernel.shell.cells.driver import Driver
from agentcore_kernel.shell.recovery.new_shells import telltale_size
from agentcore_kernel.shell.scripts import boot_script

# A profile may swallow what is typed ahead, so the script is typed again, less and less often.
RETYPE_SECONDS = 10
LONGEST_RETYPE_SECONDS = 40
MOST_LOST_VMS = 6
SETTLE_SECONDS = 0.4
END_OF_LINE = b"\x05"
OLD_SHELL = (
    "This shell was begun by an earlier release of agentcore-kernel, so nothing ran. Its VM and files are "
    "still there: choose another --shell-id, or none."
)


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
    script = loading_lines(boot_script(driver.token, journal=journal))
    tries = lost_vms = 0
    waited = 0.0
    while not tries or not output.identity:
        await driver.until(lambda: link.connected)
        generation = link.generation
        await link.await_greeting()
        if link.generation == generation and link.connected:
            began = time.monotonic()
            link.send(WHICH_BASH + script)
            seconds = min(RETYPE_SECONDS << tries, LONGEST_RETYPE_SECONDS, link.patience - waited)
            await _await_boot(driver, seconds, may_be_done=tries > 0)
            tries, waited = tries + 1, waited + time.monotonic() - began
        # A VM that ends each time before its shell is ready must not be started for ever.
        lost_vms += link.generation != generation and link.reconnected is False
        if is_wrong_shell(driver.greeting):
            driver.vm.free(link, WRONG_SHELL)
        elif (lost_vms >= MOST_LOST_VMS or waited >= link.patience) and not output.identity:
            driver.vm.free(link, f"The shell never became ready. {NEEDS_BASH}")
    await driver.until(lambda: link.connected)
    driver.vm.confirm(link, output.identity)
    # Only then can the mark that we saw be nothing but the answer to our scripts.
    if tries == link.generation == 1 and (idle := driver.protocol.last_idle) and idle.ticket == 1:
        driver.protocol.boot()
    else:
        driver.attach()


async def _await_boot(driver: Driver, seconds: float, may_be_done: bool) -> None:
    link, generation, deadline = driver.link, driver.link.generation, time.monotonic() + seconds

    def is_over() -> object:
        return driver.output.identity or link.generation != generation or is_wrong_shell(driver.greeting)

    while not is_over() and time.monotonic() < deadline:
        if may_be_done:
            # An earlier try may have worked, and its answer been lost.
            await link.nudge()
        await driver.until(is_over, 0.5)


async def _is_ours(driver: Driver) -> bool:
    token = await _find_token(driver)
    if token and token != driver.token:
        driver.link.detach()
        raise LinkError(OLD_SHELL)
    return bool(token)


async def _find_token(driver: Driver) -> str | None:
    with suppress(NoAnswerError):
        if found := await driver.helper.locate(driver.token):
            driver.output.identity, driver.output.journal = found.identity, found.journal
        return found.token if found else None
    await driver.until(lambda: driver.link.connected)
    await driver.link.nudge()
    mark = re.compile(rb"\x1b\]7770;(%b\w);" % driver.token[:-1].encode())
    await driver.link.waits_in_vain(lambda: mark.search(driver.greeting), SETTLE_SECONDS)
    return seen[1].decode() if (seen := mark.search(driver.greeting)) else None


async def _is_new(driver: Driver, began: float) -> bool:
    """Raises if it is someone's busy terminal. The service's `reconnected` can't be relied on."""
    link, heard = driver.link, len(driver.greeting)
    facts: TerminalFacts | None = None
    with telltale_size(link) as telltale:
        # Readline draws its prompt again after a resize, and a command in the shell does not.
        await link.waits_in_vain(lambda: len(driver.greeting) > heard, SETTLE_SECONDS)
        redrawn = len(driver.greeting) > heard
        with suppress(NoAnswerError):
            facts = await driver.helper.describe_terminal(*telltale)
    await driver.until(lambda: link.connected)
    is_new = facts.age <= time.monotonic() - began if facts else not link.reconnected
    if not is_new and not (redrawn and facts and facts.is_at_prompt):
        link.detach()
        raise LinkError(
            "This shell is in use as a terminal and is running something, so nothing was typed "
            "into it. Wait for its prompt, or choose another --shell-id."
        )
    return is_new
