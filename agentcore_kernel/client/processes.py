"""`Process` and `AsyncProcess`: a process on the VM, for Python programs."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import (
    AgentCoreError,
    CommandError,
    LinkError,
    OutputCarryingError,
    UsageError,
)
from agentcore_kernel.base.settings import time_limit
from agentcore_kernel.client.following import finish, finish_async
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.launcher import Launcher
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import RemoteProcess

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
        return self._decode(source, self._process.read(source), is_last)

    def completed(self, check: bool) -> Completed:
        process = self._process
        assert process.exit_code is not None
        if check and process.exit_code:
            with self:
                raise CommandError(process.exit_code, "", process.command.text)
        stdout, stderr = map(self._rest_of, Source)
        return Completed(stdout, stderr, process.exit_code, process.duration)

    def _rest_of(self, source: Source) -> Any:
        self._rests[source] += self._decode(source, self._process.read_all(source), is_last=True)
        return self._rests[source]

    def _decode(self, source: Source, data: bytes, is_last: bool) -> Any:
        return self._decoders[source].decode(data, is_last) if self._text else data


class _Base:
    def __init__(self, process: RemoteProcess, launcher: Launcher, text: bool) -> None:
        self._process, self._launcher, self._reading = process, launcher, Reading(process, text)

    def _send(self, data: Data) -> Job[None]:
        encoded = as_bytes(data)
        return Job(lambda _: self._process.send(encoded))

    @contextmanager
    def _as_reader(self, name: StreamName) -> Iterator[Source]:
        if name not in ("stdout", "stderr"):
            raise UsageError(f'A process has the streams "stdout" and "stderr", and no {name!r}.')
        loop.soon(self._process.count_reader, source := Source[name.upper()], 1)
        try:
            yield source
        finally:
            loop.soon(self._process.count_reader, source, -1)

    def _await_output(self, source: Source) -> Job[bool]:
        return Job(lambda _: self._process.until_readable(source))

    def _wait(self, timeout: float | None) -> Job[int]:
        timeout = time_limit(timeout)

        async def wait(_: object) -> int:
            async with self._launcher.limiting(self._process, timeout):
                return await self._process.wait()

        return Job(wait)

    def _kill(self) -> Job[None]:
        async def kill(_: object) -> None:
            if not await self._launcher.kill(self._process):
                raise LinkError("The link is down, so the process will be killed on reconnect.")

        return Job(kill)


class Process(_Base):
    """What `Shell.start` returns. One thread may send while others read."""

    def send(self, data: Data) -> None:
        """Queues input, once earlier input is on its way. A closed stdin is a BrokenPipeError."""
        finish(self._send(data))

    def close_stdin(self) -> None:
        """The process reads end of file after all that was sent."""
        loop.soon(self._process.close_input)

    def stream(self, name: StreamName = "stdout") -> Iterator[Any]:
        """Yields one stream as it comes. The process goes on if the loop is left, and it may be resumed."""
        with self._as_reader(name) as source:
            has_more = True
            while has_more:
                has_more = finish(self._await_output(source))
                if part := self._reading.take(source, is_last=not has_more):
                    yield part

    def wait(self, timeout: float | None = None, *, check: bool = False) -> Completed:
        """The result has the output that `stream` has not yielded. A timeout or an interrupt kills it."""
        with self._reading:
            finish(self._wait(timeout))
        return self._reading.completed(check)

    def kill(self) -> None:
        """Ends its whole process group with SIGKILL."""
        finish(self._kill())


class AsyncProcess(_Base):
    """`Process` for asyncio. Cancelling `wait` kills it."""

    async def send(self, data: Data) -> None:
        await finish_async(self._send(data))

    async def close_stdin(self) -> None:
        loop.soon(self._process.close_input)

    async def stream(self, name: StreamName = "stdout") -> AsyncIterator[Any]:
        with self._as_reader(name) as source:
            has_more = True
            while has_more:
                has_more = await finish_async(self._await_output(source))
                if part := self._reading.take(source, is_last=not has_more):
                    yield part

    async def wait(self, timeout: float | None = None, *, check: bool = False) -> Completed:
        with self._reading:
            await finish_async(self._wait(timeout))
        return self._reading.completed(check)

    async def kill(self) -> None:
        await finish_async(self._kill())
