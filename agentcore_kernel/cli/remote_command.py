"""`agentcore-kernel exec`: a process on the VM, with this program's three streams, signals and exit code."""

import os
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from agentcore_kernel.base import loop
from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.caller import attend
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.events import CodeRequest
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.cli.usage import EXEC_USAGE, KILLED_BY_SIGPIPE, OWN_FAILURE
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.job import Job
from agentcore_kernel.helper.command import Command
from agentcore_kernel.helper.messages import Source
from agentcore_kernel.helper.process import RemoteProcess, Stage
from agentcore_kernel.vm.lifetime import COMMAND
from agentcore_kernel.wire.link_state import Phase

FORWARDED = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# A process may ignore a signal. At this one we kill it.
LAST_SIGNAL = 3
_UNDER_WAY = b""


def exec(
    words: Sequence[str], cwd: str | None, env: Sequence[str], agent_env: bool, **flags: str | None
) -> int:
    """Returns the exit code. Raises for a failure of our own."""
    if not words:
        raise UsageError(EXEC_USAGE)
    command = Command(" ".join(quote(os.fsencode(word)) for word in words), cwd, dict(map(_variable, env)))
    client, exit_code = Client(Settings.load(**flags), COMMAND), OWN_FAILURE
    try:
        command = _in_agents_environment(command, client) if agent_env else command
        return (exit_code := _Relay(client, command).run())
    finally:
        loop.submit(client.close(has_failed=exit_code != 0)).result()


def _in_agents_environment(command: Command, client: Client) -> Command:
    from agentcore_kernel.agent.environment import for_process
    from agentcore_kernel.client.following import finish

    return replace(command, preparation=for_process(finish(Job(lambda _: client.agent_settings()))))


def _variable(word: str) -> tuple[str, str]:
    name, has_value, value = word.partition("=")
    if not (has_value or name in os.environ):
        raise UsageError(
            f"--env takes NAME=VALUE, or the name of a variable that is set here, and not {word!r}."
        )
    return name, value if has_value else os.environ[name]


class _Relay:
    """Each of the three streams has a thread, since any of them may block."""

    def __init__(self, client: Client, command: Command) -> None:
        self._client, self._process = client, RemoteProcess(command)
        self._signals = 0
        # Why we gave the process up: an exit code, or an error to raise.
        self._ending: int | AgentCoreError | None = None

    def run(self) -> int:
        copiers = [threading.Thread(target=self._copy_output, args=[each], daemon=True) for each in Source]
        self._job = job = Job(self._attend)
        for number in FORWARDED:
            # As under nohup, one that we were told to ignore stays so.
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        for batch in job.batches():
            for event in batch.events:
                if isinstance(event, CodeRequest):
                    self._ask(event)
                elif event == _UNDER_WAY:
                    # Only now, so that no notice lands among the output, and no MFA code in the input.
                    for copier in [*copiers, threading.Thread(target=self._copy_input, daemon=True)]:
                        copier.start()
                else:
                    attend(event)
        loop.call(self._process.abandon, AgentCoreError("It never started."))
        while self._ending is None and (writing := [each for each in copiers if each.is_alive()]):
            writing[0].join(0.1)
        if isinstance(self._ending, AgentCoreError):
            raise self._ending
        return job.outcome.result() if self._ending is None else self._ending

    def _ask(self, request: CodeRequest) -> None:
        # Our own handler would leave getpass waiting.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            attend(request)
        finally:
            signal.signal(signal.SIGINT, handler)

    async def _attend(self, job: Job[int]) -> int:
        process, launcher = self._process, await self._client.launcher()
        async with launcher.running(process, self._client.settings.timeout):
            job.emit(_UNDER_WAY)
            # `wait` would take the output in faster than it is written.
            await process.changes.until(lambda: process.is_done)
            return await process.wait()

    def _copy_input(self) -> None:
        try:
            while data := os.read(0, 1 << 20):
                loop.submit(self._process.send(data)).result()
        except AgentCoreError:
            return
        except OSError as error:
            return self._give_up(AgentCoreError(f"stdin can't be read: {error.strerror}."))
        loop.soon(self._process.close_input)

    def _copy_output(self, source: Source) -> None:
        loop.soon(self._process.count_reader, source, 1)
        try:
            with open(int(source.value), "wb", closefd=False) as file, suppress(AgentCoreError):
                while loop.submit(self._process.until_readable(source)).result():
                    file.write(self._process.read(source))
                    file.flush()
        except BrokenPipeError:
            self._give_up(KILLED_BY_SIGPIPE)
        except OSError as error:
            self._give_up(AgentCoreError(f"{source.name.lower()} can't be written: {error.strerror}."))

    def _on_signal(self, number: int, _: object) -> None:
        self._signals += 1
        is_reachable = self._client.state.value.phase is Phase.CONNECTED
        if self._process.stage is Stage.RUNNING and is_reachable and self._signals < LAST_SIGNAL:
            loop.soon(self._process.signal, signal.Signals(number).name.removeprefix("SIG"))
        else:
            self._give_up(128 + number)

    def _give_up(self, ending: int | AgentCoreError) -> None:
        self._ending = self._ending or ending
        self._job.interrupt()
