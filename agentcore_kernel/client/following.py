"""Waiting for a job on the caller's thread or loop, and attending to what it reports."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import wait
from contextlib import aclosing, closing, contextmanager
from typing import TypeVar

from agentcore_kernel.base.caller import CodeRequest, ask_by_getpass
from agentcore_kernel.base.events import Background, Notice, Progress
from agentcore_kernel.base.trace import log
from agentcore_kernel.client.collector import Collector
from agentcore_kernel.client.job import LEAVING_SECONDS, Batch, Job
from agentcore_kernel.client.progress import TerminalBar

T = TypeVar("T")

TICK_SECONDS = 0.05


def _attend_to(batch: Batch, bar: TerminalBar) -> Batch:
    for event in batch.events:
        if isinstance(event, Notice):
            log.warning("%s", event.text)
        elif isinstance(event, Progress):
            bar.show(event)
        elif isinstance(event, CodeRequest) and event.is_open:
            ask_by_getpass(event)
        # At debug level the log is a trace, which people share.
        elif isinstance(event, Background) and not log.isEnabledFor(logging.DEBUG):
            log.info("Background output: %r", event.data)
    return batch


def follow(job: Job[T], collector: Collector) -> Iterator[str]:
    with closing(job.batches()) as batches, closing(TerminalBar()) as bar:
        yield from filter(None, (collector.take(_attend_to(batch, bar)) for batch in batches))


async def follow_async(job: Job[T], collector: Collector) -> AsyncGenerator[str, None]:
    with closing(TerminalBar()) as bar:
        async with aclosing(job.batches_async()) as batches:
            async for batch in batches:
                if text := collector.take(_attend_to(batch, bar)):
                    yield text


def finish(job: Job[T], tick: Callable[[], None] | None = None) -> T:
    """`tick` is called many times a second meanwhile."""
    every = TICK_SECONDS if tick else None
    with _logging_last_words(job), closing(job.batches(every)) as batches, closing(TerminalBar()) as bar:
        for batch in batches:
            _attend_to(batch, bar)
            if tick:
                tick()
    return job.outcome.result()


async def finish_async(job: Job[T]) -> T:
    async for _ in follow_async(job, Collector()):
        pass
    return job.outcome.result()


async def finish_transfer_async(job: Job[T]) -> T:
    """If it is cancelled, it waits until the files are all as they were, or all in place."""
    with _logging_last_words(job):
        try:
            return await finish_async(job)
        except asyncio.CancelledError:
            await asyncio.to_thread(wait, [job.outcome], LEAVING_SECONDS)
            raise


@contextmanager
def _logging_last_words(job: Job[T]) -> Iterator[None]:
    """An interrupted job may have something to say of what it had done."""
    try:
        yield
    except (KeyboardInterrupt, asyncio.CancelledError):
        for event in job.take().events:
            if isinstance(event, Notice):
                log.warning("%s", event.text)
        raise
