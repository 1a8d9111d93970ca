"""The thread on which all links live, so that they outlast blocking code on any other."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    # A forked child has no threads, and needs its own.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agentcore-links", daemon=True).start()
    return loop


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


def soon(action: Callable[..., object], *arguments: object) -> None:
    _loop().call_soon_threadsafe(action, *arguments)
