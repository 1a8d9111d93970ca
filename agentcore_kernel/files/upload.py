"""`put`: files and folders to the VM."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.files import patterns
from agentcore_kernel.files.chores import Chores, explaining, until_undisturbed
from agentcore_kernel.files.entries import SPECIAL, Entry, Kind, below, leaves_tree, notices
from agentcore_kernel.files.local_tree import local_path, read_steadily, walk
from agentcore_kernel.files.sending import Manner, Parcel, send


async def put(chores: Chores, local: Sequence[str], remote: str) -> str:
    """Returns where it went, or the folder for several."""
    if not local:
        raise TransferError("Name something to put.")

    async def attempt() -> str:
        parcel = await chores.locally(lambda: _pack(patterns.expand_here(local)))
        is_inside = await send(chores, parcel, remote, Manner.COPY)
        folders = {entry.path for entry in parcel.entries if entry.kind is Kind.FOLDER}
        chores.tell(remarks_on(parcel.entries, folders))
        return posixpath.join(remote, parcel.name) if is_inside else remote

    with explaining(f"{remote} can't be written", "can't be read"):
        return await until_undisturbed(attempt)


def report(local: Sequence[str], where: str) -> str:
    return printable(f"Copied {' '.join(local)} to {where} on the VM.")


def remarks_on(entries: Sequence[Entry], folders: set[str]) -> list[Notice]:
    """What the user should know of entries that are sent. `folders` are all those of the tree."""
    special = [entry.path for entry in entries if entry.kind is Kind.OTHER]
    leaving = [
        entry.path for entry in entries if entry.target and leaves_tree(entry.path, entry.target, folders)
    ]
    return notices({SPECIAL: special, "Copied as links, though they lead out of the folder": leaving})


def _pack(sources: Sequence[str]) -> Parcel:
    names = {source: _name_of(source) for source in sources}
    if len(sources) == 1:
        root = local_path(sources[0])
        return Parcel(
            walk(root), lambda entry: read_steadily(below(str(root), entry.path)), names[sources[0]]
        )
    entries, places = [Entry("", Kind.FOLDER)], {}
    for source, name in names.items():
        for entry in walk(root := local_path(source)):
            if path := below(name, entry.path):
                entries.append(replace(entry, path=path))
                places[path] = below(str(root), entry.path)
    patterns.check_distinct([entry.path for entry in entries])
    return Parcel(entries, lambda entry: read_steadily(places[entry.path]))


def _name_of(source: str) -> str:
    """It is empty if the source stands for what a folder holds."""
    return "" if os.path.basename(source.rstrip("/" + os.sep)) in (".", "..") else local_path(source).name
