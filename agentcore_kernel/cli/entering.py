"""`agentcore-kernel shell`: a terminal on the VM, in the user's own."""

import asyncio
import os
import re
import signal
import sys
from contextlib import closing, suppress

from agentcore_kernel.base import loop
from agentcore_kernel.base.caller import attend
from agentcore_kernel.base.errors import LinkError, UsageError
from agentcore_kernel.base.events import Arrival, CodeRequest, Event, Notice
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.base.trace import log
from agentcore_kernel.cli.guest_screen import GuestScreen
from agentcore_kernel.cli.one_off import one_off_client
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.job import Job
from agentcore_kernel.shell.terminal.terminal import Terminal, own_line
from agentcore_kernel.vm.lifetime import Owner
from agentcore_kernel.wire.link_state import LinkState, Phase

# Ctrl-], also as terminals send it to programs that have asked for longer codes.
DETACH_KEY = re.compile(rb"\x1d|\x1b\[(?:27;5;93~|93;5(?::1)?u)")
# The link is held back while this much waits to be drawn. More would make Ctrl-C slow to show.
MOST_UNWRITTEN = 256 * 1024
# How long a detach waits for the keys before it to leave.
FLUSH_SECONDS = 1
NO_TERMINAL = (
    "`shell` needs a terminal on Linux, macOS or WSL as its input and output. "
    "To run a command or a script, use `agentcore-kernel exec -- bash`."
)
RECONNECTING = " Reconnecting. Keys are dropped meanwhile. Ctrl-] detaches. "


class _Signalled(BaseException):
    pass


def shell(**flags: str | None) -> int:
    """Returns the shell's exit code. Raises for a failure of our own."""
    if os.name != "posix" or not (os.isatty(0) and os.isatty(1)):
        raise UsageError(NO_TERMINAL)
    client = None
    try:
        with one_off_client(Settings.load(**flags)) as client:
            try:
                exit_code = _Sitting(client).run()
            except _Signalled as signalled:
                exit_code = 128 + signalled.args[0]
            client.lifetime.has_failed = exit_code != 0
    finally:
        if client and client.lifetime.may_run and not client.settings.presigned_url:
            _say_what_is_left(client)
    return exit_code


def _say_what_is_left(client: Client) -> None:
    if not (client.vm and client.terminal and client.terminal.link.generation):
        return
    session, stop = client.vm.session_id, f"  agentcore-kernel stop {client.vm.session_id}"
    if client.keeps_shell and client.terminal.link.phase is not Phase.ENDED:
        rejoin = f"  agentcore-kernel shell --session-id {session} --shell-id {client.shell_id}"
        left = "Detached. The shell runs until its VM expires. To rejoin it, or end the VM:"
        log.warning("%s\n%s\n%s", left, rejoin, stop)
    elif client.lifetime.owner is not Owner.OTHER and not client.lifetime.wants_stop:
        log.warning("The VM runs on until it expires. To end it now:\n%s", stop)


def _raise_signal(number: int, _: object) -> None:
    raise _Signalled(number)


class _Sitting:
    """The loop thread reads keys and decides what to draw. The main thread writes, since that may block."""

    def __init__(self, client: Client) -> None:
        from agentcore_kernel.cli.keyboard import Keyboard

        self._client, self._screen, self._keyboard = client, GuestScreen(), Keyboard(self._on_keys)
        self._terminal: Terminal | None = None
        self._unwritten, self._has_begun, self._has_note = 0, False, False

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, _raise_signal)
        signal.signal(signal.SIGWINCH, lambda *_: loop.soon(self._resize))
        signal.signal(signal.SIGCONT, lambda *_: loop.soon(self._keyboard.take_again))
        log.warning("Connecting. Ctrl-C gives up.")
        job = Job(self._attend)
        try:
            with closing(job.batches()) as batches:
                for batch in batches:
                    for event in batch.events:
                        self._act_on(event)
        finally:
            with suppress(OSError):
                _write(loop.call(self._leave))
        return job.outcome.result()

    def _act_on(self, event: Event) -> None:
        if isinstance(event, bytes):
            _write(event)
            loop.soon(self._count_unwritten, -len(event))
        elif not self._keyboard.is_taken:
            attend(event)
        elif isinstance(event, Notice | Arrival):
            _write(b"\r\n" + own_line(printable(event.text)))
        elif isinstance(event, CodeRequest):
            loop.call(self._keyboard.give_back)
            attend(event)
            loop.call(self._keyboard.take)

    async def _attend(self, job: Job[int]) -> int:
        self._job, self._terminal = job, await self._client.enter(self._show)
        link = self._terminal.link
        self._resize()
        link.state.watch(self._on_state)
        await link.changes.until(lambda: not link.active)
        if link.phase is Phase.TAKEN_OVER:
            # The VM must not be stopped under that client.
            await self._client.detach()
            raise LinkError("Another client took over this shell.")
        if link.phase is Phase.DETACHED:
            return 0
        if not link.exit or link.exit.code is None:
            raise link.error
        if link.exit.signal:
            job.emit(Notice(link.state.value.detail))
        return link.exit.code

    def _on_keys(self, keys: bytes) -> None:
        assert self._terminal and self._client.vm
        typed, *after = DETACH_KEY.split(keys, 1)
        if typed:
            self._terminal.type(typed)
        if after:
            self._client.vm.tasks.start(self._detach(self._terminal))

    async def _detach(self, terminal: Terminal) -> None:
        if terminal.link.is_uploading:
            with suppress(TimeoutError):
                await asyncio.wait_for(terminal.link.round_trip(), FLUSH_SECONDS)
        await self._client.detach()

    def _resize(self) -> None:
        with suppress(OSError):
            if self._terminal and all(size := os.get_terminal_size(1)):
                self._terminal.resize(*size)

    def _on_state(self, state: LinkState) -> None:
        assert self._terminal and self._client.vm
        if state.phase is Phase.RECONNECTING and self._has_begun and not self._has_note:
            self._has_note = True
            self._draw(self._screen.below_cursor(RECONNECTING[: self._terminal.link.size[0] - 1]))
        elif state.phase is not Phase.RECONNECTING and self._has_note:
            self._has_note = False
            self._draw(self._screen.below_cursor(""))
            if self._screen.is_full_screen:
                self._client.vm.tasks.start(self._terminal.link.nudge())

    def _show(self, output: bytes) -> None:
        # Until then Ctrl-C gives up, and an MFA code can be typed.
        if not self._has_begun:
            self._has_begun = True
            self._keyboard.take()
            self._draw(own_line("Ctrl-] detaches.").decode())
        self._draw(self._screen.pass_on(output))

    def _draw(self, text: str) -> None:
        if data := text.encode():
            self._count_unwritten(len(data))
            self._job.emit(data)

    def _count_unwritten(self, change: int) -> None:
        self._unwritten += change
        if self._terminal:
            link = self._terminal.link
            (link.hold if self._unwritten > MOST_UNWRITTEN else link.release)(self)

    def _leave(self) -> bytes:
        """Returns what puts the screen back as a local shell expects it."""
        self._keyboard.give_back()
        if not (self._terminal and self._has_begun):
            return b""
        self._terminal.link.release(self)
        erasure = self._screen.below_cursor("") if self._has_note else ""
        has_prompt_left = not self._terminal.link.exit
        return (erasure + self._screen.restoration() + "\r\n" * has_prompt_left).encode()


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
