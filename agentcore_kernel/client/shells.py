"""`Shell` and `AsyncShell`: the remote shell for Python programs."""

import asyncio
import atexit
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict, TypeVar, Unpack

from agentcore_kernel.agent.reply import Reply, Transcript
from agentcore_kernel.agent.request import Payload
from agentcore_kernel.base import loop
from agentcore_kernel.base.caller import Asker
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.events import Ended
from agentcore_kernel.base.settings import Settings, time_limit
from agentcore_kernel.client.client import Client, Use
from agentcore_kernel.client.collector import Collector, Result
from agentcore_kernel.client.following import (
    finish,
    finish_async,
    finish_transfer_async,
    follow,
    follow_async,
)
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.launcher import Launcher
from agentcore_kernel.client.processes import (
    AsyncProcess,
    Completed,
    Data,
    Process,
    Reading,
    as_bytes,
)
from agentcore_kernel.files import download, upload
from agentcore_kernel.files.chores import ChoreWork
from agentcore_kernel.files.sync import mirror
from agentcore_kernel.files.sync.comparison import Order, Verb
from agentcore_kernel.files.sync.synced import Synced
from agentcore_kernel.helper.command import Command
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.shell.protocol.launch import Launch

if TYPE_CHECKING:
    from agentcore_kernel.client.file_system.file_system import AgentCoreFileSystem

T = TypeVar("T")
LocalPath = str | os.PathLike[str]
Paths = LocalPath | Sequence[LocalPath]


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
        self._client = Client.for_program(
            Settings.load(target=target, stop_on_close=stop_on_close, **settings)
        )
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

    @property
    def files(self) -> "AgentCoreFileSystem":
        """The VM's files, as an fsspec file system. Its methods block."""
        from agentcore_kernel.client.file_system.shell_files import ShellFileSystem

        return ShellFileSystem(
            lambda: self.session_id, lambda work, sink: self._use().do_chores(work, sink), self
        )

    def _use(self) -> Client:
        if self._client.use is Use.CLOSED:
            raise UsageError("This shell is closed. Make a new one.")
        _in_use.add(self)
        return self._client

    def _run(self, command: str, timeout: float | None) -> Job[Ended]:
        client, launch = self._use(), Launch.cell(command, terminal_input=False)
        timeout = time_limit(timeout)
        return Job(lambda job: client.run(job, launch, timeout))

    def _exec(self, process: RemoteProcess, input: Data | None, timeout: float | None) -> Job[int]:
        client, data, timeout = self._use(), as_bytes(b"" if input is None else input), time_limit(timeout)

        async def execute(job: Job[int]) -> int:
            await process.send(data)
            process.close_input()
            async with (await client.launcher(job.emit)).running(process, timeout or client.settings.timeout):
                return await process.wait()

        return Job(execute)

    def _start(self, process: RemoteProcess) -> Job[Launcher]:
        client = self._use()

        async def start(job: Job[Launcher]) -> Launcher:
            await (launcher := await client.launcher(job.emit)).start(process)
            return launcher

        return Job(start)

    def _put(self, local: Paths, remote: str, timeout: float | None) -> Job[str]:
        return self._transfer(partial(upload.put, local=_as_list(local), remote=os.fspath(remote)), timeout)

    def _get(self, remote: Paths, local: LocalPath, timeout: float | None) -> Job[Path]:
        return self._transfer(partial(download.get, remote=_as_list(remote), local=os.fspath(local)), timeout)

    def _mirror(
        self, verb: Verb, local: LocalPath, remote: str, paths: Paths, timeout: float | None, **switches: bool
    ) -> Job[Synced]:
        order = Order(verb, os.fspath(local), os.fspath(remote), _as_list(paths), **switches)
        return self._transfer(partial(mirror.mirror, order=order), timeout)

    def _diff(self, local: LocalPath, remote: str, ignore: bool, timeout: float | None) -> Job[str]:
        paths = os.fspath(local), os.fspath(remote)
        return self._transfer(lambda chores: mirror.diff(chores, *paths, ignore=ignore), timeout)

    def _transfer(self, work: ChoreWork[T], timeout: float | None) -> Job[T]:
        client, timeout = self._use(), time_limit(timeout)
        return Job(lambda job: client.do_chores(work, job.emit, timeout))

    def _invoke(self, payload: Payload, transcript: Transcript, timeout: float | None) -> Job[None]:
        from agentcore_kernel.client.invoking import invoke

        client, timeout = self._use(), time_limit(timeout)
        return Job(lambda job: invoke(client, payload, transcript, job.emit, timeout))

    def _detach(self) -> None:
        loop.submit(self._client.detach()).result()

    def _close(self) -> None:
        if self._pid == os.getpid():
            with Asker():
                loop.submit(self._client.close()).result()
        _in_use.discard(self)


def _as_list(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(each) for each in paths]


_in_use: set[_Base] = set()


@atexit.register
def _close_all() -> None:
    for shell in list(_in_use):
        shell._close()


