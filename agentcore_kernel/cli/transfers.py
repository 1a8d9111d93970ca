"""`agentcore-kernel put`, `get` and `sync`."""

from collections.abc import Sequence
from typing import TypeVar

from agentcore_kernel.cli.one_off import Flags, one_off_client
from agentcore_kernel.errors import UsageError
from agentcore_kernel.files import download, mirror, upload
from agentcore_kernel.files.chores import ChoreWork
from agentcore_kernel.library.following import finish
from agentcore_kernel.session.job import Job

T = TypeVar("T")


def put(words: Sequence[str], **flags: str | None) -> None:
    """Copy a file or folder to the VM."""
    flags, local, remote = _read(words, flags, "put [TARGET] LOCAL REMOTE")
    print(upload.report(local, _transfer(flags, lambda chores: upload.put(chores, local, remote))))


def get(words: Sequence[str], **flags: str | None) -> None:
    """Copy a file or folder from the VM."""
    flags, remote, local = _read(words, flags, "get [TARGET] REMOTE LOCAL")
    print(download.report(remote, _transfer(flags, lambda chores: download.get(chores, remote, local))))


def sync(words: Sequence[str], delete: bool, no_ignore: bool, **flags: str | None) -> None:
    """Make a folder on the VM hold what a local one does."""
    flags, local, remote = _read(words, flags, "sync [TARGET] LOCAL REMOTE")
    print(
        _transfer(
            flags, lambda chores: mirror.sync(chores, local, remote, delete=delete, ignore=not no_ignore)
        )
    )


def _read(words: Sequence[str], flags: Flags, usage: str) -> tuple[Flags, str, str]:
    match words:
        case [source, destination]:
            return flags, source, destination
        case [target, source, destination] if not flags["target"]:
            return flags | {"target": target}, source, destination
    raise UsageError(f"Give one source and one destination: `agentcore-kernel {usage}`.")


def _transfer(flags: Flags, work: ChoreWork[T]) -> T:
    with one_off_client(flags) as client:
        return finish(Job(lambda job: client.do_chores(work, job.emit)))
