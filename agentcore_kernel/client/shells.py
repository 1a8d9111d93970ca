"""`Shell` and `AsyncShell`: the remote shell for Python programs. They differ only in how they wait."""

import os
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, Self, TypedDict, TypeVar, Unpack

from agentcore_kernel.agent.reply import Reply
from agentcore_kernel.agent.request import Payload
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import UsageError, is_failure
from agentcore_kernel.base.events import Ended
from agentcore_kernel.base.settings import ON_SUCCESS, Settings
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.collector import Collector, Result
from agentcore_kernel.client.following import Steps, awaited, blocking, follow, follow_async, wait_for
from agentcore_kernel.client.forwarding import Forward, open_forward
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.processes import AsyncProcess, Completed, Data, Process, Reading, as_bytes
from agentcore_kernel.client.sessions import log_warnings
from agentcore_kernel.files.sync.synced import Synced
from agentcore_kernel.helper.command import Command
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.vm.lifetime import PROGRAM
from agentcore_kernel.vm.watchdog import watchdog

if TYPE_CHECKING:
    from agentcore_kernel.client.file_system.file_system import AgentCoreFileSystem

LocalPath = str | os.PathLike[str]
Paths = LocalPath | Sequence[LocalPath]
T = TypeVar("T")
P = TypeVar("P", Process, AsyncProcess)


class ShellSettings(TypedDict, total=False):
    session_id: str | None
    name: str | None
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
    stop_on_close: bool | Literal["success"] | None
    journal: bool | None
    retry_delays: Sequence[float] | None
    retry_for: float | None
    protocol: str | None
    user_id: str | None
    actor_id: str | None
    agent_url: str | None


class _Verbs(Generic[P]):
    _process_type: type[P]
    _earlier_error: BaseException | None = None

    def __init__(self, target: str | None = None, **settings: Unpack[ShellSettings]) -> None:
        """Connects on first use. What is not given comes from the environment.

        Closing stops a VM that this object started, unless an id leads back to it or `stop_on_close` is off.
        """
        self._own_client = Client(Settings.load(target=target, **settings), PROGRAM)
        self._earlier_error = sys.exception()
        if self._own_client.settings.stop_on_close == ON_SUCCESS:
            watchdog.watch_exit_code()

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

        return ShellFileSystem(lambda: self.session_id, self._use, self)

    @property
    def _client(self) -> Client:
        return self._own_client

    def _use(self) -> Client:
        (client := self._client).check_process()
        if client.is_closed:
            raise UsageError("This shell is closed. Make a new one.")
        return client

    def _cell(self, command: str, timeout: float | None) -> Job[Ended]:
        client, launch = self._use(), Launch.cell(command, terminal_input=False)
        return Job(lambda job: client.run(job, launch, timeout))

    def _run(self, command: str, *, check: bool = False, timeout: float | None = None) -> Steps[Result]:
        """Runs bash text, with its standard input at end of file."""
        with Collector(command) as collector:
            ended = yield from wait_for(self._cell(command, timeout), collector)
            return collector.result(ended, check)

    def _exec(
        self,
        command: str,
        *,
        input: Data | None = None,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
        check: bool = False,
        timeout: float | None = None,
    ) -> Steps[Completed]:
        """Runs bash text as a process beside the cells, with no terminal, and waits for its end.

        It starts in the shell's directory, with the shell's exported variables and those of `env`.
        """
        client, process = self._use(), RemoteProcess(Command(command, cwd, env or {}))
        data = as_bytes(b"" if input is None else input)
        with Reading(process, text) as reading:
            yield from wait_for(Job(lambda _: client.exec(process, data, timeout)))
        return reading.completed(check)

    def _start(
        self,
        command: str,
        *,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
    ) -> Steps[P]:
        """Starts a process as `exec` does, and returns while it runs. It ends when this shell is closed."""
        client, process = self._use(), RemoteProcess(Command(command, cwd, env or {}))
        launcher = yield from wait_for(Job(lambda _: client.start(process)))
        return self._process_type(process, client, launcher, text)

    def _put(self, local: Paths, remote: str, *, timeout: float | None = None) -> Steps[str]:
        """Copies files, folders and patterns as `cp -r` would, and returns where they went."""
        return _transfer(self._use().put(_as_list(local), os.fspath(remote), timeout))

    def _get(self, remote: Paths, local: LocalPath, *, timeout: float | None = None) -> Steps[Path]:
        """Copies files, folders and patterns as `cp -r` would, and returns where they went."""
        return _transfer(self._use().get(_as_list(remote), os.fspath(local), timeout))

    def _sync(
        self,
        local: LocalPath,
        remote: str,
        *,
        delete: bool = False,
        ignore: bool = True,
        dry_run: bool = False,
        force: bool = False,
        timeout: float | None = None,
    ) -> Steps[Synced]:
        """Sends a local folder's changes to the VM. It changes nothing if both have changed a path."""
        switches = {"delete": delete, "ignore": ignore, "dry_run": dry_run, "force": force}
        return _transfer(
            self._use().mirror("sync", os.fspath(local), os.fspath(remote), (), timeout, **switches)
        )

    def _pull(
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
    ) -> Steps[Synced]:
        """As `sync`, in the other direction. `paths` within the folder limit it to those."""
        switches = {"delete": delete, "ignore": ignore, "dry_run": dry_run, "force": force}
        return _transfer(
            self._use().mirror(
                "pull", os.fspath(local), os.fspath(remote), _as_list(paths), timeout, **switches
            )
        )

    def _diff(
        self, local: LocalPath, remote: str, *, ignore: bool = True, timeout: float | None = None
    ) -> Steps[str]:
        """What the VM has changed in a folder, as a patch that `git apply` takes."""
        return _transfer(self._use().diff(os.fspath(local), os.fspath(remote), ignore, timeout))

    def _invoke(self, prompt_or_payload: Payload, *, timeout: float | None = None) -> Steps[Reply]:
        """Prompts the agent on this VM, once, and returns its whole reply.

        An error has in `reply` what had come. After a timeout or an interrupt, the agent may go on.
        """
        from agentcore_kernel.client.invoking import invoke

        client = self._use()
        with Transcript() as transcript:
            yield from wait_for(Job(lambda _: invoke(client, prompt_or_payload, transcript, timeout)))
        return transcript.reply()

    def _load_agent_env(self, pid: int | None = None) -> Steps[list[str]]:
        """Gives the shell the variables and the folder of the agent's process, and returns their names."""
        client = self._use()
        return (yield from wait_for(Job(lambda _: client.load_agent_env(pid)))).names

    def _forward(self, port: int, *, local_port: int | None = None) -> Steps[Forward]:
        """Makes a TCP port of the VM a port on this machine, until it or this shell is closed."""
        client = self._use()
        return (yield from wait_for(Job(lambda _: open_forward(client, port, local_port))))

    def _detach(self) -> Steps[None]:
        """Leaves the shell and its VM running, even at `close`. Further use attaches again."""
        (client := self._client).check_process()
        return wait_for(Job(lambda _: client.detach()))

    def _stop(self) -> Steps[None]:
        """Ends the VM now, whoever started it. Further use starts a new one."""
        (client := self._client).check_process()
        if report := (yield from wait_for(Job(lambda _: client.stop()))):
            log_warnings(report)

    def _close(self) -> Steps[None]:
        """Ends the shell, or detaches from a named one."""
        return self._leave(None if sys.exception() is self._earlier_error else sys.exception())

    def _leave(self, error: BaseException | None) -> Steps[None]:
        if not (client := self._client).is_inherited:
            yield from wait_for(Job(lambda _: client.close(has_failed=is_failure(error))))


