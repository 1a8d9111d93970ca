"""Starting chores, and seeing that both they and the threads that talk with them end."""

import asyncio
import errno
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Protocol, TypeVar

from agentcore_kernel.base.bash_text import source_of
from agentcore_kernel.base.caller import tell
from agentcore_kernel.base.errors import AgentCoreError, CellTimeoutError, TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.files.conversation import ChangedError, Conversation, Placing, VmFileError
from agentcore_kernel.helper.command import Chore, Context
from agentcore_kernel.helper.process import RemoteProcess
from agentcore_kernel.vm.vm import Vm

T = TypeVar("T")

# How long an interrupt waits to hear how the placing of files has ended.
PLACING_SECONDS = 8
TRIES = 4

FINISHED = "The files were already moving into place, so that was finished: all of them have changed."
UNHEARD = "The VM may have had all the files by then. If so, it goes on until all of them have changed."


class Runner(Protocol):
    vm: Vm
    context: Context

    @property
    def is_online(self) -> bool: ...

    @property
    def awaits_start(self) -> bool: ...

    async def arrive(self) -> None: ...

    def running(self, process: RemoteProcess) -> AbstractAsyncContextManager[None]: ...


class Chores:
    """The chores of one piece of work. The first connects, so work that is refused here starts no VM."""

    def __init__(self, connect: Callable[[], Awaitable[Runner]]) -> None:
        self._connect = connect
        self._runner: Runner | None = None
        self._is_given_up = False

    def tell(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            tell(notice)

    def raise_if_given_up(self) -> None:
        """For long work on a thread."""
        if self._is_given_up:
            raise TransferError("It was given up.")

    async def session_id(self) -> str:
        return (await self._connected()).vm.session_id

    async def locally(self, work: Callable[[], T], *, changes_files: bool = False) -> T:
        """Runs work on a thread. An interrupt waits for it to end."""
        thread = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            self._is_given_up = True
            (outcome,) = await asyncio.gather(thread, return_exceptions=True)
            if changes_files:
                tell(Notice(str(outcome) if isinstance(outcome, Exception) else FINISHED))
            raise

    async def read(self, call: str, converse: Callable[[Conversation], T], *scripts: str) -> T:
        """`call` is of a function in listing.bash or those scripts."""
        return await self.do(f"reply {call}", converse, "listing", *scripts)

    async def do(self, code: str, converse: Callable[[Conversation], T], *scripts: str) -> T:
        """Runs `converse` on a thread. It returns only if the chore has then succeeded."""
        boundary = secrets.token_hex(8)
        process = RemoteProcess(
            Chore(f"{source_of(__package__, 'common', *scripts)}begin {boundary}; {code}")
        )
        runner, thread = await self._connected(), None
        talk = Conversation(process, boundary, runner.context)

        def converse_to_the_end() -> T:
            result = converse(talk)
            talk.finish()
            return result

        try:
            async with runner.running(process):
                thread = asyncio.ensure_future(asyncio.to_thread(converse_to_the_end))
                try:
                    return await asyncio.shield(thread)
                except asyncio.CancelledError:
                    self._is_given_up = True
                    process.signal("KILL")
                    for _ in range(PLACING_SECONDS):
                        if talk.placing is not Placing.BARRED and runner.is_online:
                            await asyncio.wait([thread], timeout=1)
                    raise
        finally:
            # The process has ended, so the thread soon does.
            if thread:
                (outcome,) = await asyncio.gather(thread, return_exceptions=True)
                self._tell_how_placing_ended(talk.placing, outcome)

    async def _connected(self) -> Runner:
        self._runner = self._runner or await self._connect()
        return self._runner

    def _tell_how_placing_ended(self, placing: Placing, outcome: object) -> None:
        if placing is Placing.ALLOWED:
            tell(Notice(UNHEARD))
        elif placing is Placing.OVER and self._is_given_up:
            tell(Notice(str(outcome) if isinstance(outcome, PartlyDoneError) else FINISHED))


class PartlyDoneError(TransferError):
    """The last step failed part of the way."""

    @classmethod
    def of(cls, cause: str, changed: Iterable[str]) -> "PartlyDoneError":
        return cls(f"{cause}. These had been changed by then, and no others:", *(f"  {p}" for p in changed))


ChoreWork = Callable[[Chores], Awaitable[T]]


async def do_chores(connect: Callable[[], Awaitable[Runner]], work: ChoreWork[T], seconds: float | None) -> T:
    """The time that a VM takes to start doesn't count towards `seconds`."""
    limit = asyncio.timeout(None)

    async def connect_and_start_clock() -> Runner:
        if (runner := await connect()).awaits_start:
            await runner.arrive()
        limit.reschedule(seconds and asyncio.get_running_loop().time() + seconds)
        return runner

    try:
        async with limit:
            return await work(Chores(connect_and_start_clock))
    except TimeoutError:
        if limit.expired():
            raise CellTimeoutError(f"The transfer was stopped after its limit of {seconds:g} s.") from None
        raise


async def until_undisturbed(work: Callable[[], Awaitable[T]]) -> T:
    """Starts the work again if somebody changed a file meanwhile."""
    for tried in range(TRIES):
        try:
            return await work()
        except ChangedError as error:
            cause = str(error)
        except VmFileError as error:
            if error.errno != errno.ESTALE:
                raise
            cause = f"On the VM, {error.strerror}"
        await asyncio.sleep(0.05 * tried)
    raise TransferError(
        f"{cause}, in each of {TRIES} tries. Nothing was changed. Try again when it is at rest."
    )


@contextmanager
def explaining(vm_failure: str, local_failure: str) -> Iterator[None]:
    """Turns the OSError of either machine into a TransferError. `local_failure` follows a file's name."""
    try:
        yield
    except (AgentCoreError, BrokenPipeError):
        raise
    except VmFileError as error:
        raise TransferError(f"{vm_failure} on the VM: {error.strerror}.") from None
    except OSError as error:
        name = error.filename2 or error.filename or "A file"
        raise TransferError(f"{name} {local_failure}: {error.strerror}.") from None
