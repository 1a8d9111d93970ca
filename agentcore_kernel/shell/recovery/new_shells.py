"""Signs of a shell that the service has only just started. Its own word on that can't be relied on."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import contextmanager

from agentcore_kernel.wire.link import Link

QUIET_SECONDS = 0.4


@contextmanager
def telltale_size(link: Link) -> Iterator[tuple[int, int]]:
    """Gives the terminal a size by which the helper can find it."""
    usual, telltale = link.size, (random.randrange(200, 1000), random.randrange(200, 1000))
    link.resize(*telltale)
    try:
        yield telltale
    finally:
        if link.size == telltale:
            link.resize(*usual)


async def redraws_on_resize(link: Link) -> bool:
    """Whether it is quiet, yet answers each resize, as bash's own prompt does and few commands do."""
    columns, rows = link.size
    try:
        for width in (columns - 1 if columns > 1 else 2, columns):
            if not await stays_quiet(link):
                return False
            link.resize(width, rows)
            if await stays_quiet(link):
                return False
            # The rest of the redrawn line.
            await asyncio.sleep(QUIET_SECONDS)
        return link.connected
    finally:
        link.resize(columns, rows)


async def stays_quiet(link: Link, seconds: float = QUIET_SECONDS) -> bool:
    received = link.bytes_received
    return await link.waits_in_vain(lambda: link.bytes_received > received, seconds)
