"""`Process` and `AsyncProcess`: a process on the VM, for Python programs."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self, TypeVar

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import (
    AgentCoreError,
    CellTimeoutError,
    CommandError,
    LinkError,
    OutputCarryingError,
    UsageError,
)
from agentcore_kernel.base.settings import time_limit
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.following import Steps, awaited, blocking, wait_for
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.launcher import Launcher
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import RemoteProcess

T = TypeVar("T")
Data = str | bytes | bytearray | memoryview
StreamName = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class Completed:
    """`stdout` and `stderr` are text, or bytes if `text` was off. Signal N gives the exit code 128 + N."""

    stdout: Any
    stderr: Any
    exit_code: int
    duration: float


def as_bytes(data: Data) -> bytes:
    if not isinstance(data, Data):
        raise UsageError(f"Input must be text or bytes, and not {type(data).__name__}.")
    return data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(data)


class Reading:
    """Takes a process's output. An error or an interrupt that leaves its `with` block is given the rest."""

    def __init__(self, process: RemoteProcess, text: bool) -> None:
        self._process, self._text = process, text
        self._decoders = {source: codecs.getincrementaldecoder("utf-8")("replace") for source in Source}
        self._rests = dict.fromkeys(Source, "" if text else b"")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, AgentCoreError | KeyboardInterrupt | asyncio.CancelledError):
            stdout, stderr = map(self._rest_of, Source)
            vars(error).update(stdout=stdout, stderr=stderr)
            if isinstance(error, OutputCarryingError):
                texts = tuple(
                    each if self._text else each.decode(errors="replace") for each in (stdout, stderr)
                )
                error.output, error._streams = "".join(texts), texts

    def take(self, source: Source, is_last: bool) -> Any:
        """It begins with what the error of a timeout has shown, since the process went on."""
        shown, self._rests[source] = self._rests[source], self._rests[source][:0]
        return shown + self._decode(source, self._process.read(source), is_last)

    def holds(self, source: Source) -> bool:
        return bool(self._rests[source])

    def completed(self, check: bool) -> Completed:
        process = self._process
        assert process.exit_code is not None
        if check and process.exit_code:
            with self:
                raise CommandError(process.exit_code, "", process.command.text)
        stdout, stderr = map(self._rest_of, Source)
        return Completed(stdout, stderr, process.exit_code, process.duration)

    def _rest_of(self, source: Source) -> Any:
        self._rests[source] += self._decode(source, self._process.read_all(source), self._process.is_done)
        return self._rests[source]

    def _decode(self, source: Source, data: bytes, is_last: bool) -> Any:
        return self._decoders[source].decode(data, is_last) if self._text else data


class _Verbs:
    def __init__(self, process: RemoteProcess, client: Client, launcher: Launcher, text: bool) -> None:
        self._process, self._client, self._launcher = process, client, launcher
        self._reading = Reading(process, text)

    @property
    def pid(self) -> int | None:
        """Its number on the VM, which is that of its process group too."""
        return self._process.pid

    def poll(self) -> int | None:
        """The exit code, or None while it runs. Raises if it was lost."""
        loop.soon(self._process.note_poll)
        if self._process.error and self._process.exit_code is None:
            raise self._process.error
        return self._process.exit_code

    def _do(self, work: Callable[[], Awaitable[T]]) -> Steps[T]:
        self._client.check_process()

        async def attended(_: object) -> T:
            self._launcher.vm.news.listen()
            return await work()

        return wait_for(Job(attended))

    def _send(self, data: Data) -> Steps[None]:
        """Queues input, once earlier input is on its way. A closed stdin is a BrokenPipeError."""
        return self._do(partial(self._process.send, as_bytes(data)))

    def _close_stdin(self) -> Steps[None]:
        """The process reads end of file after all that was sent."""
        loop.soon(self._process.close_input)
        yield from ()

    def _wait(self, timeout: float | None = None, *, check: bool = False) -> Steps[Completed]:
        """The result has the output that `stream` has not yielded. An interrupt kills the process.

        After a timeout it goes on, and you may wait again.
        """
        process, seconds = self._process, 0 if timeout == 0 else time_limit(timeout)

        async def wait() -> bool:
            async with self._launcher.limiting(process):
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await process.wait()
            return process.is_done

        with self._reading:
            if not (yield from self._do(wait)):
                raise CellTimeoutError(f"The process still runs after {seconds:g} s. Wait again, or kill it.")
        return self._reading.completed(check)

    def _kill(self) -> Steps[None]:
        """Ends its whole process group with SIGKILL."""
        if not (yield from self._do(partial(self._launcher.kill, self._process))):
            raise LinkError("The link is down, so the process will be killed on reconnect.")

    def _has_more(self, source: Source) -> Steps[bool]:
        return self._reading.holds(source) or (
            yield from self._do(partial(self._process.until_readable, source))
        )

    @contextmanager
    def _as_reader(self, name: StreamName) -> Iterator[Source]:
        if name not in ("stdout", "stderr"):
            raise UsageError(f'A process has the streams "stdout" and "stderr", and no {name!r}.')
        loop.soon(self._process.count_reader, source := Source[name.upper()], 1)
        try:
            yield source
        finally:
            loop.soon(self._process.count_reader, source, -1)


class Process(_Verbs):
    """What `Shell.start` returns. One thread may send while others read."""

    send, close_stdin = blocking(_Verbs._send), blocking(_Verbs._close_stdin)
    wait, kill, _read_on = blocking(_Verbs._wait), blocking(_Verbs._kill), blocking(_Verbs._has_more)

    def stream(self, name: StreamName = "stdout") -> Iterator[Any]:
        """Yields one stream as it comes. The process goes on if the loop is left, and it may be resumed."""
        with self._as_reader(name) as source:
            has_more = True
            while has_more:
                has_more = self._read_on(source)
                if part := self._reading.take(source, is_last=not has_more):
                    yield part


class AsyncProcess(_Verbs):
    """`Process` for asyncio. Cancelling `wait` kills it."""

    send, close_stdin = awaited(_Verbs._send), awaited(_Verbs._close_stdin)
    wait, kill, _read_on = awaited(_Verbs._wait), awaited(_Verbs._kill), awaited(_Verbs._has_more)

    async def stream(self, name: StreamName = "stdout") -> AsyncIterator[Any]:
        with self._as_reader(name) as source:
            has_more = True
            while has_more:
                has_more = await self._read_on(source)
                if part := self._reading.take(source, is_last=not has_more):
                    yield part
