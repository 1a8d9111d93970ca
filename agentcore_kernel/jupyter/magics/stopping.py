"""Makes Stop end a Python cell that uses our magics, as it ends one with `!command`."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from agentcore_kernel.base.errors import INTERRUPTED, CellInterruptedError
from agentcore_kernel.jupyter.notebook.runner import CellRunner


def _takes_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


def let_stop_reach_python() -> None:
    """Call it in the task of a cell that awaits. The kernel restores its own handler afterwards.

    That one only cancels the task, which does nothing until the cell next awaits.
    """
    cancel, cell, loop = signal.getsignal(signal.SIGINT), asyncio.current_task(), asyncio.get_running_loop()

    def on_stop(number: int, frame: FrameType | None) -> None:
        if asyncio.current_task() is cell:
            raise KeyboardInterrupt
        if callable(cancel):
            # Called directly, it would not wake the loop.
            loop.call_soon_threadsafe(cancel, number, frame)

    if _takes_signals():
        signal.signal(signal.SIGINT, on_stop)


@contextmanager
def stopping_remotely(runner: CellRunner) -> Iterator[None]:
    """Stop ends the remote work first. Then comes a KeyboardInterrupt, which `except Exception` lets by."""
    stopped, failure = threading.Event(), None

    def on_stop(*_: object) -> None:
        stopped.set()
        runner.interrupt()

    runner.begin_cell()
    usual = signal.signal(signal.SIGINT, on_stop) if _takes_signals() else None
    try:
        yield
    except Exception as error:
        if not stopped.is_set():
            raise
        failure = error
    finally:
        if usual is not None:
            signal.signal(signal.SIGINT, usual)
    if stopped.is_set():
        raise _as_keyboard_interrupt(failure or CellInterruptedError(INTERRUPTED))


def _as_keyboard_interrupt(error: Exception) -> KeyboardInterrupt:
    stop = KeyboardInterrupt(str(error))
    for name, missing in (("output", ""), ("reply", None), ("_render_traceback_", lambda: [str(error)])):
        setattr(stop, name, getattr(error, name, missing))
    return stop
