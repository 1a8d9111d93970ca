"""Starting chores, and seeing that both they and the threads that talk with them end."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Protocol, TypeVar

from agentcore_kernel.bash_text import source_of
from agentcore_kernel.errors import AgentCoreError, CellTimeoutError, TransferError
from agentcore_kernel.files.conversation import Conversation, VmFileError
from agentcore_kernel.helper.command import Chore
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.shell.events import Sink

T = TypeVar("T")


class Runner(Protocol):
    def running(self, process: RemoteProcess) -> AbstractAsyncContextManager[None]: ...


class Chores:
    """The chores of one piece of work. The first connects, so work that is refused here starts no VM."""

    def __init__(self, connect: Callable[[], Awaitable[Runner]], sink: Sink) -> None:
        self._connect, self.sink = connect, sink
        self._runner: Runner | None = None

    async def read(self, call: str, converse: Callable[[Conversation], T]) -> T:
        """`call` is of a function in reading.bash."""
        return await self.do(f"reply {call}", converse, "reading")

    async def do(self, code: str, converse: Callable[[Conversation], T], *scripts: str) -> T:
        """Runs `converse` on a thread. It returns only if the chore has then succeeded."""
        boundary = secrets.token_hex(16)
        process = RemoteProcess(
            Chore(f"{source_of(__package__, 'common', *scripts)}begin {boundary}; {code}")
        )
        talk = Conversation(process, boundary, self.sink)

        def converse_to_the_end() -> T:
            result = converse(talk)
            talk.finish()
            return result

        thread = None
        self._runner = self._runner or await self._connect()
        try:
            async with self._runner.running(process):
                thread = asyncio.ensure_future(asyncio.to_thread(converse_to_the_end))
                return await asyncio.shield(thread)
        finally:
            # The process has ended, so the thread soon does, and first removes what it had begun.
            talk.is_given_up = True
            if thread:
                await asyncio.gather(thread, return_exceptions=True)


ChoreWork = Callable[[Chores], Awaitable[T]]


async def do_chores(
    connect: Callable[[], Awaitable[Runner]], work: ChoreWork[T], sink: Sink, seconds: float | None = None
) -> T:
    """The time that a VM takes to start doesn't count towards `seconds`."""
    limit = asyncio.timeout(None)

    async def connect_and_start_clock() -> Runner:
        runner = await connect()
        limit.reschedule(seconds and asyncio.get_running_loop().time() + seconds)
        return runner

    try:
        async with limit:
            return await work(Chores(connect_and_start_clock, sink))
    except TimeoutError:
        if limit.expired():
            raise CellTimeoutError(f"The transfer was stopped after its limit of {seconds:g} s.") from None
        raise


@contextmanager
def explaining(vm_failure: str, local_failure: str) -> Iterator[None]:
    """Turns the OSError of either machine into a TransferError. `local_failure` follows a file's name."""
    try:
        yield
    except AgentCoreError:
        raise
    except VmFileError as error:
        raise TransferError(f"{vm_failure} on the VM: {error.strerror}.") from None
    except OSError as error:
        name = error.filename2 or error.filename or "A file on this machine"
        raise TransferError(f"{name} {local_failure}: {error.strerror}.") from None
