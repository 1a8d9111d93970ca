"""The thread on which all sessions live, so that they outlast blocking code on any other."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# By process, since a forked child has no threads. The lock is re-entrant for signal handlers.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.RLock()


class _DaemonThreads(ThreadPoolExecutor):
    """The usual pool takes no work once Python is exiting, which is when open shells are closed."""

    def submit(self, work: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> Future[T]:
        outcome: Future[T] = Future()
        run = partial(_fulfil, outcome, partial(work, *arguments, **keywords))
        try:
            threading.Thread(target=run, name="agentcore-blocking", daemon=True).start()
        except RuntimeError:
            # Python 3.12 starts no thread at all by then.
            run()
        return outcome


def _fulfil(outcome: Future[T], work: Callable[[], T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if (pid := os.getpid()) not in _loops:
            _loops[pid] = asyncio.new_event_loop()
            _loops[pid].set_default_executor(_DaemonThreads())
            threading.Thread(target=_loops[pid].run_forever, name="agentcore-links", daemon=True).start()
        return _loops[pid]


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


def soon(action: Callable[..., object], *arguments: object) -> None:
    _loop().call_soon_threadsafe(action, *arguments)


def call(action: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """From another thread: runs something quick on the loop thread, and returns its result."""
    outcome: Future[T] = Future()
    soon(_fulfil, outcome, partial(action, *arguments, **keywords))
    return outcome.result()
