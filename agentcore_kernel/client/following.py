"""Waiting for a job on the caller's thread or loop, and attending to what it reports.

A verb of the library is written once, as steps: a generator that yields each job for which it waits.
`blocking` and `awaited` make its two methods.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import wait
from contextlib import aclosing, closing
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar, get_args

from agentcore_kernel.base.caller import attend
from agentcore_kernel.base.events import Arrival, Background, Event, Notice, Progress
from agentcore_kernel.base.sequences import plain
from agentcore_kernel.base.trace import log
from agentcore_kernel.client.collector import Collector
from agentcore_kernel.client.job import LEAVING_SECONDS, Batch, Job
from agentcore_kernel.client.progress import TerminalBar

P = ParamSpec("P")
T = TypeVar("T")
Steps = Generator[tuple[Job[Any], Collector, bool], None, T]

TICK_SECONDS = 0.05


def wait_for(job: Job[T], collector: Collector | None = None, *, settles: bool = False) -> Steps[T]:
    """With `settles`, a cancel waits for the job, as until its files are all as they were or all in place."""
    yield job, collector or Collector(), settles
    return job.outcome.result()


def blocking(verb: Callable[P, Steps[T]]) -> Callable[P, T]:
    def method(*arguments: P.args, **keywords: P.kwargs) -> T:
        steps = verb(*arguments, **keywords)
        try:
            while True:
                job, collector, _ = next(steps)
                try:
                    for _ in follow(job, collector):
                        pass
                except BaseException as error:
                    steps.throw(error)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    return _described_as(verb, method)


def awaited(verb: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    async def method(*arguments: P.args, **keywords: P.kwargs) -> T:
        steps = verb(*arguments, **keywords)
        try:
            while True:
                job, collector, settles = next(steps)
                try:
                    async for _ in follow_async(job, collector):
                        pass
                except BaseException as error:
                    if settles:
                        await asyncio.to_thread(wait, [job.outcome], LEAVING_SECONDS)
                    _log_last_words(job)
                    steps.throw(error)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    return _described_as(verb, method)


def follow(
    job: Job[T], collector: Collector, tick: float | None = None, shows_progress: bool = True
) -> Generator[str, None, None]:
    """With `tick`, it also yields empty text that often."""
    try:
        with closing(job.batches(tick)) as batches, closing(TerminalBar(shows_progress)) as bar:
            texts = (collector.take(_attend_to(batch, bar)) for batch in batches)
            yield from texts if tick else filter(None, texts)
    finally:
        _log_last_words(job)


async def follow_async(job: Job[T], collector: Collector) -> AsyncGenerator[str, None]:
    with closing(TerminalBar()) as bar:
        async with aclosing(job.batches_async()) as batches:
            async for batch in batches:
                if text := collector.take(_attend_to(batch, bar)):
                    yield text


def finish(job: Job[T], tick: Callable[[], None] | None = None, *, shows_progress: bool = True) -> T:
    """`tick` is called many times a second meanwhile."""
    with closing(follow(job, Collector(), TICK_SECONDS if tick else None, shows_progress)) as texts:
        for _ in texts:
            if tick:
                tick()
    return job.outcome.result()


def _attend_to(batch: Batch, bar: TerminalBar) -> Batch:
    batch = Batch([_as_notice(event) for event in batch.events], batch.is_last)
    for event in batch.events:
        attend(event)
        if isinstance(event, Progress):
            bar.show(event)
        # At debug level the log is a trace, which people share.
        elif isinstance(event, Background) and not log.isEnabledFor(logging.DEBUG):
            log.info("Background output: %r", event.data)
    return batch


def _as_notice(event: Event) -> Event:
    """An earlier cell's output is no part of this one's, and yet must be seen."""
    if isinstance(event, Background) and event.is_of_cell:
        text = "\n".join(map(plain, event.data.decode(errors="replace").split("\n"))).strip("\n")
        return Notice(text) if text else event
    return event


def _log_last_words(job: Job[T]) -> None:
    """An interrupted job may have something to say of what it had done."""
    for event in job.take().events:
        if isinstance(event, Notice | Arrival):
            attend(event)


def _described_as(verb: Callable[..., Any], method: T) -> T:
    """So that `help` shows the method's own name and result."""
    shape, described = signature(verb), wraps(verb)(method)  # type: ignore[arg-type, var-annotated]
    described.__name__ = described.__qualname__ = verb.__name__.removeprefix("_")
    vars(described)["__signature__"] = shape.replace(return_annotation=get_args(shape.return_annotation)[-1])
    return method
