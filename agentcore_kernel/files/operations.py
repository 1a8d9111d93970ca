"""Single operations on the VM's files, each in one round trip. They raise Python's usual OSErrors."""

import io
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import IO, TypeVar

from agentcore_kernel.bash_text import quote
from agentcore_kernel.errors import TransferError
from agentcore_kernel.files import listing
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import MEGABYTE, TOO_MUCH, Conversation, VmFileError
from agentcore_kernel.files.download import UNLISTED_BYTES
from agentcore_kernel.files.entries import Entry, Kind
from agentcore_kernel.files.upload import Manner, Parcel, upload
from agentcore_kernel.helper.command import absolute_word

T = TypeVar("T")


@dataclass(frozen=True)
class Contents:
    entry: Entry
    data: bytes


@dataclass(frozen=True)
class Looked:
    """Links are followed. `children` is empty unless `entry` is a folder."""

    entry: Entry
    children: list[Entry]


async def describe(chores: Chores, path: str) -> Entry:
    """A link is followed, unless it dangles."""
    return await _about(path, chores.read(f"look {absolute_word(path)}", listing.read_root))


async def look(chores: Chores, path: str) -> Looked:
    def read(talk: Conversation) -> Looked:
        if (root := listing.read_root(talk)).kind is not Kind.FOLDER:
            return Looked(root, [])
        children = {entry.path: entry for entry in listing.read_entries(talk)}
        for name in listing.read_paths(talk):
            children[name] = replace(children.get(name) or Entry(name, Kind.LINK), target="?")
        return Looked(root, [entry for name, entry in sorted(children.items()) if "/" not in name])

    return await _about(path, chores.read(f"look {absolute_word(path)} inside", read))


async def list_tree(
    chores: Chores, path: str, depth: int = -1, within: Sequence[str] = ("",)
) -> dict[str, Entry]:
    """The root, and what lies in the folders `within` it. Links there are not followed."""

    def read(talk: Conversation) -> dict[str, Entry]:
        root = listing.read_root(talk)
        return {"": root} | (listing.read_tree(talk) if root.kind is Kind.FOLDER else {})

    folders = " ".join(quote(listing.BELOW + f"{folder}/".lstrip("/")) for folder in within)
    return await _about(path, chores.read(f"list_tree {absolute_word(path)} {depth} {folders}", read))


async def resolve(chores: Chores, path: str) -> Entry:
    """Its `path` is absolute. It raises VmFileError."""

    def take(talk: Conversation) -> Entry:
        return replace(listing.read_root(talk), path=os.fsdecode(talk.whole_part(MEGABYTE)))

    return await chores.read(f"resolve {absolute_word(path)}", take)


async def read(chores: Chores, path: str, start: int = 0, end: int | None = None) -> Contents:
    """Offsets are not negative."""
    if not start and end is None:
        return await _read(chores, path, "read_file")
    first = start - start % 3
    count = 3 * 2**58 if end is None else (max(end - first, 0) + 2) // 3 * 3
    found = await _read(chores, path, "read_range", f"{first} {count}", count)
    return replace(found, data=found.data[start - first : None if end is None else max(end - first, 0)])


async def read_unless_large(chores: Chores, path: str, most: int) -> Contents:
    """The data is empty if the entry's size is over `most`."""
    return await _read(chores, path, "read_file", str(most), most)


async def _read(chores: Chores, path: str, function: str, arguments: str = "", most: int = 2**62) -> Contents:
    def take(talk: Conversation) -> Contents:
        entry = listing.read_root(talk)
        return Contents(entry, talk.whole_part(min(entry.size + UNLISTED_BYTES, most)))

    return await _about(path, chores.read(f"{function} {absolute_word(path)} {arguments}", take))


async def stream(chores: Chores, path: str, pass_on: Callable[[bytes], None]) -> None:
    """`pass_on` is called on another thread, and may block."""

    def take(talk: Conversation) -> None:
        left = listing.read_root(talk).size + UNLISTED_BYTES
        for data in talk.part():
            if (left := left - len(data)) < 0:
                raise TransferError(TOO_MUCH)
            pass_on(data)

    await _about(path, chores.read(f"read_file {absolute_word(path)}", take))


async def write(chores: Chores, path: str, file: IO[bytes], manner: Manner) -> None:
    """Replaces the file in one step, keeping its mode. `file` is read from its start, and closed."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    parcel = Parcel([Entry("", Kind.FILE, 0o666, size)], lambda _: file)
    await _about(path, upload(chores, parcel, path, manner))


async def append(chores: Chores, path: str, file: IO[bytes]) -> None:
    def send(talk: Conversation) -> None:
        file.seek(0)
        while data := file.read(MEGABYTE):
            talk.send(data)

    await _about(path, chores.do(f"cat >>{absolute_word(path)}", send))


async def make_folder(chores: Chores, path: str, *, parents: bool, exist_ok: bool) -> None:
    await _change(chores, f"make_folder {quote('-p' * parents)} {quote('ok' * exist_ok)}", path)


async def remove(chores: Chores, *paths: str, recursive: bool = False) -> None:
    await _change(chores, "remove_trees" if recursive else "remove_files", *paths)


async def remove_folder(chores: Chores, path: str) -> None:
    await _change(chores, "remove_empty_folder", path)


async def copy_file(chores: Chores, source: str, destination: str) -> None:
    """For a folder, only the folder is made. So are any that the destination needs."""
    await _change(chores, "copy_file", source, destination)


async def rename(chores: Chores, source: str, destination: str, *, overwrite: bool) -> None:
    await _change(chores, f"rename {quote('overwrite' * overwrite)}", source, destination)


async def _change(chores: Chores, call: str, *paths: str) -> None:
    await _about(
        paths[0], chores.do(" ".join([call, *map(absolute_word, paths)]), Conversation.finish, "changing")
    )


async def _about(path: str, chore: Awaitable[T]) -> T:
    try:
        return await chore
    except VmFileError as error:
        # This picks the subclass for the number.
        raise OSError(error.errno, error.strerror, path) from None