class Shell(_Base):
    """One persistent bash in an AgentCore microVM. It works inside a running event loop too."""

    def run(self, command: str, *, check: bool = False, timeout: float | None = None) -> Result:
        """Runs bash text, with its standard input at end of file."""
        job = self._run(command, timeout)
        with Collector(command) as collector:
            for _ in follow(job, collector):
                pass
            return collector.result(job.outcome.result(), check)

    def stream(self, command: str, *, check: bool = True, timeout: float | None = None) -> Iterator[str]:
        """Yields output as it comes. Leaving the loop early interrupts the command."""
        job = self._run(command, timeout)
        with Collector(command, keep=False) as collector:
            yield from follow(job, collector)
            collector.result(job.outcome.result(), check)

    def exec(
        self,
        command: str,
        *,
        input: Data | None = None,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
        check: bool = False,
        timeout: float | None = None,
    ) -> Completed:
        """Runs bash text as a process beside the cells, with no terminal, and waits for its end.

        It starts in the shell's directory, with the shell's exported variables and those of `env`.
        """
        process = RemoteProcess(Command(command, cwd, env or {}))
        with Reading(process, text) as reading:
            finish(self._exec(process, input, timeout))
        return reading.completed(check)

    def start(
        self,
        command: str,
        *,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
    ) -> Process:
        """Starts a process as `exec` does, and returns while it runs. It ends when this shell is closed."""
        process = RemoteProcess(Command(command, cwd, env or {}))
        return Process(process, finish(self._start(process)), text)

    def put(self, local: Paths, remote: str, *, timeout: float | None = None) -> str:
        """Copies files, folders and patterns as `cp -r` would, and returns where they went."""
        return finish(self._put(local, remote, timeout))

    def get(self, remote: Paths, local: LocalPath, *, timeout: float | None = None) -> Path:
        """Copies files, folders and patterns as `cp -r` would, and returns where they went."""
        return finish(self._get(remote, local, timeout))

    def sync(
        self,
        local: LocalPath,
        remote: str,
        *,
        delete: bool = False,
        ignore: bool = True,
        dry_run: bool = False,
        force: bool = False,
        timeout: float | None = None,
    ) -> Synced:
        """Sends a local folder's changes to the VM. It changes nothing if both have changed a path."""
        switches = {"delete": delete, "ignore": ignore, "dry_run": dry_run, "force": force}
        return finish(self._mirror(Verb.SYNC, local, remote, (), timeout, **switches))

    def pull(
        self,
        remote: str,
        local: LocalPath,
        paths: Paths = (),
        *,
        delete: bool = False,
        ignore: bool = True,
        dry_run: bool = False,
        force: bool = False,
        timeout: float | None = None,
    ) -> Synced:
        """As `sync`, in the other direction. `paths` within the folder limit it to those."""
        switches = {"delete": delete, "ignore": ignore, "dry_run": dry_run, "force": force}
        return finish(self._mirror(Verb.PULL, local, remote, paths, timeout, **switches))

    def diff(
        self, local: LocalPath, remote: str, *, ignore: bool = True, timeout: float | None = None
    ) -> str:
        """What the VM has changed in a folder, as a patch that `git apply` takes."""
        return finish(self._diff(local, remote, ignore, timeout))

    def invoke(self, prompt_or_payload: Payload, *, timeout: float | None = None) -> Reply:
        """Prompts the agent on this VM, once, and returns its whole reply.

        An error has in `reply` what had come. After a timeout or an interrupt, the agent may go on.
        """
        with Transcript() as transcript:
            finish(self._invoke(prompt_or_payload, transcript, timeout))
        return transcript.reply()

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
        job = self._run(command, timeout)
        with Collector(command) as collector:
            async for _ in follow_async(job, collector):
                pass
            return collector.result(job.outcome.result(), check)

    async def stream(
        self, command: str, *, check: bool = True, timeout: float | None = None
    ) -> AsyncIterator[str]:
        job = self._run(command, timeout)
        with Collector(command, keep=False) as collector:
            async with aclosing(follow_async(job, collector)) as texts:
                async for text in texts:
                    yield text
            collector.result(job.outcome.result(), check)

    async def exec(
        self,
        command: str,
        *,
        input: Data | None = None,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
        check: bool = False,
        timeout: float | None = None,
    ) -> Completed:
        process = RemoteProcess(Command(command, cwd, env or {}))
        with Reading(process, text) as reading:
            await finish_async(self._exec(process, input, timeout))
        return reading.completed(check)

    async def start(
        self,
        command: str,
        *,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
    ) -> AsyncProcess:
        process = RemoteProcess(Command(command, cwd, env or {}))
        return AsyncProcess(process, await finish_async(self._start(process)), text)

    async def put(self, local: Paths, remote: str, *, timeout: float | None = None) -> str:
        return await finish_transfer_async(self._put(local, remote, timeout))

    async def get(self, remote: Paths, local: LocalPath, *, timeout: float | None = None) -> Path:
        return await finish_transfer_async(self._get(remote, local, timeout))

    async def sync(
        self,
        local: LocalPath,
        remote: str,
        *,
        delete: bool = False,
        ignore: bool = True,
        dry_run: bool = False,
        force: bool = False,
        timeout: float | None = None,
    ) -> Synced:
        switches = {"delete": delete, "ignore": ignore, "dry_run": dry_run, "force": force}
        return await finish_transfer_async(self._mirror(Verb.SYNC, local, remote, (), timeout, **switches))

    async def pull(
        self,
        remote: str,
        local: LocalPath,
        paths: Paths = (),
        *,
        delete: bool = False,
        ignore: bool = True,
        dry_run: bool = False,
        force: bool = False,
        timeout: float | None = None,
    ) -> Synced:
        switches = {"delete": delete, "ignore": ignore, "dry_run": dry_run, "force": force}
        return await finish_transfer_async(self._mirror(Verb.PULL, local, remote, paths, timeout, **switches))

    async def diff(
        self, local: LocalPath, remote: str, *, ignore: bool = True, timeout: float | None = None
    ) -> str:
        return await finish_transfer_async(self._diff(local, remote, ignore, timeout))

    async def invoke(self, prompt_or_payload: Payload, *, timeout: float | None = None) -> Reply:
        with Transcript() as transcript:
            await finish_async(self._invoke(prompt_or_payload, transcript, timeout))
        return transcript.reply()

    async def detach(self) -> None:
        await asyncio.to_thread(self._detach)

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
