"""`agentcore-kernel put`, `get`, `sync`, `pull` and `diff`."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import ON_SUCCESS, Settings
from agentcore_kernel.cli.one_off import Flags, names_target, one_off_client, recorded_target
from agentcore_kernel.cli.usage import TRANSFERS
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.following import finish
from agentcore_kernel.client.job import Job
from agentcore_kernel.files import download, operations, patterns, upload
from agentcore_kernel.files.chores import Chores, explaining
from agentcore_kernel.files.sending import Manner
from agentcore_kernel.files.sync.patch import for_screen
from agentcore_kernel.vm.destination import find_record

T = TypeVar("T")

STREAM = "-"


def put(words: Sequence[str], **flags: str | None) -> None:
    settings, (*local, remote) = _read("put", words, flags)
    if STREAM not in local:
        return print(upload.report(local, _transfer(settings, lambda client: client.put(local, remote))))
    if len(local) > 1 or remote.endswith("/"):
        raise UsageError("With - for stdin, give no other source, and name the file on the VM.")
    with explaining("", "can't be written from stdin"), tempfile.TemporaryFile() as held:
        with open(0, "rb", closefd=False) as stdin:
            shutil.copyfileobj(stdin, held)
        write = partial(operations.write, path=remote, file=held, manner=Manner.COPY)
        _transfer(settings, lambda client: client.do_chores(write))
    print(upload.report(["stdin"], remote))


def get(words: Sequence[str], **flags: str | None) -> None:
    settings, (*remote, local) = _read("get", words, flags)

    async def print_files(chores: Chores) -> None:
        for path in await patterns.expand_on_vm(chores, remote):
            await operations.stream(chores, path, stdout.write)

    if local != STREAM:
        return print(download.report(remote, _transfer(settings, lambda client: client.get(remote, local))))
    with explaining("", "can't be copied to stdout"), open(1, "wb", closefd=False) as stdout:
        _transfer(settings, lambda client: client.do_chores(print_files))


def sync(**given: Any) -> None:
    _mirror("sync", **given)


def pull(**given: Any) -> None:
    _mirror("pull", **given)


def diff(words: Sequence[str], no_ignore: bool, **flags: str | None) -> None:
    settings, (local, remote) = _read("diff", words, flags)
    patch = _transfer(settings, lambda client: client.diff(local, remote, not no_ignore))
    sys.stdout.buffer.write((for_screen(patch) if sys.stdout.isatty() else patch).encode())
    sys.stdout.flush()


def _mirror(
    verb: str,
    words: Sequence[str],
    delete: bool,
    no_ignore: bool,
    dry_run: bool,
    force: bool,
    **flags: str | None,
) -> None:
    settings, (source, destination, *paths) = _read(verb, words, flags)
    local, remote = (source, destination) if verb == "sync" else (destination, source)
    switches = {"delete": delete, "ignore": not no_ignore, "dry_run": dry_run, "force": force}
    print(_transfer(settings, lambda client: client.mirror(verb, local, remote, paths, None, **switches)))


def _read(command: str, words: Sequence[str], flags: Flags) -> tuple[Settings, Sequence[str]]:
    takes_more = "..." in TRANSFERS[command]
    if len(words) > 2 and not flags["target"] and (not takes_more or _is_target(words[0], flags, command)):
        flags, words = flags | {"target": words[0]}, words[1:]
    if len(words) < 2 or (len(words) > 2 and not takes_more):
        raise UsageError(
            f"Give a source and a destination: `agentcore-kernel {command} [TARGET] {TRANSFERS[command]}`."
        )
    settings = Settings.load(**flags)
    is_named = settings.names_vm or "name" in settings.given
    is_temporary = not is_named and settings.stop_on_close in (None, ON_SUCCESS)
    if command in ("put", "sync") and is_temporary and not find_record(settings):
        raise UsageError(
            "No session is named, so the files would go to a new VM that is stopped at once. Start one with "
            "`agentcore-kernel start --name NAME`, and add `--session-id NAME` here. If they are for a "
            "shared mount, add `--stop-on-close on`."
        )
    return settings, words


def _is_target(word: str, flags: Flags, command: str) -> bool:
    """A recorded session has its target. Otherwise a bare name may stand in for the environment's."""
    is_bare = re.fullmatch(r"[A-Za-z][\w-]*", word) and not (command == "put" and os.path.lexists(word))
    return names_target(word, flags) or bool(is_bare and not recorded_target(flags))


def _transfer(settings: Settings, verb: Callable[[Client], Awaitable[T]]) -> T:
    with one_off_client(settings) as client:
        return finish(Job(lambda _: verb(client)))
