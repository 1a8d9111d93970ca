"""`agentcore-kernel put`, `get`, `sync`, `pull` and `diff`."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.cli.one_off import Flags, names_target, one_off_client
from agentcore_kernel.client.following import finish
from agentcore_kernel.client.job import Job
from agentcore_kernel.files import download, operations, patterns, upload
from agentcore_kernel.files.chores import Chores, ChoreWork, explaining
from agentcore_kernel.files.sending import Manner
from agentcore_kernel.files.sync import mirror
from agentcore_kernel.files.sync.comparison import Order, Verb
from agentcore_kernel.files.sync.patch import for_screen
from agentcore_kernel.vm.destination import with_recorded_flags

T = TypeVar("T")

USAGES = {
    "put": "LOCAL... REMOTE",
    "get": "REMOTE... LOCAL",
    "sync": "LOCAL REMOTE",
    "pull": "REMOTE LOCAL [PATH...]",
    "diff": "LOCAL REMOTE",
}
STREAM = "-"


def put(words: Sequence[str], **flags: str | None) -> None:
    """Copy files, folders or patterns to the VM. A lone - is stdin."""
    flags, (*local, remote) = _read("put", words, flags)
    if STREAM not in local:
        return print(upload.report(local, _transfer(flags, partial(upload.put, local=local, remote=remote))))
    if len(local) > 1 or remote.endswith("/"):
        raise UsageError("With - for stdin, give no other source, and name the file on the VM.")
    with explaining("", "can't be written from stdin"), tempfile.TemporaryFile() as held:
        with open(0, "rb", closefd=False) as stdin:
            shutil.copyfileobj(stdin, held)
        _transfer(flags, partial(operations.write, path=remote, file=held, manner=Manner.COPY))
    print(upload.report(["stdin"], remote))


def get(words: Sequence[str], **flags: str | None) -> None:
    """Copy files, folders or patterns from the VM. A last - is stdout."""
    flags, (*remote, local) = _read("get", words, flags)

    async def print_files(chores: Chores) -> None:
        for path in await patterns.expand_on_vm(chores, remote):
            await operations.stream(chores, path, stdout.write)

    if local != STREAM:
        return print(
            download.report(remote, _transfer(flags, partial(download.get, remote=remote, local=local)))
        )
    with explaining("", "can't be copied to stdout"), open(1, "wb", closefd=False) as stdout:
        _transfer(flags, print_files)


def sync(**given: Any) -> None:
    """Send a folder's changes to the VM, and leave the VM's own alone."""
    _mirror(Verb.SYNC, **given)


def pull(**given: Any) -> None:
    """Bring the VM's changes to a folder home, and leave your own alone."""
    _mirror(Verb.PULL, **given)


def diff(words: Sequence[str], no_ignore: bool, **flags: str | None) -> None:
    """Print what the VM has changed in a folder, as a patch."""
    flags, (local, remote) = _read("diff", words, flags)
    patch = _transfer(flags, partial(mirror.diff, local=local, remote=remote, ignore=not no_ignore))
    sys.stdout.buffer.write((for_screen(patch) if sys.stdout.isatty() else patch).encode())
    sys.stdout.flush()


def _mirror(
    verb: Verb,
    words: Sequence[str],
    delete: bool,
    no_ignore: bool,
    dry_run: bool,
    force: bool,
    **flags: str | None,
) -> None:
    flags, (source, destination, *paths) = _read(verb, words, flags)
    local, remote = (source, destination) if verb is Verb.SYNC else (destination, source)
    order = Order(
        verb, local, remote, paths, delete=delete, ignore=not no_ignore, dry_run=dry_run, force=force
    )
    print(_transfer(flags, partial(mirror.mirror, order=order)))


def _read(command: str, words: Sequence[str], flags: Flags) -> tuple[Flags, Sequence[str]]:
    takes_more = "..." in USAGES[command]
    if len(words) > 2 and not flags["target"] and (not takes_more or _is_target(words[0], flags, command)):
        flags, words = flags | {"target": words[0]}, words[1:]
    if len(words) < 2 or (len(words) > 2 and not takes_more):
        raise UsageError(
            f"Give a source and a destination: `agentcore-kernel {command} [TARGET] {USAGES[command]}`."
        )
    return flags, words


def _is_target(word: str, flags: Flags, command: str) -> bool:
    """A recorded session has its target. Otherwise a bare name may stand in for the environment's."""
    is_bare = re.fullmatch(r"[A-Za-z][\w-]*", word) and not (command == "put" and os.path.lexists(word))
    return names_target(word, flags) or bool(is_bare and not with_recorded_flags(flags)["target"])


def _transfer(flags: Flags, work: ChoreWork[T]) -> T:
    with one_off_client(flags) as client:
        return finish(Job(lambda job: client.do_chores(work, job.emit)))
