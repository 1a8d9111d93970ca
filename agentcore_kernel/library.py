"""`Shell` and `AsyncShell`: the remote shell for Python programs."""

import asyncio
import atexit
import logging
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict, TypeVar, Unpack

from agentcore_kernel.errors import AgentCoreError, CommandError, UsageError
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client
from agentcore_kernel.session.job import Job
from agentcore_kernel.settings import Settings
from agentcore_kernel.shell.events import Background, Ended, Event, Notice
from agentcore_kernel.shell.text import TextDecoder

T = TypeVar("T")
LocalPath = str | os.PathLike[str]

log = logging.getLogger("agentcore_kernel")


@dataclass(frozen=True)
class Result:
    """`notices` says if output was lost, or the shell was new."""

    output: str
    exit_code: int
    duration: float
    notices: tuple[str, ...] = ()


class ShellSettings(TypedDict, total=False):
    session_id: str | None
    shell_id: str | None
    qualifier: str | None
    auth: str | None
    profile: str | None
    region: str | None
    bearer_token: str | None
    bearer_token_file: LocalPath | None
    presigned_url: str | None
    timeout: float | None
    detach_after: float | None
    journal: bool | None
    retry_delays: Sequence[float] | None
    retry_for: float | None


class Collector:
    """Turns a cell's events into text, and then into its Result."""

    def __init__(self, keep: bool = True) -> None:
        self._keep, self._decoder = keep, TextDecoder()
        self._parts: list[str] = []
        self._notices: list[str] = []

    def take(self, events: list[Event], final: bool) -> str:
        self._notices += [event.text for event in events if isinstance(event, Notice)]
        text = self._decoder.decode(b"".join(event for event in events if isinstance(event, bytes)), final)
        if self._keep:
            self._parts.append(text)
        return text

    def result(self, ended: Ended, check: bool) -> Result:
        output = "".join(self._parts)
        if check and ended.exit_code:
            raise CommandError(ended.exit_code, output)
        return Result(output, ended.exit_code, ended.duration, tuple(self._notices))


class _Base:
    def __init__(
        self, target: str | None = None, *, stop_on_close: bool = True, **settings: Unpack[ShellSettings]
    ) -> None:
        """Connects on first use. What is not given comes from the environment.

        `stop_on_close` stops the VM, if this object started it and the shell has no name.
        """
        self._client = Client(Settings.load(target=target, **settings))
        given = self._client.settings
        self._owns_vm = stop_on_close and not (given.session_id or given.shell_id or given.presigned_url)
        self._detached = self._closed = False
        self._pid = os.getpid()

    @property
    def session_id(self) -> str | None:
        """Known from the first use."""
        place = self._client.place
        return place.address.session_id if place else self._client.settings.session_id

    @property
    def shell_id(self) -> str | None:
        """Known from the first use."""
        place = self._client.place
        return place.address.shell_id if place else self._client.settings.shell_id

    def _use(self) -> Client:
        if self._closed:
            raise UsageError("This shell is closed. Make a new one.")
        self._detached = False
        _in_use.add(self)
        return self._client

    def _start(self, command: str, timeout: float | None) -> Job[Ended]:
        if not isinstance(command, str):
            raise UsageError("A command is one string of bash. `shlex.join` makes one from a list.")
        return self._use().run(
            command, timeout=Settings.load(timeout=timeout).timeout if timeout is not None else None
        )

    def _detach(self) -> None:
        self._detached = True
        loop.submit(self._client.detach()).result()

    def _close(self) -> None:
        was_closed, self._closed = self._closed, True
        _in_use.discard(self)
        if was_closed or self._detached or self._pid != os.getpid():
            return
        loop.submit(self._client.close()).result()
        if self._owns_vm and self._client.place and self._client.has_dialled:
            try:
                self._client.place.stop()
            except (AgentCoreError, OSError) as error:
                log.warning("Session %s is left to expire. %s", self.session_id, error)


_in_use: set[_Base] = set()


@atexit.register
def _close_all() -> None:
    for shell in list(_in_use):
        shell._close()


def _logged(events: list[Event]) -> list[Event]:
    for event in events:
        if isinstance(event, Notice):
            log.warning("%s", event.text)
        elif isinstance(event, Background):
            log.info("Background output: %r", event.data)
    return events


class Shell(_Base):
    """One persistent bash in an AgentCore microVM. It works inside a running event loop too."""

    def run(self, command: str, *, check: bool = False, timeout: float | None = None) -> Result:
        """Runs bash text, with its standard input at end of file."""
        job, collector = self._start(command, timeout), Collector()
        for _ in _follow(job, collector):
            pass
        return collector.result(job.outcome.result(), check)

    def stream(self, command: str, *, check: bool = True, timeout: float | None = None) -> Iterator[str]:
        """Yields output as it comes. Leaving the loop early interrupts the command."""
        job, collector = self._start(command, timeout), Collector(keep=False)
        yield from _follow(job, collector)
        collector.result(job.outcome.result(), check)

    def put(self, local: LocalPath, remote: str) -> str:
        """Copies a file or folder as `cp -r` would, and returns where it went."""
        return _finish(self._use().put(os.fspath(local), os.fspath(remote)))

    def get(self, remote: str, local: LocalPath) -> Path:
        """Copies a file or folder as `cp -r` would, and returns where it went."""
        return _finish(self._use().get(os.fspath(remote), os.fspath(local)))

    def detach(self) -> None:
        """Leaves the shell and its VM running, even at `close`. Further use attaches again."""
        self._detach()

    def close(self) -> None:
        """Ends the shell, or detaches from a named one."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncShell(_Base):
    """`Shell` for asyncio. Cancelling a call interrupts its command."""

    async def run(self, command: str, *, check: bool = False, timeout: float | None = None) -> Result:
        job, collector = self._start(command, timeout), Collector()
        async for _ in _follow_async(job, collector):
            pass
        return collector.result(job.outcome.result(), check)

    async def stream(
        self, command: str, *, check: bool = True, timeout: float | None = None
    ) -> AsyncIterator[str]:
        job, collector = self._start(command, timeout), Collector(keep=False)
        try:
            async for text in _follow_async(job, collector):
                yield text
        finally:
            job.interrupt()
        collector.result(job.outcome.result(), check)

    async def put(self, local: LocalPath, remote: str) -> str:
        return await _finish_async(self._use().put(os.fspath(local), os.fspath(remote)))

    async def get(self, remote: str, local: LocalPath) -> Path:
        return await _finish_async(self._use().get(os.fspath(remote), os.fspath(local)))

    async def detach(self) -> None:
        await asyncio.to_thread(self._detach)

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _follow(job: Job[T], collector: Collector) -> Iterator[str]:
    try:
        final = False
        while not final:
            events = _logged(job.take(None))
            if text := collector.take(events, final := job.drained):
                yield text
    finally:
        if not job.outcome.done():
            job.interrupt()
            wait([job.outcome], 10)


async def _follow_async(job: Job[T], collector: Collector) -> AsyncIterator[str]:
    try:
        final = False
        while not final:
            events = _logged(await job.take_async())
            if text := collector.take(events, final := job.drained):
                yield text
    finally:
        job.interrupt()


def _finish(job: Job[T]) -> T:
    for _ in _follow(job, Collector()):
        pass
    return job.outcome.result()


async def _finish_async(job: Job[T]) -> T:
    async for _ in _follow_async(job, Collector()):
        pass
    return job.outcome.result()
