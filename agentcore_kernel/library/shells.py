"""`Shell` and `AsyncShell`: the remote shell for Python programs."""

import asyncio
import atexit
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict, TypeVar, Unpack

from agentcore_kernel.account import sessions
from agentcore_kernel.asking import Asker, CodeRequest, ask_by_getpass
from agentcore_kernel.errors import UsageError
from agentcore_kernel.session import loop
from agentcore_kernel.session.client import Client, StopRule, Use
from agentcore_kernel.session.collector import Collector, Result
from agentcore_kernel.session.job import Batch, Job
from agentcore_kernel.session.stopping import find_session, stop_vm
from agentcore_kernel.settings import Settings
from agentcore_kernel.shell.events import Background, Ended, Notice
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.trace import log

T = TypeVar("T")
LocalPath = str | os.PathLike[str]


@dataclass(frozen=True)
class SessionInfo:
    """A session that this user has opened and not stopped. Times are seconds since the epoch."""

    session_id: str
    target: str
    started: float
    last_used: float


def list_sessions() -> list[SessionInfo]:
    """The most recently used comes first. AWS can't say which of them have expired."""
    return [
        SessionInfo(each.session_id, each.target, each.started, each.last_used)
        for each in sessions.recorded()
    ]


def stop_session(session_id: str) -> None:
    """Ends a session's VM, given its id or enough of its start. Raises unless the VM has then ended."""
    with Asker():
        report = stop_vm(find_session(session_id))
    for warning in report.warnings:
        log.warning("%s", warning)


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


class _Base:
    def __init__(
        self,
        target: str | None = None,
        *,
        stop_on_close: bool | None = None,
        **settings: Unpack[ShellSettings],
    ) -> None:
        """Connects on first use. What is not given comes from the environment.

        Closing stops a VM that this object started, unless the shell has a name or `stop_on_close` is off.
        """
        given = Settings.load(target=target, stop_on_close=stop_on_close, **settings)
        outlives_us = (
            given.stop_on_close is False or given.session_id or given.shell_id or given.presigned_url
        )
        self._client = Client(given, stop_rule=StopRule.NEVER if outlives_us else StopRule.IF_STARTED)
        self._pid = os.getpid()

    @property
    def session_id(self) -> str | None:
        """Known from the first use."""
        destination = self._client.destination
        return destination.session_id if destination else self._client.settings.session_id

    @property
    def shell_id(self) -> str | None:
        """Known from the first use."""
        return self._client.shell_id

    def _use(self) -> Client:
        if self._client.use is Use.CLOSED:
            raise UsageError("This shell is closed. Make a new one.")
        _in_use.add(self)
        return self._client

    def _start(self, command: str, timeout: float | None) -> Job[Ended]:
        if not isinstance(command, str):
            raise UsageError("A command is one string of bash. `shlex.join` makes one from a list.")
        client, launch = self._use(), Launch.cell(command, terminal_input=False)
        timeout = Settings.load(timeout=timeout).timeout if timeout is not None else None
        return Job(lambda job: client.run(job, launch, timeout))

    def _put(self, local: LocalPath, remote: str) -> Job[str]:
        client = self._use()
        return Job(lambda job: client.put(os.fspath(local), os.fspath(remote), job.emit))

    def _get(self, remote: str, local: LocalPath) -> Job[Path]:
        client = self._use()
        return Job(lambda job: client.get(os.fspath(remote), os.fspath(local), job.emit))

    def _detach(self) -> None:
        loop.submit(self._client.detach()).result()

    def _close(self) -> None:
        if self._pid == os.getpid():
            with Asker():
                loop.submit(self._client.close()).result()
        _in_use.discard(self)


_in_use: set[_Base] = set()


@atexit.register
def _close_all() -> None:
    for shell in list(_in_use):
        shell._close()


def _attend_to(batch: Batch) -> Batch:
    for event in batch.events:
        if isinstance(event, Notice):
            log.warning("%s", event.text)
        elif isinstance(event, CodeRequest) and event.is_open:
            ask_by_getpass(event)
        # At debug level the log is a trace, which people share.
        elif isinstance(event, Background) and not log.isEnabledFor(logging.DEBUG):
            log.info("Background output: %r", event.data)
    return batch


class Shell(_Base):
    """One persistent bash in an AgentCore microVM. It works inside a running event loop too."""

    def run(self, command: str, *, check: bool = False, timeout: float | None = None) -> Result:
        """Runs bash text, with its standard input at end of file."""
        job = self._start(command, timeout)
        with Collector(command) as collector:
            for _ in _follow(job, collector):
                pass
            return collector.result(job.outcome.result(), check)

    def stream(self, command: str, *, check: bool = True, timeout: float | None = None) -> Iterator[str]:
        """Yields output as it comes. Leaving the loop early interrupts the command."""
        job = self._start(command, timeout)
        with Collector(command, keep=False) as collector:
            yield from _follow(job, collector)
            collector.result(job.outcome.result(), check)

    def put(self, local: LocalPath, remote: str) -> str:
        """Copies a file or folder as `cp -r` would, and returns where it went."""
        return _finish(self._put(local, remote))

    def get(self, remote: str, local: LocalPath) -> Path:
        """Copies a file or folder as `cp -r` would, and returns where it went."""
        return _finish(self._get(remote, local))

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
        job = self._start(command, timeout)
        with Collector(command) as collector:
            async for _ in _follow_async(job, collector):
                pass
            return collector.result(job.outcome.result(), check)

    async def stream(
        self, command: str, *, check: bool = True, timeout: float | None = None
    ) -> AsyncIterator[str]:
        job = self._start(command, timeout)
        with Collector(command, keep=False) as collector:
            async with aclosing(_follow_async(job, collector)) as texts:
                async for text in texts:
                    yield text
            collector.result(job.outcome.result(), check)

    async def put(self, local: LocalPath, remote: str) -> str:
        return await _finish_async(self._put(local, remote))

    async def get(self, remote: str, local: LocalPath) -> Path:
        return await _finish_async(self._get(remote, local))

    async def detach(self) -> None:
        await asyncio.to_thread(self._detach)

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _follow(job: Job[T], collector: Collector) -> Iterator[str]:
    with closing(job.batches()) as batches:
        yield from filter(None, (collector.take(_attend_to(batch)) for batch in batches))


async def _follow_async(job: Job[T], collector: Collector) -> AsyncGenerator[str, None]:
    async with aclosing(job.batches_async()) as batches:
        async for batch in batches:
            if text := collector.take(_attend_to(batch)):
                yield text


def _finish(job: Job[T]) -> T:
    for _ in _follow(job, Collector()):
        pass
    return job.outcome.result()


async def _finish_async(job: Job[T]) -> T:
    async for _ in _follow_async(job, Collector()):
        pass
    return job.outcome.result()
