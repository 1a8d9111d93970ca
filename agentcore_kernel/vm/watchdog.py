"""Sees that no VM outlives the program that owns it, however that ends.

At a normal exit, one hook closes every client. For any other end, one small process holds the orders
to stop, and carries them out when its pipe from the program closes.
"""

import asyncio
import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from agentcore_kernel.base import loop
from agentcore_kernel.base.caller import Caller
from agentcore_kernel.base.trace import log, trace

# What a close has not done by then is left to the watchdog.
EXIT_SECONDS = 15
RESTART_SECONDS = 1

Close = Callable[[bool], Coroutine[Any, Any, None]]


class Watchdog:
    """It lives on the loop thread. Its process runs only while it has orders."""

    def __init__(self) -> None:
        self.closers: set[Close] = set()
        self._orders: dict[object, object] = {}
        self._has_exited_badly: bool | None = None
        self._pipe: int | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def guard(self, owner: object, order: object) -> None:
        """`order` is an orphans.Order, or None to withdraw the owner's."""
        if order != self._orders.get(owner):
            self._orders = {each: held for each, held in (self._orders | {owner: order}).items() if held}
            self._send({owner: order})
            self._keep_process()

    def watch_exit_code(self) -> None:
        """Python tells an exit hook of a traceback, but not of the code that `sys.exit` was given."""

        def noting_exit(code: Any = None) -> NoReturn:
            self._has_exited_badly = bool(code)
            usual_exit(code)

        if self._has_exited_badly is None:
            self._has_exited_badly, usual_exit, sys.exit = False, sys.exit, noting_exit

    def forget_parent(self) -> None:
        """A forked child owns none of these VMs, and must not keep the pipe open."""
        self.closers.clear()
        self._orders.clear()
        self._hang_up()

    def close_all(self) -> None:
        has_failed = hasattr(sys, "last_value") or bool(self._has_exited_badly)

        async def close() -> None:
            await asyncio.gather(*(each(has_failed) for each in self.closers))

        if self.closers:
            with Caller(), suppress(TimeoutError):
                loop.submit(close()).result(EXIT_SECONDS)

    def _keep_process(self) -> None:
        if not self._orders:
            self._hang_up()
        elif not self._process:
            try:
                self._start()
            except OSError as error:
                log.warning("No watchdog could start, so a kill would leave VMs running: %s", error)

    def _start(self) -> None:
        self._hang_up()
        # A relative place may have gone with the working folder.
        places = [*filter(os.path.isabs, map(str, sys.path)), str(Path(__file__).parents[2])]
        reading, self._pipe = os.pipe()
        with open(reading, "rb") as stdin:
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("watchdog_process.py")],
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(places)},
                # Terminals, Jupyter and CI all signal a whole process group.
                start_new_session=True,
            )
        self._send(self._orders)
        threading.Thread(target=self._outwait, args=[process], name="agentcore-watchdog", daemon=True).start()

    def _outwait(self, process: "subprocess.Popen[bytes]") -> None:
        if process.wait() > 0:
            # It has failed by itself, and the next may too.
            time.sleep(RESTART_SECONDS)
        loop.soon(self._replace, process)

    def _replace(self, process: "subprocess.Popen[bytes]") -> None:
        if process is self._process:
            trace("the watchdog ended with exit code %d", process.returncode)
            self._process = None
            self._keep_process()

    def _send(self, changes: dict[object, object]) -> None:
        sealed = {id(owner): order and pickle.dumps(order) for owner, order in changes.items()}
        # One that has died is replaced, and its successor gets every order.
        with suppress(OSError):
            if self._pipe is not None:
                with open(self._pipe, "wb", closefd=False) as pipe:
                    pickle.dump(sealed, pipe)

    def _hang_up(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
        self._pipe = self._process = None


watchdog = Watchdog()
atexit.register(watchdog.close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.forget_parent)
