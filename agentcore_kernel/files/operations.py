"""Single operations on the VM's files, most in one round trip. They raise Python's usual OSErrors."""

import errno
import hashlib
import io
import os
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, TypeVar

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.files import listing
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import MEGABYTE, ChangedError, Conversation, VmFileError
from agentcore_kernel.files.entries import Entry, Kind
from agentcore_kernel.files.fetching import ANY_SIZE, MOST_ROUNDS, UNLISTED_BYTES, fetch_one, restless
from agentcore_kernel.files.local_tree import BLOCK
from agentcore_kernel.files.sending import Guard, Manner, Parcel, send
from agentcore_kernel.helper.command import absolute_word

T = TypeVar("T")


@dataclass(frozen=True)
class Contents:
    entry: Entry
    data: bytes


@dataclass(frozen=True)
class Range(Contents):
    # The file's last bytes, if they were asked for and lie beyond `data`.
    tail: bytes
    # False if the file changed while it was read.
    is_steady: bool


@dataclass(frozen=True)
class Tree:
    """`entries` has the root, followed, and what lies below it, with links as they are."""

    entries: dict[str, Entry]
    # What those links lead to, unless that is nowhere.
    followed: dict[str, Entry]


@dataclass(frozen=True)
class Looked:
    """Links are followed. `children` is empty unless `entry` is a folder."""

    entry: Entry
    children: list[Entry]


async def describe(chores: Chores, path: str) -> Entry:
    """A link is followed, unless it leads nowhere."""
    return await about(path, chores.read(f"look {absolute_word(path)}", _read_look))


async def list_tree(chores: Chores, path: str, depth: int = -1) -> Tree:
    def read(talk: Conversation) -> Tree:
        if (root := _read_look(talk)).kind is Kind.LINK:
            raise VmFileError(errno.ENOENT, os.strerror(errno.ENOENT))
        if root.kind is not Kind.FOLDER:
            return Tree({"": root}, {})
        return Tree({"": root} | listing.read_tree(talk), listing.read_facts(talk))

    return await about(path, chores.read(f"list_tree {absolute_word(path)} {depth}", read))


async def look(chores: Chores, path: str) -> Looked:
    tree = await list_tree(chores, path, 1)
    children = [
        tree.followed.get(name, entry) for name, entry in tree.entries.items() if name and "/" not in name
    ]
    return Looked(tree.entries[""], children)


async def resolve(chores: Chores, path: str) -> Entry:
    """Its `path` is absolute. It raises VmFileError."""

    def take(talk: Conversation) -> Entry:
        return replace(listing.read_root(talk), path=os.fsdecode(talk.whole_part(MEGABYTE)))

    return await chores.read(f"resolve {absolute_word(path)}", take)


async def read(chores: Chores, path: str, start: int = 0, end: int | None = None) -> Contents:
    """Offsets are not negative."""
    if not start and end is None:
        return await read_unless_large(chores, path, ANY_SIZE)
    earlier = None
    for _ in range(MOST_ROUNDS):
        found = await read_range(chores, path, start, end)
        if found.is_steady:
            return found
        has_grown = earlier and found.entry.size > earlier.entry.size
        if earlier and (found.data.startswith(earlier.data) if has_grown else found == earlier):
            return earlier
        earlier = found
    raise restless([path])


async def read_range(chores: Chores, path: str, start: int, end: int | None, tail: int = 0) -> Range:
    first = start - start % 3
    count = 3 * 2**58 if end is None else (max(end - first, 0) + 2) // 3 * 3

    def take(talk: Conversation) -> Range:
        before = listing.read_root(talk)
        data, last = talk.whole_part(min(before.size + UNLISTED_BYTES, count)), talk.whole_part(tail + 4)
        is_steady = listing.read_root_if_there(talk) == before and not before.may_be_half_written
        return Range(
            before, data[start - first : None if end is None else max(end - first, 0)], last, is_steady
        )

    call = f"read_range {absolute_word(path)} {first} {count} {tail}"
    return await about(path, chores.read(call, take, "reading"))


async def read_unless_large(chores: Chores, path: str, most: int) -> Contents:
    """The data is empty if the entry's size is over `most`."""
    file = io.BytesIO()
    entry = await read_into(chores, path, file, most)
    return Contents(entry, file.getvalue() if entry.size <= most else b"")


async def read_into(chores: Chores, path: str, file: IO[bytes], most: int = ANY_SIZE) -> Entry:
    def keep(pieces: Iterable[bytes], is_start: bool) -> None:
        if is_start:
            file.truncate(file.seek(0))
        for data in pieces:
            file.write(data)

    return await about(path, fetch_one(chores, path, keep, most))


async def stream(chores: Chores, path: str, pass_on: Callable[[bytes], object]) -> None:
    """`pass_on` is called on another thread, and may block."""
    has_begun = False

    def keep(pieces: Iterable[bytes], is_start: bool) -> None:
        nonlocal has_begun
        if is_start and has_begun:
            raise restless([path])
        for data in filter(None, pieces):
            has_begun = True
            pass_on(data)

    await about(path, fetch_one(chores, path, keep))


async def digest(chores: Chores, path: str) -> tuple[Entry, str]:
    """The SHA-256 of a file of any size."""

    def take(talk: Conversation) -> tuple[Entry, str]:
        entry, theirs, ours = listing.read_root(talk), talk.whole_part(100), hashlib.sha256()
        for data in talk.part():
            ours.update(data)
        return entry, theirs[:64].decode(errors="replace") or ours.hexdigest()

    return await about(path, chores.read(f"digest_file {absolute_word(path)}", take, "reading"))


async def write(chores: Chores, path: str, file: IO[bytes], manner: Manner, instead_of: str = "") -> None:
    """Changes the file in one step, keeping its mode. `file` is read from its start.

    With a SHA-256 as `instead_of`, that step raises ChangedError unless the file has that digest.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    guard = Guard([f"guard_file {quote(instead_of)}"], [instead_of]) if instead_of else Guard()
    entries = [Entry("", Kind.FILE, 0o666, size)]
    parcel = Parcel(entries, lambda _: iter(partial(file.read, BLOCK), b""), guard=guard)
    try:
        await about(path, send(chores, parcel, path, manner))
    except OSError as error:
        if instead_of and error.errno == errno.ESTALE:
            raise ChangedError(f"{path} has changed.") from None
        raise


async def make_folder(chores: Chores, path: str, *, parents: bool, exist_ok: bool) -> None:
    await _change(chores, f"make_folder {quote('-p' * parents)} {quote('ok' * exist_ok)}", path)


async def touch(chores: Chores, path: str) -> None:
    await _change(chores, "touch_file", path)


async def remove(chores: Chores, *paths: str, recursive: bool = False) -> None:
    await _change(chores, "remove_trees" if recursive else "remove_files", *paths)


async def remove_folders(chores: Chores, *paths: str) -> None:
    """They must be empty."""
    await _change(chores, "remove_empty_folders", *paths)


async def about(path: str, chore: Awaitable[T]) -> T:
    try:
        return await chore
    except VmFileError as error:
        # This picks the subclass for the number.
        raise OSError(error.errno, error.strerror, path) from None


def _read_look(talk: Conversation) -> Entry:
    return replace(listing.read_root(talk), target=talk.text().removesuffix("\n"))


async def _change(chores: Chores, call: str, *paths: str) -> None:
    if paths:
        code = " ".join([call, *map(absolute_word, paths)])
        await about(paths[0], chores.do(code, Conversation.finish, "changing"))