def _as_list(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(each) for each in paths]


def _transfer(work: Awaitable[T]) -> Steps[T]:
    return wait_for(Job(lambda _: work), settles=True)


class Shell(_Verbs[Process]):
    """One persistent bash in an AgentCore microVM. It works inside a running event loop too."""

    _process_type = Process
    run, exec, start = blocking(_Verbs._run), blocking(_Verbs._exec), blocking(_Verbs[Process]._start)
    put, get, diff = blocking(_Verbs._put), blocking(_Verbs._get), blocking(_Verbs._diff)
    sync, pull, invoke = blocking(_Verbs._sync), blocking(_Verbs._pull), blocking(_Verbs._invoke)
    detach, stop, close = blocking(_Verbs._detach), blocking(_Verbs._stop), blocking(_Verbs._close)
    load_agent_env, forward = blocking(_Verbs._load_agent_env), blocking(_Verbs._forward)

    def stream(self, command: str, *, check: bool = True, timeout: float | None = None) -> Iterator[str]:
        """Yields output as it comes. Leaving the loop early interrupts the command."""
        job = self._cell(command, timeout)
        with Collector(command, keep=False) as collector:
            yield from follow(job, collector)
            collector.result(job.outcome.result(), check)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        blocking(self._leave)(error)


class AsyncShell(_Verbs[AsyncProcess]):
    """`Shell` for asyncio. Cancelling a call interrupts its command."""

    _process_type = AsyncProcess
    run, exec, start = awaited(_Verbs._run), awaited(_Verbs._exec), awaited(_Verbs[AsyncProcess]._start)
    put, get, diff = awaited(_Verbs._put), awaited(_Verbs._get), awaited(_Verbs._diff)
    sync, pull, invoke = awaited(_Verbs._sync), awaited(_Verbs._pull), awaited(_Verbs._invoke)
    detach, stop, close = awaited(_Verbs._detach), awaited(_Verbs._stop), awaited(_Verbs._close)
    load_agent_env, forward = awaited(_Verbs._load_agent_env), awaited(_Verbs._forward)

    async def stream(
        self, command: str, *, check: bool = True, timeout: float | None = None
    ) -> AsyncIterator[str]:
        job = self._cell(command, timeout)
        with Collector(command, keep=False) as collector:
            async with aclosing(follow_async(job, collector)) as texts:
                async for text in texts:
                    yield text
            collector.result(job.outcome.result(), check)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await awaited(self._leave)(error)
